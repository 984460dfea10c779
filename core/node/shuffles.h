/* What users do to a shuffle. To settle is to wait, before looking, for the outcome of each close
 * that has returned on any node. ENOENT means that the shuffle has been removed. Thread-safe. */
#pragma once

#include "node/attempt.h"
#include "node/facts.h"

/* If the shuffle exists: EEXIST, unless `or_same` and it has these settings. */
struct sfs_shuffle *sfs_shuffle_create(struct sfs_catalog *catalog, const char *name,
                                       struct sfs_slice given, struct sfs_owner owner, bool or_same,
                                       const struct sfs_wait *wait, struct sfs_error *err);

/* Appends the settings in force. */
int sfs_shuffle_print_settings(struct sfs_shuffle *shuffle, struct sfs_buffer *out,
                               const struct sfs_wait *wait, struct sfs_error *err);
/* Applies lines on top of the present settings, all or none. */
int sfs_shuffle_configure(struct sfs_shuffle *shuffle, struct sfs_slice lines, bool append_bounds,
                          const struct sfs_wait *wait, struct sfs_error *err);
/* Refuses the lines that sfs_shuffle_configure would, whatever the other settings are. */
int sfs_check_setting_lines(struct sfs_slice lines, struct sfs_error *err);

/* Once this has returned, every node knows. */
int sfs_shuffle_set_privacy(struct sfs_shuffle *shuffle, bool is_private,
                            const struct sfs_wait *wait, struct sfs_error *err);
/* EACCES if it is private, and the user is neither its owner nor root. */
int sfs_shuffle_check_may_see(struct sfs_shuffle *shuffle, uid_t user, const struct sfs_wait *wait,
                              struct sfs_error *err);

/* Settles, and sends the request, or with NULL only brings the summary up to date. */
int sfs_shuffle_settle(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                       struct sfs_exchange *exchange, const struct sfs_wait *caller,
                       struct sfs_error *err);
/* The same, unless a lease shows that the partitions can be read, which no close changes. */
int sfs_shuffle_settle_partitions(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                                  const struct sfs_wait *wait, struct sfs_error *err);
/* Settles one name, and asks about it. */
int sfs_map_settle(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle, const char *name,
                   struct sfs_map_facts *facts, const struct sfs_wait *caller,
                   struct sfs_error *err);
/* The same, unless a lease shows that the map can be read. */
int sfs_map_look_up(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle, const char *name,
                    struct sfs_map_facts *facts, const struct sfs_wait *wait,
                    struct sfs_error *err);
/* Until the shuffle is complete and has lost no map. ETIMEDOUT at `deadline_ms`. */
int sfs_shuffle_await(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                      int64_t deadline_ms, const struct sfs_wait *caller, struct sfs_error *err);

int sfs_shuffle_seal(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                     const struct sfs_wait *wait, struct sfs_error *err);
int sfs_shuffle_unseal(struct sfs_shuffle *shuffle, const struct sfs_wait *wait,
                       struct sfs_error *err);
/* Removes a map, its failure and its open attempts, or a draft. */
int sfs_shuffle_remove_map(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                           const char *name, const struct sfs_wait *wait, struct sfs_error *err);
int sfs_shuffle_remove(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                       bool only_if_empty, const struct sfs_wait *wait, struct sfs_error *err);
/* Ends a removed shuffle's attempts, and drops what is cached of it. */
void sfs_shuffle_retire(struct sfs_attempts *attempts, uint64_t shuffle);

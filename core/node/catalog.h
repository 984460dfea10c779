/* The shuffles that this node has heard of lately, each with its latest summary. While the node
 * holds a lease on one, nothing has been taken from it that the summary still shows. All else that
 * is known of a shuffle is in the runtime's caches, and is asked for again when it is missing.
 * ENOENT from any call means that the shuffle has been removed. Thread-safe. */
#pragma once

#include "node/link.h"
#include "node/usage.h"

#include <sys/types.h>

struct sfs_owner {
    uid_t user;
    gid_t group;
};

/* See Summary in tracker.proto. */
struct sfs_summary {
    uint64_t created_ns, last_commit_ns;
    struct sfs_owner owner;
    uint32_t partitions, maps_expected, format, replicas;
    uint32_t committed, lost, under_replicated, absent_keys;
    bool is_private, list_empty, settings_fixed, sealed, complete;
    uint64_t stamp, generation, spills, header_fingerprint;
    uint64_t run, settings_version, header_version;
    /* While this stays the same, every map that was there still is, with the same copies. */
    uint64_t maps_version;
};

struct sfs_catalog;
struct sfs_shuffle;

/* Borrows all three. */
struct sfs_catalog *sfs_catalog_new(struct sfs_runtime *runtime, struct sfs_membership *membership,
                                    struct sfs_link *link, struct sfs_error *err);
/* Every shuffle must have been released. Accepts NULL. */
void sfs_catalog_free(struct sfs_catalog *catalog);
struct sfs_membership *sfs_catalog_membership(const struct sfs_catalog *catalog);
struct sfs_runtime *sfs_catalog_runtime(const struct sfs_catalog *catalog);

/* Each of these gives a shuffle for the caller to release. */
struct sfs_shuffle *sfs_shuffle_open(struct sfs_catalog *catalog, const char *name,
                                     const struct sfs_wait *wait, struct sfs_error *err);
/* For a request that picks its shuffle itself. *found is set whenever the reply describes one,
 * which a refusal may. */
int sfs_catalog_ask(struct sfs_catalog *catalog, struct sfs_exchange *exchange,
                    struct sfs_shuffle **found, const struct sfs_wait *wait, struct sfs_error *err);
struct sfs_shuffle *sfs_shuffle_retain(struct sfs_shuffle *shuffle);
void sfs_shuffle_release(struct sfs_shuffle *shuffle);
SFS_DEFINE_SCOPED(sfs_shuffle, sfs_shuffle_release)
#define SFS_AUTO_SHUFFLE SFS_AUTO(sfs_shuffle_release_scoped)

typedef int sfs_name_fn(void *context, const char *name, uint64_t id, struct sfs_error *err);
int sfs_catalog_list(struct sfs_catalog *catalog, sfs_name_fn *visit, void *context,
                     const struct sfs_wait *wait, struct sfs_error *err);

/* Sends a request about the shuffle, and takes in the summary that comes back. */
int sfs_shuffle_ask(struct sfs_shuffle *shuffle, struct sfs_exchange *exchange,
                    const struct sfs_wait *wait, struct sfs_error *err);
int sfs_shuffle_refresh(struct sfs_shuffle *shuffle, const struct sfs_wait *wait,
                        struct sfs_error *err);
/* Of a reply that sfs_shuffle_ask has accepted. */
struct sfs_summary sfs_summary_of(const Sfs__Reply *reply);

uint64_t sfs_shuffle_id(const struct sfs_shuffle *shuffle);
struct sfs_catalog *sfs_shuffle_catalog(const struct sfs_shuffle *shuffle);
struct sfs_runtime *sfs_shuffle_runtime(const struct sfs_shuffle *shuffle);
struct sfs_summary sfs_shuffle_summary(struct sfs_shuffle *shuffle);
/* Ask this before the summary: one that is taken afterwards is at least as new. */
bool sfs_shuffle_is_leased(struct sfs_shuffle *shuffle);
bool sfs_shuffle_is_gone(struct sfs_shuffle *shuffle);

/* Append the text, as of *summary or, if that has to be asked for, of the one that replaces it. */
int sfs_shuffle_settings_text(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                              struct sfs_buffer *out, const struct sfs_wait *wait,
                              struct sfs_error *err);
int sfs_shuffle_header_line(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                            struct sfs_buffer *out, const struct sfs_wait *wait,
                            struct sfs_error *err);

/* What this node has to say about a shuffle, which lasts as long as the shuffle is remembered. */
struct sfs_usage *sfs_shuffle_usage(struct sfs_shuffle *shuffle);
/* Logs an error, and shows it as `last_error` on this node until it is withdrawn. */
void sfs_shuffle_note_error(struct sfs_shuffle *shuffle, uint64_t topic,
                            const struct sfs_error *err);
void sfs_shuffle_withdraw_error(struct sfs_shuffle *shuffle, uint64_t topic);

/* For heartbeats. The first lists the shuffles that are in use and, if asked, all that are known.
 */
void sfs_catalog_describe(struct sfs_catalog *catalog, bool with_known, Sfs__Heartbeat *heartbeat,
                          struct sfs_region *region);
void sfs_catalog_take_news(struct sfs_catalog *catalog, const struct sfs_exchange *heartbeat);

/* A shuffle, as this node sees it. Calls that take a wait may ask the tracker; the others answer
 * from what was last heard. ENOENT from any means that the shuffle has been removed. */
#pragma once

#include "model/names.h"
#include "model/roster.h"
#include "node/node.h"
#include "record/recipe.h"

#include <sys/types.h>

struct sfs_job;

struct sfs_owner {
    uid_t user;
    gid_t group;
};

struct sfs_job_summary {
    uint64_t created_ns, partitions, format, stamp, generation, committed;
    struct sfs_owner owner;
    bool list_empty, started, sealed, complete;
};

/* What there is under one name in map/. */
struct sfs_name_state {
    bool committed, failed, being_written;
    struct sfs_map_info map; /* if committed; its name is the caller's string */
};

/* Sums over all committed maps, shared by counting references. */
struct sfs_totals {
    atomic_uint references;
    uint64_t stamp;
    bool exact; /* false if some map's sizes could not be had */
    struct sfs_sizes sizes;
};

struct sfs_job *sfs_job_open(struct sfs_node *node, const char *name, const struct sfs_wait *wait,
                             struct sfs_error *err);
/* If the shuffle exists: EEXIST, unless `or_same` and it has these settings. */
struct sfs_job *sfs_job_create(struct sfs_node *node, const char *name, struct sfs_slice settings,
                               struct sfs_owner owner, bool or_same, const struct sfs_wait *wait,
                               struct sfs_error *err);
struct sfs_job *sfs_job_retain(struct sfs_job *job);
void sfs_job_release(struct sfs_job *job);
SFS_DEFINE_SCOPED(sfs_job, sfs_job_release)
#define SFS_AUTO_JOB SFS_AUTO(sfs_job_release_scoped)

typedef int sfs_name_fn(void *context, const char *name, uint64_t id, struct sfs_error *err);
/* Gives each shuffle's name and id. */
int sfs_jobs_list(struct sfs_node *node, sfs_name_fn *visit, void *context,
                  const struct sfs_wait *wait, struct sfs_error *err);

int sfs_job_refresh(struct sfs_job *job, const struct sfs_wait *wait, struct sfs_error *err);

enum sfs_settling {
    SFS_SETTLE_ALL,
    SFS_SETTLE_UNLESS_EMPTY, /* not this node's empty attempts, which may yet be opened again */
    SFS_SETTLE_REMOTE,
};
/* Refreshes, and waits for the outcome of each close that has returned: of one name, or of all. */
int sfs_job_settle(struct sfs_job *job, const char *name, enum sfs_settling which,
                   const struct sfs_wait *caller, struct sfs_error *err);
/* Settles until the shuffle is complete and has lost no map. ETIMEDOUT at `deadline_ms`. */
int sfs_job_await(struct sfs_job *job, int64_t deadline_ms, const struct sfs_wait *caller,
                  struct sfs_error *err);
/* Settles every attempt of this node's. */
int sfs_node_settle(struct sfs_node *node, const struct sfs_wait *wait, struct sfs_error *err);

uint64_t sfs_job_id(const struct sfs_job *job);
struct sfs_job_summary sfs_job_summary(struct sfs_job *job);
struct sfs_name_state sfs_job_name_state(struct sfs_job *job, const char *name);
/* The caller releases these. */
struct sfs_roster *sfs_job_roster(struct sfs_job *job, struct sfs_error *err);
/* Of the maps that were last heard of, or of later ones. */
struct sfs_totals *sfs_job_totals(struct sfs_job *job, const struct sfs_wait *wait,
                                  struct sfs_error *err);
void sfs_totals_release(struct sfs_totals *totals);
SFS_DEFINE_SCOPED(sfs_totals, sfs_totals_release)
#define SFS_AUTO_TOTALS SFS_AUTO(sfs_totals_release_scoped)

/* Fills settings that have been initialised. */
int sfs_job_settings(struct sfs_job *job, struct sfs_settings *settings, struct sfs_error *err);
/* Applies lines on top of the present settings, all or none. */
int sfs_job_configure(struct sfs_job *job, struct sfs_slice lines, bool append_bounds,
                      const struct sfs_wait *wait, struct sfs_error *err);
/* Refuses the lines that sfs_job_configure would, whatever the other settings are. */
int sfs_check_setting_lines(struct sfs_slice lines, struct sfs_error *err);

int sfs_job_seal(struct sfs_job *job, const struct sfs_wait *caller, struct sfs_error *err);
int sfs_job_unseal(struct sfs_job *job, const struct sfs_wait *wait, struct sfs_error *err);
/* Removes a map, its failure and its open attempts, or a draft. */
int sfs_job_remove_map(struct sfs_job *job, const char *name, const struct sfs_wait *wait,
                       struct sfs_error *err);
int sfs_job_remove(struct sfs_job *job, bool only_if_empty, const struct sfs_wait *wait,
                   struct sfs_error *err);

/* Counts as use, for the ttl. */
void sfs_job_touch(struct sfs_job *job);
/* Logs an error, and shows it as `last_error` on this node. */
void sfs_job_note_error(struct sfs_job *job, const struct sfs_error *err);

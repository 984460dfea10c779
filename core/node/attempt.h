/* One try at writing a map. A draft is private to the node until it commits under a map's name;
 * any other attempt is known to the tracker from its start. An attempt that has failed gives
 * that failure from every later call. */
#pragma once

#include "node/job.h"

struct sfs_attempt {
    /* Anyone may read these. */
    struct sfs_job *job;
    uint64_t id;
    uint64_t file_id; /* shared with the drafts that it replaced, as a truncated file's inode is */
    bool is_draft;
    _Atomic uint64_t size, modified_ns;
    atomic_bool finished;       /* a commit has been tried, so it takes no more bytes */
    atomic_bool likely_to_fail; /* set by whoever watches its writers */

    /* Under the job's lock. */
    char name[SFS_NAME_SIZE];
    bool listed;
    char *failure_reason;
    struct sfs_attempt *prev, *next;

    atomic_uint references;
    _Atomic uint64_t spills;
    pthread_mutex_t lock;
    struct sfs_writer *writer; /* NULL once it has ended */
    uint64_t settings_version;
    char registered_as[SFS_NAME_SIZE]; /* the map that the tracker may have it down for */
    bool in_doubt;                     /* it may have committed */
    bool header_checked;
    struct sfs_error ending; /* why it takes no more */
    bool committed;
};

/* A draft's name starts a draft, which replaces any of that name. With `guaranteed`, another name
 * is accepted under commit=rename too, and may be one that has committed: the caller promises
 * to see sfs_attempt_commit's result. */
struct sfs_attempt *sfs_attempt_begin(struct sfs_job *job, const char *name, bool guaranteed,
                                      const struct sfs_wait *wait, struct sfs_error *err);
/* The newest that is in map/ under this name, or NULL. */
struct sfs_attempt *sfs_attempt_find(struct sfs_job *job, const char *name);
struct sfs_attempt *sfs_attempt_retain(struct sfs_attempt *attempt);
void sfs_attempt_release(struct sfs_attempt *attempt);
SFS_DEFINE_SCOPED(sfs_attempt, sfs_attempt_release)
#define SFS_AUTO_ATTEMPT SFS_AUTO(sfs_attempt_release_scoped)

/* Gives each name, with the attempt's file_id for a draft and 0 otherwise. It holds the job's lock.
 */
int sfs_attempts_list(struct sfs_job *job, sfs_name_fn *visit, void *context,
                      struct sfs_error *err);
/* Copies its present name. False if it is no longer in map/. */
bool sfs_attempt_name(struct sfs_attempt *attempt, char name[SFS_NAME_SIZE]);

#define SFS_APPEND UINT64_MAX
/* Any other offset than the present size, or SFS_APPEND, fails the attempt. */
int sfs_attempt_write(struct sfs_attempt *attempt, uint64_t offset, struct sfs_slice bytes,
                      const struct sfs_wait *wait, struct sfs_error *err);
/* Its failure, if it has failed or been removed. */
int sfs_attempt_check(struct sfs_attempt *attempt, struct sfs_error *err);

/* See sfs_open_attempt for the number. */
int sfs_attempt_announce_closing(struct sfs_attempt *attempt, uint64_t number,
                                 const struct sfs_wait *wait, struct sfs_error *err);

/* `name` is for drafts. A draft outlives a refusal that is not its own fault, and an EIO, after
 * which the same call may be made again. */
int sfs_attempt_commit(struct sfs_attempt *attempt, const char *name, const struct sfs_wait *wait,
                       struct sfs_error *err);
/* Lists the map as failed: its own or, for a draft, that of `name` if one is given. */
void sfs_attempt_fail(struct sfs_attempt *attempt, const char *name, const struct sfs_error *why,
                      const struct sfs_wait *wait);
/* Ends it without a trace. */
void sfs_attempt_abort(struct sfs_attempt *attempt, const struct sfs_wait *wait);

/* From one draft name to another, replacing any draft of that name. */
void sfs_attempt_rename(struct sfs_attempt *attempt, const char *name);

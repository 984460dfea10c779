/* One try at writing a map. An attempt that has failed gives that failure from every later call.
 * No lock is held while the tracker is asked. Thread-safe. */
#pragma once

#include "node/attempts.h"
#include "store/draft_folder.h"
#include "store/draft_marks.h"

enum sfs_attempt_state {
    SFS_STARTING, /* one thread is telling the tracker, and making its writer */
    SFS_WRITING,
    SFS_COMMITTING, /* one thread is finishing its files, or asking the tracker */
    SFS_FINISHED,   /* a draft whose commit was refused or not answered, and may be tried again */
    SFS_COMMITTED,
    SFS_FAILED,
    SFS_ABORTED,
};

struct sfs_attempt;

struct sfs_attempt_options {
    enum sfs_attempt_kind kind;
    const char *name; /* in map/; a draft replaces any of that name */
    const char *map;  /* for SFS_NAMED_DRAFT */
    bool is_folder;   /* for SFS_DRAFT */
};

struct sfs_attempt *sfs_attempt_begin(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                                      struct sfs_attempt_options options,
                                      const struct sfs_wait *caller, struct sfs_error *err);
/* Brings back a draft that a restart cut short, as one that has failed. A file is hidden. */
int sfs_attempt_recover(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                        struct sfs_draft_mark mark, struct sfs_error *err);
void sfs_attempt_reveal(struct sfs_attempt *draft);
/* The newest in map/ that passes, for the caller to release, or NULL. */
struct sfs_attempt *sfs_attempts_find(struct sfs_attempts *attempts,
                                      struct sfs_entry_filter filter);
struct sfs_attempt *sfs_attempt_retain(struct sfs_attempt *attempt);
void sfs_attempt_release(struct sfs_attempt *attempt);
SFS_DEFINE_SCOPED(sfs_attempt, sfs_attempt_release)
#define SFS_AUTO_ATTEMPT SFS_AUTO(sfs_attempt_release_scoped)

const struct sfs_entry *sfs_attempt_entry(const struct sfs_attempt *attempt);
enum sfs_attempt_state sfs_attempt_state(const struct sfs_attempt *attempt);
uint64_t sfs_attempt_size(const struct sfs_attempt *attempt);
uint64_t sfs_attempt_modified_ns(const struct sfs_attempt *attempt);
/* Copies its present name. False if it is no longer in map/. */
bool sfs_attempt_name(struct sfs_attempt *attempt, char name[SFS_NAME_SIZE]);
/* Its failure, if it has failed or been removed. */
int sfs_attempt_check(struct sfs_attempt *attempt, struct sfs_error *err);
/* Of one that has committed, a line each. */
const char *sfs_attempt_warnings(const struct sfs_attempt *attempt);

#define SFS_APPEND UINT64_MAX
/* Any other offset than the present size, or SFS_APPEND, fails the attempt. The bytes are not
 * needed any more by the time that it calls the wait's `before_waiting`. */
int sfs_attempt_write(struct sfs_attempt *attempt, uint64_t offset, struct sfs_slice bytes,
                      const struct sfs_wait *wait, struct sfs_error *err);

enum sfs_folder_use {
    SFS_TO_READ,
    SFS_TO_REMOVE, /* which a draft that has failed still allows */
    SFS_TO_CHANGE,
};

/* Gives the caller a draft folder's files, until it unlocks them. Only the commit reads them into
 * a map, so one that is refused for what they hold leaves them to be mended. */
struct sfs_draft_folder *sfs_attempt_lock_folder(struct sfs_attempt *attempt,
                                                 enum sfs_folder_use use,
                                                 const struct sfs_wait *wait,
                                                 struct sfs_error *err);
void sfs_attempt_unlock_folder(struct sfs_attempt *attempt);
/* Call it, with the folder locked, before bytes are added to a file there. */
int sfs_attempt_count_bytes(struct sfs_attempt *attempt, uint64_t count, struct sfs_error *err);

/* Call this before a close returns. It sets *close, by which the next function is told that the
 * close was not the last. `likely_to_fail` is for whoever looks meanwhile. */
int sfs_attempt_close(struct sfs_attempt *attempt, bool likely_to_fail, uint64_t *close,
                      const struct sfs_wait *wait, struct sfs_error *err);
void sfs_attempt_stay_open(struct sfs_attempt *attempt, uint64_t close,
                           const struct sfs_wait *caller);
bool sfs_attempt_is_likely_to_fail(const struct sfs_attempt *attempt);

/* `map` is for SFS_DRAFT. A draft outlives a refusal that is not its own fault, and an EIO, after
 * which the same call may be made again. */
int sfs_attempt_commit(struct sfs_attempt *attempt, const char *map, const struct sfs_wait *wait,
                       struct sfs_error *err);
/* Lists its map as failed. */
void sfs_attempt_fail(struct sfs_attempt *attempt, const struct sfs_error *why,
                      const struct sfs_wait *wait);
/* Ends it without a trace. `wait` may be NULL. */
void sfs_attempt_abort(struct sfs_attempt *attempt, const struct sfs_wait *wait);
void sfs_attempts_abort(struct sfs_attempts *attempts, struct sfs_entry_filter filter);
/* When the node stops. The tracker is not told, and drafts keep their marks. */
void sfs_attempts_abandon(struct sfs_attempts *attempts);

/* From one draft name to another, replacing any draft of that name. */
int sfs_attempt_rename(struct sfs_attempt *attempt, const char *name, struct sfs_error *err);

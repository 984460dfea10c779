/* STARTING -> WRITING -> COMMITTING -> COMMITTED, and from any but the last to FAILED or ABORTED. A
 * draft also goes back from COMMITTING: to WRITING if its files were not finished yet, else to
 * FINISHED.
 *
 * The thread that starts it, or takes it out of WRITING or FINISHED, owns the writer and the
 * registration from then on, so it needs no lock while it uses the disk or asks the tracker. */
#pragma once

#include "node/attempt.h"
#include "node/registration.h"

struct sfs_attempt {
    struct sfs_entry entry;
    struct sfs_attempts *attempts;
    struct sfs_closable closable;
    _Atomic uint64_t modified_ns;
    atomic_bool likely_to_fail;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic enum sfs_attempt_state state;
    struct sfs_error ending; /* why it takes no more bytes */
    bool missed_bytes;       /* that came while it was committing */
    bool header_checked, is_marked;
    struct sfs_draft_folder *folder; /* NULL unless it is one; never changed while COMMITTING */

    struct sfs_writer *writer; /* a folder has none until it commits */
    bool uses_shuffle;
    uint64_t settings_version;
    char map[SFS_NAME_SIZE]; /* empty while a plain draft has none */
    bool in_doubt;           /* it may have committed */
    bool sync, needs_object;
    size_t replicas;
    struct sfs_uploaded uploaded;
    struct sfs_footprint footprint;
    char *warnings;
};

bool sfs_attempt_is_live(enum sfs_attempt_state state);
/* Waits out another thread's start or commit. If the attempt is still live then, it goes to `next`,
 * and the caller owns it. Returns the state that it was in. `wait` may be NULL. */
enum sfs_attempt_state sfs_attempt_claim(struct sfs_attempt *attempt, enum sfs_attempt_state next,
                                         const struct sfs_error *why, const struct sfs_wait *wait);
/* Ends STARTING or COMMITTING. */
void sfs_attempt_hand_back(struct sfs_attempt *attempt, enum sfs_attempt_state next,
                           const struct sfs_error *why);
void sfs_attempt_close_writer(struct sfs_attempt *attempt, bool keep);
/* Returns whether the tracker has heard. If not, a heartbeat tells it that nobody writes this. */
bool sfs_attempt_deregister(struct sfs_attempt *attempt, const char *failure,
                            const struct sfs_wait *caller);
/* Files that may have been committed are left for the reconciler, which asks the tracker. */
bool sfs_attempt_give_up(struct sfs_attempt *attempt, const char *failure,
                         const struct sfs_wait *wait);
void sfs_attempt_unlist(struct sfs_attempt *attempt);
/* For one that has committed or been removed, of which there is nothing more to tell. */
void sfs_attempt_unlist_and_unmark(struct sfs_attempt *attempt);
/* The caller owns the attempt, and has made it FAILED. */
int sfs_attempt_wind_up_failure(struct sfs_attempt *attempt, const struct sfs_error *why,
                                const struct sfs_wait *wait);

/* A close returns before the kernel says whether it was the last. So whoever looks after a close
 * must wait until this node has found out: here directly, and on other nodes at the tracker.
 *
 * The tracker starts out assuming that such an attempt may commit, so a short one needs no
 * announcement at all. A heartbeat takes that back while the file is open, and only a close after
 * that has to be announced. Thread-safe. */
#pragma once

#include "base/table.h"
#include "base/wait.h"
#include "messages/messages.h"

/* Embed one in each attempt that commits on close. Set the first three; the rest is private. */
struct sfs_closable {
    uint64_t attempt, shuffle;
    const char *map;

    uint64_t closes;   /* so far */
    bool closed;       /* the latest has not yet proved not to be the last */
    bool was_empty;    /* at that close */
    uint64_t sequence; /* of the latest news for the tracker */
    bool announced;    /* the tracker has heard that it may commit, and that is the latest news */
    bool awaited;      /* a reader on another node is waiting */
    UT_hash_handle hh;
};

struct sfs_closes {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sfs_closable *by_attempt;
};

#define SFS_NO_CLOSES ((struct sfs_closes){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

int sfs_closes_add(struct sfs_closes *closes, struct sfs_closable *file, struct sfs_error *err);
/* Once its outcome shows. Accepts one that is not there. */
void sfs_closes_remove(struct sfs_closes *closes, struct sfs_closable *file);

/* Returns the number of this close. If *news gets a sequence, the tracker must be told before the
 * close returns, and then sfs_closes_note_announced be called. */
uint64_t sfs_closes_note(struct sfs_closes *closes, struct sfs_closable *file, bool is_empty,
                         Sfs__Closing *news);
/* Beginning the attempt is the announcement with sequence 0. */
void sfs_closes_note_announced(struct sfs_closes *closes, struct sfs_closable *file,
                               uint64_t sequence);
/* That close was not the last. If *news gets a sequence, a reader is waiting to hear it. */
void sfs_closes_note_open(struct sfs_closes *closes, struct sfs_closable *file, uint64_t close,
                          Sfs__Closing *news);
/* For an attempt of which the tracker says that it may commit. *news gets a sequence if it may not.
 */
void sfs_closes_review(struct sfs_closes *closes, const Sfs__News__OpenAttempt *open,
                       Sfs__Closing *news);

/* For when the tracker may have ended an attempt: its next close is announced, and so fails aloud.
 * With NULL, that of every attempt. */
void sfs_closes_doubt(struct sfs_closes *closes, struct sfs_closable *file);

struct sfs_close_filter {
    uint64_t shuffle; /* 0 for all */
    const char *map;  /* NULL for all */
    bool skips_empty; /* those may yet be opened again, by the very caller */
};

/* Waits for the outcome of each close that has returned. */
int sfs_closes_await(struct sfs_closes *closes, struct sfs_close_filter filter,
                     const struct sfs_wait *wait, struct sfs_error *err);

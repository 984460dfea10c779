/* The state behind its storage: a decision is logged, then applied. One sync serves every change
 * that came while the one before it ran. */
#pragma once

#include "tracker/apply.h"
#include "tracker/rules.h"
#include "tracker/storage.h"

#include <stdatomic.h>

/* Lock order: `syncing`, then `lock`. */
struct sfs_ledger {
    pthread_mutex_t lock; /* for all that is not atomic */
    struct sfs_state state;
    struct sfs_observer observer;
    uint64_t must_be_durable;         /* the last change that must be before anyone hears of it */
    uint64_t removal_must_be_durable; /* the last such that removed a shuffle */
    _Atomic uint64_t durable;

    pthread_mutex_t syncing;
    struct sfs_storage *storage;
    bool needs_snapshot; /* after a failure, what is stored may lack anything */
};

/* Takes the storage, also on failure. Without `is_new`, having nothing stored is an error. */
int sfs_ledger_open(struct sfs_ledger *ledger, struct sfs_storage *storage, bool is_new,
                    struct sfs_error *err);
void sfs_ledger_close(struct sfs_ledger *ledger);

/* Needs the lock. */
int sfs_ledger_record(struct sfs_ledger *ledger, struct sfs_decision *decision,
                      struct sfs_error *err);

/* These take the lock. */
int sfs_ledger_make_durable(struct sfs_ledger *ledger, uint64_t sequence, struct sfs_error *err);
/* Takes a snapshot if one is due, or `always`, and makes everything durable. */
int sfs_ledger_compact(struct sfs_ledger *ledger, bool always, struct sfs_error *err);

/* The state behind its storage: a decision is logged, then applied. One sync serves every change
 * that came while the one before it ran. */
#pragma once

#include "tracker/apply.h"
#include "tracker/rules.h"
#include "tracker/storage.h"

#include <stdatomic.h>

struct sfs_ledger {
    pthread_mutex_t lock; /* for all that is not atomic */
    struct sfs_state state;
    struct sfs_observer observer;
    uint64_t must_be_durable;         /* the last change that must be before anyone hears of it */
    uint64_t removal_must_be_durable; /* the last such that removed a shuffle */
    _Atomic uint64_t durable;
    atomic_bool is_spent; /* shared storage has failed, so only a new ledger can go on */

    struct sfs_storage *storage;
    bool needs_snapshot; /* after a failure, what is stored may lack anything */

    /* Syncs and snapshots take turns. A turn is taken before `lock`. */
    pthread_mutex_t turn_lock;
    pthread_cond_t turn_ended;
    bool turn_is_taken;
};

/* Takes the storage, also on failure. Without `is_new`, having nothing stored is an error. */
int sfs_ledger_open(struct sfs_ledger *ledger, struct sfs_storage *storage, bool is_new,
                    struct sfs_error *err);
void sfs_ledger_close(struct sfs_ledger *ledger);

/* Needs the lock. */
int sfs_ledger_record(struct sfs_ledger *ledger, struct sfs_decision *decision,
                      struct sfs_error *err);
/* Needs the lock. What must be durable before a reply may leave that depends on `sequence`. */
uint64_t sfs_ledger_due(const struct sfs_ledger *ledger, uint64_t sequence);

/* These take the lock. */
int sfs_ledger_make_durable(struct sfs_ledger *ledger, uint64_t sequence, struct sfs_error *err);
/* Takes a snapshot if one is due, and makes everything durable. One call at a time. The last
 * leaves the local log compact, but does not keep a successor waiting for shared storage. */
int sfs_ledger_compact(struct sfs_ledger *ledger, bool is_last, struct sfs_error *err);

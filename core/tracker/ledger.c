#include "tracker/ledger.h"

#include "tracker/snapshot.h"

static bool is_shared(const struct sfs_ledger *ledger)
{
    return ledger->storage->publish != NULL;
}

/* False, without the turn, as soon as the turns of others have made `sequence` durable. */
static bool take_turn(struct sfs_ledger *ledger, uint64_t sequence)
{
    SFS_LOCKED(&ledger->turn_lock);
    while (ledger->turn_is_taken && ledger->durable < sequence)
        pthread_cond_wait(&ledger->turn_ended, &ledger->turn_lock);
    if (ledger->durable >= sequence)
        return false;
    ledger->turn_is_taken = true;
    return true;
}

static void end_turn(struct sfs_ledger *ledger)
{
    pthread_mutex_lock(&ledger->turn_lock);
    ledger->turn_is_taken = false;
    pthread_mutex_unlock(&ledger->turn_lock);
    pthread_cond_broadcast(&ledger->turn_ended);
}

/* Needs the turn and the lock. */
static int take_snapshot(struct sfs_ledger *ledger, struct sfs_error *err)
{
    SFS_TRY(ledger->storage->snapshot(ledger->storage, sfs_snapshot, &ledger->state, err));
    if (is_shared(ledger))
        return 0;
    ledger->needs_snapshot = false;
    ledger->durable = ledger->state.sequence;
    return 0;
}

int sfs_ledger_open(struct sfs_ledger *ledger, struct sfs_storage *storage, bool is_new,
                    struct sfs_error *err)
{
    *ledger = (struct sfs_ledger){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .storage = storage,
                                  .turn_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .turn_ended = PTHREAD_COND_INITIALIZER};
    if (storage->load(storage, sfs_replay, &ledger->state, err) == 0)
        return 0;
    return err->code == ENOENT && is_new ? take_snapshot(ledger, err) : -1;
}

void sfs_ledger_close(struct sfs_ledger *ledger)
{
    ledger->storage->close(ledger->storage);
    sfs_state_clear(&ledger->state);
}

static int log_and_apply(struct sfs_ledger *ledger, struct sfs_decision *decision,
                         struct sfs_error *err)
{
    Sfs__Change *change = &decision->logged.change;
    change->sequence = ledger->state.sequence + 1;
    SFS_AUTO_BUFFER struct sfs_buffer packed = {0};
    sfs_message_pack(&change->base, &packed);
    SFS_TRY(sfs_buffer_check(&packed, err));
    SFS_TRY(ledger->storage->append(ledger->storage, sfs_buffer_slice(&packed),
                                    !decision->makes_more, err));
    int result = sfs_state_apply(&ledger->state, change, &ledger->observer, err);
    ledger->needs_snapshot |= result < 0;
    if (decision->must_be_durable) {
        struct sfs_shuffle_state *shuffle = sfs_state_shuffle(&ledger->state, decision->shuffle);
        ledger->must_be_durable = change->sequence;
        *(shuffle ? &shuffle->must_be_durable : &ledger->removal_must_be_durable) =
            change->sequence;
    }
    return result;
}

int sfs_ledger_record(struct sfs_ledger *ledger, struct sfs_decision *decision,
                      struct sfs_error *err)
{
    SFS_TRY(sfs_region_check(&decision->logged.region, err));
    SFS_TRY(sfs_region_check(&decision->unlogged.region, err));
    if (decision->logged.change.n_effects > 0)
        SFS_TRY(log_and_apply(ledger, decision, err));
    struct sfs_error ignored; /* without them, the state is as after a restart */
    if (decision->unlogged.change.n_effects > 0)
        (void)sfs_state_apply(&ledger->state, &decision->unlogged.change, &ledger->observer,
                              &ignored);
    return 0;
}

uint64_t sfs_ledger_due(const struct sfs_ledger *ledger, uint64_t sequence)
{
    return is_shared(ledger) ? ledger->state.sequence : sequence;
}

/* Needs the turn. */
static int sync_changes(struct sfs_ledger *ledger, struct sfs_error *err)
{
    pthread_mutex_lock(&ledger->lock);
    uint64_t covered = ledger->state.sequence;
    bool needs_snapshot = ledger->needs_snapshot;
    pthread_mutex_unlock(&ledger->lock);
    if (!needs_snapshot && ledger->storage->sync(ledger->storage, err) == 0) {
        ledger->durable = covered;
        return 0;
    }
    if (is_shared(ledger)) {
        ledger->is_spent = true;
        return needs_snapshot ? SFS_FAIL(err, EIO, "a change could not be applied") : -1;
    }
    SFS_LOCKED(&ledger->lock);
    ledger->needs_snapshot = true;
    return take_snapshot(ledger, err);
}

int sfs_ledger_make_durable(struct sfs_ledger *ledger, uint64_t sequence, struct sfs_error *err)
{
    if (ledger->durable >= sequence || !take_turn(ledger, sequence))
        return 0;
    int result = sync_changes(ledger, err);
    end_turn(ledger);
    return result;
}

int sfs_ledger_compact(struct sfs_ledger *ledger, bool is_last, struct sfs_error *err)
{
    struct sfs_storage *storage = ledger->storage;
    if (is_last && is_shared(ledger))
        return 0;
    (void)take_turn(ledger, UINT64_MAX);
    pthread_mutex_lock(&ledger->lock);
    bool due = is_last || ledger->needs_snapshot || storage->wants_snapshot(storage);
    int result = due ? take_snapshot(ledger, err) : 0;
    uint64_t sequence = ledger->state.sequence;
    pthread_mutex_unlock(&ledger->lock);
    end_turn(ledger);
    SFS_TRY(sfs_ledger_make_durable(ledger, sequence, err) ?: result);
    return due && is_shared(ledger) ? storage->publish(storage, err) : 0;
}

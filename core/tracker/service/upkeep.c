#include "tracker/service/upkeep.h"

#include "base/log.h"
#include "base/pool.h"
#include "tracker/rules.h"

#include <inttypes.h>

enum { TIMEOUTS_UNTIL_DEPARTURE = 10 };

static void record_or_log(struct sfs_service *service, struct sfs_decision *decision)
{
    struct sfs_error err;
    if (sfs_ledger_record(&service->ledger, decision, &err) < 0)
        sfs_log("%s", err.message);
    sfs_decision_clear(decision);
}

/* Nobody could be heard, or could use anything, while the tracker itself was away. */
void sfs_service_restart_clocks(struct sfs_service *service, int64_t now)
{
    for (struct sfs_contact *each = service->leases.contacts; each; each = each->hh.next)
        each->heard_ms = now;
    for (struct sfs_shuffle_state *each = service->ledger.state.shuffles; each;
         each = each->hh.next)
        each->used_ms = now;
}

static void notice_silence(struct sfs_service *service, int64_t now)
{
    int64_t timeout_ms = service->options.timeout_ms;
    for (struct sfs_member_state *member = service->ledger.state.members; member;
         member = member->hh.next) {
        if (sfs_is_object_store(member->id))
            continue;
        const struct sfs_contact *contact = sfs_contact_find(&service->leases, member->id);
        int64_t silence_ms =
            contact && member->id != service->options.self ? now - contact->heard_ms : 0;
        struct sfs_decision decision = SFS_NO_DECISION;
        /* A silent node has attempts if it began them before its next heartbeat. */
        if ((member->presence == SFS__PRESENCE__ALIVE || member->attempts) &&
            silence_ms > timeout_ms) {
            sfs_log("node %s has been silent for %" PRId64 " ms", member->address, silence_ms);
            sfs_decide_silence(member, sfs_wall_ns(), &decision);
        } else if (member->presence != SFS__PRESENCE__LEFT && member->copies == 0 &&
                   !member->attempts && member->id != service->options.self &&
                   (member->stopped ||
                    silence_ms >
                        (member->duty == SFS__DUTY__DRAINED ? 1 : TIMEOUTS_UNTIL_DEPARTURE) *
                            timeout_ms)) {
            sfs_decide_departure(member, &decision);
        }
        record_or_log(service, &decision);
    }
}

static void expire_shuffles(struct sfs_service *service, int64_t now)
{
    struct sfs_shuffle_state *shuffle, *following;
    HASH_ITER (hh, service->ledger.state.shuffles, shuffle, following) {
        /* Use is reported by heartbeats, so news of it can be this late. */
        int64_t idle_ms = now - shuffle->used_ms - service->heartbeat_ms * 3 / 2;
        if (!shuffle->settings.ttl_ms || idle_ms < 0 ||
            (uint64_t)idle_ms <= shuffle->settings.ttl_ms)
            continue;
        sfs_log("shuffle '%s' has outlived its ttl", shuffle->name);
        struct sfs_decision decision = SFS_NO_DECISION;
        sfs_decide_removal(shuffle, &decision);
        record_or_log(service, &decision);
    }
}

void sfs_service_tick(struct sfs_service *service)
{
    SFS_LOCKED(&service->ledger.lock);
    int64_t now = sfs_now_ms(), since_ms = now - service->ticked_ms;
    if (since_ms < service->heartbeat_ms / 2)
        return;
    if (since_ms > 3 * service->heartbeat_ms)
        sfs_service_restart_clocks(service, now);
    service->ticked_ms = now;
    notice_silence(service, now);
    expire_shuffles(service, now);
    sfs_state_forget_departed(&service->ledger.state);
    sfs_leases_expire(&service->leases, &service->ledger.state, now);
}

/* Sizes are not logged with each commit. Logging the finished sums saves counting them again. */
static void log_finished_totals(struct sfs_service *service)
{
    SFS_LOCKED(&service->ledger.lock);
    for (const struct sfs_shuffle_state *shuffle = service->ledger.state.shuffles; shuffle;
         shuffle = shuffle->hh.next) {
        if (!shuffle->totals.running.sums || !sfs_state_is_complete(shuffle))
            continue;
        SFS_AUTO_DECISION struct sfs_decision decision = SFS_NO_DECISION;
        decision.makes_more = true;
        sfs_effect_present_totals(&decision.logged, shuffle);
        struct sfs_error ignored; /* the disk is full, which writers are told */
        if (sfs_ledger_record(&service->ledger, &decision, &ignored) < 0)
            return;
    }
}

struct sfs_service_counts sfs_service_count(struct sfs_service *service)
{
    SFS_LOCKED(&service->ledger.lock);
    const struct sfs_state *state = &service->ledger.state;
    return (struct sfs_service_counts){
        service->requests,           service->heartbeats, state->bytes + state->tally_bytes,
        HASH_COUNT(state->shuffles), state->lost,         state->under_replicated};
}

void sfs_service_compact(struct sfs_service *service, bool is_last)
{
    struct sfs_error err;
    if (sfs_ledger_compact(&service->ledger, is_last, &err) < 0)
        sfs_log("cannot compact the tracker's log: %s", err.message);
}

void sfs_service_tidy(struct sfs_service *service)
{
    log_finished_totals(service);
    sfs_service_compact(service, false);
    size_t due =
        MAX(sfs_service_count(service).state_bytes, SFS_FREE_STATE_BYTES) - SFS_FREE_STATE_BYTES;
    if (due > service->claimed && !sfs_claim_try(&service->claim, due - service->claimed))
        sfs_claim_force(&service->claim, due - service->claimed);
    if (due < service->claimed)
        sfs_claim_return(&service->claim, service->claimed - due);
    service->claimed = due;
}

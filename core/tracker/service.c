#include "tracker/service.h"

#include "base/log.h"
#include "base/pool.h"
#include "tracker/answers.h"
#include "tracker/leases.h"

#include <inttypes.h>

/* So much of the state is not charged to the budget. Beyond it, it may take half of that. */
#define FREE_STATE_BYTES (32 * SFS_MIB)
enum { HEARTBEATS_PER_LEASE = 3, TIMEOUTS_UNTIL_DEPARTURE = 10 };

struct sfs_service {
    struct sfs_tracker interface;
    struct sfs_service_options options;
    uint64_t cluster;
    int64_t heartbeat_ms, lease_ms;
    _Atomic uint64_t requests, heartbeats;
    struct sfs_claim claim;
    size_t claimed; /* only sfs_service_tidy uses it */

    struct sfs_ledger ledger; /* whose lock covers the rest */
    struct sfs_leases leases;
    size_t holders_of_old_leases;
    int64_t old_leases_end_ms, ticked_ms;
    uint64_t clock_at_start;
    bool stopping;
    pthread_cond_t attempts_changed, readiness_changed, node_heard;
    void (*follower)(void *context, const Sfs__Effect *effect, uint64_t clock);
    void *follower_context;
};

/* One request while it is being answered. */
struct visit {
    struct sfs_service *service;
    struct sfs_state *state;
    const Sfs__Request *request;
    Sfs__Reply *reply;
    struct sfs_region *region;
    const struct sfs_wait *wait;
    int64_t hold_until_ms;
    struct sfs_contact *contact;
    struct sfs_refusal refusal;
    uint64_t ticket;
    uint64_t must_be_durable;
};

/* Waits for the condition, at most until `until_ms`. False, at once, if the request has been held
 * as long as it may be. */
static bool hold(struct visit *visit, pthread_cond_t *condition, int64_t until_ms)
{
    int64_t now = sfs_now_ms(), pause_ms = MIN(visit->hold_until_ms, until_ms) - now;
    if (visit->service->stopping || now >= visit->hold_until_ms || sfs_wait_cancelled(visit->wait))
        return false;
    sfs_cond_wait_ms(condition, &visit->service->ledger.lock,
                     visit->wait->cancelled ? MIN(pause_ms, SFS_WAIT_SLICE_MS) : pause_ms);
    return true;
}

static void on_outdated(void *context, const struct sfs_shuffle_state *shuffle,
                        enum sfs_outdating how)
{
    struct sfs_service *service = context;
    sfs_leases_revoke(&service->leases, shuffle->id, how, service->ledger.state.clock);
    pthread_cond_broadcast(&service->readiness_changed);
    pthread_cond_broadcast(&service->attempts_changed);
}

static void on_applied(void *context, const Sfs__Effect *effect, uint64_t clock)
{
    struct sfs_service *service = context;
    if (effect->kind_case == SFS__EFFECT__KIND_ATTEMPT ||
        effect->kind_case == SFS__EFFECT__KIND_ATTEMPT_ENDED)
        pthread_cond_broadcast(&service->attempts_changed);
    if (service->follower)
        service->follower(service->follower_context, effect, clock);
}

static int execute(struct visit *visit)
{
    struct sfs_service *service = visit->service;
    struct sfs_refusal *refusal = &visit->refusal;
    struct sfs_occasion occasion = {.time_ns = sfs_wall_ns(),
                                    .memory_limit = FREE_STATE_BYTES +
                                                    sfs_budget_limit(service->options.budget) / 2};
    if (visit->request->operation_case == SFS__REQUEST__OPERATION_CREATE &&
        sfs_random_id(&occasion.fresh_id, &refusal->error) < 0)
        return sfs_refuse_as(refusal, SFS__REFUSAL_KIND__STORAGE_FAILED);
    SFS_AUTO_DECISION struct sfs_decision decision = SFS_NO_DECISION;
    SFS_TRY(sfs_decide(visit->state, visit->request, occasion, &decision, refusal));
    if (sfs_ledger_record(&service->ledger, &decision, &refusal->error) < 0)
        return sfs_refuse_as(refusal, refusal->error.code == ENOSPC || refusal->error.code == EDQUOT
                                          ? SFS__REFUSAL_KIND__NO_SPACE
                                          : SFS__REFUSAL_KIND__STORAGE_FAILED);
    struct sfs_shuffle_state *shuffle = sfs_state_shuffle(visit->state, decision.shuffle);
    if (shuffle && decision.logged.change.n_effects > 0) {
        shuffle->used_ms = sfs_now_ms();
        if (sfs_state_is_complete(shuffle))
            pthread_cond_broadcast(&service->readiness_changed);
    }
    return 0;
}

/* Heartbeats */

/* A new incarnation takes its predecessor's place once that is known to be gone. A copy of a live
 * node's store must not: the two would take turns to report each other's maps as lost. */
static int await_predecessor(struct visit *visit)
{
    const Sfs__Request *request = visit->request;
    struct sfs_contact *contact = visit->contact;
    for (;;) {
        const struct sfs_member_state *member = sfs_state_member(visit->state, request->node);
        int64_t gone_ms = contact->heard_ms + visit->service->lease_ms;
        if (!member || member->incarnation == request->incarnation || member->stopped ||
            member->presence != SFS__PRESENCE__ALIVE || sfs_now_ms() >= gone_ms ||
            (member->home == request->heartbeat->home &&
             member->incarnation < request->incarnation))
            return 0;
        if (contact->rival != request->incarnation) {
            contact->rival = request->incarnation;
            contact->heard_since_rival = false;
            sfs_contact_wake(contact);
        } else if (contact->heard_since_rival) {
            contact->rival = 0;
            return SFS_REFUSE(&visit->refusal, DUPLICATE_NODE,
                              "node %016" PRIx64 " is running%s%s, and this store is a copy of "
                              "its store; give every node a new store of its own",
                              member->id, member->address[0] ? " at " : "", member->address);
        }
        if (!hold(visit, &visit->service->node_heard, gone_ms))
            return SFS_REFUSE(&visit->refusal, PENDING,
                              "another node with this store's id may still be running");
    }
}

static void drop_old_leases(struct sfs_service *service, struct sfs_contact *contact)
{
    service->holders_of_old_leases -= contact->holds_old_leases;
    contact->holds_old_leases = false;
}

static void end_leases(struct sfs_service *service, struct sfs_contact *contact)
{
    drop_old_leases(service, contact);
    sfs_leases_confirm(&service->leases, contact, UINT64_MAX);
    contact->leased_until_ms = 0;
    contact->reconciled_serial = 0;
    pthread_cond_broadcast(&service->node_heard);
}

static void tell_news(struct visit *visit)
{
    const struct sfs_service *service = visit->service;
    const struct sfs_state *state = visit->state;
    const struct sfs_member_state *member = sfs_state_member(state, visit->request->node);
    const Sfs__Heartbeat *heartbeat = visit->request->heartbeat;
    struct sfs_region *region = visit->region;
    Sfs__News news = {SFS_IS(news),
                      .interval_ms = (uint32_t)service->heartbeat_ms,
                      .lease_ms = (uint32_t)service->lease_ms,
                      .shuffles_removed = state->shuffles_removed,
                      .copies_released = member ? member->copies_released : 0,
                      .copies = member ? member->copies : 0,
                      .copies_wanted = member ? member->copies_wanted : 0};
    sfs_leases_tell(visit->contact, &news, region);
    for (const struct sfs_open_attempt *each = member ? member->attempts : NULL; each;
         each = each->member_next) {
        Sfs__News__OpenAttempt open = {
            SFS_IS(news__open_attempt), .id = each->id, .may_commit = each->may_commit,
            .awaited = each->changed_at <= visit->contact->awaited_up_to};
        SFS_PUSH(region, news.attempts, news.n_attempts, SFS_KEEP(region, open));
    }
    for (size_t i = 0; i < heartbeat->n_known; i++)
        if (!sfs_state_shuffle(state, heartbeat->known[i]))
            SFS_PUSH(region, news.gone, news.n_gone, heartbeat->known[i]);
    if (news.n_gone > 0)
        visit->must_be_durable = service->ledger.removal_must_be_durable;
    /* On this news it may be destroyed. */
    if (heartbeat->duty != SFS__DUTY__SERVING)
        visit->must_be_durable = state->sequence;
    visit->reply->answer_case = SFS__REPLY__ANSWER_NEWS;
    visit->reply->news = SFS_KEEP(region, news);
}

static void hear(struct visit *visit)
{
    visit->contact->heard_ms = sfs_now_ms();
    visit->contact->heard_since_rival = true;
    if (visit->contact->rival)
        pthread_cond_broadcast(&visit->service->node_heard);
}

static int serve_heartbeat(struct visit *visit)
{
    struct sfs_service *service = visit->service;
    struct sfs_contact *contact = visit->contact;
    const Sfs__Heartbeat *heartbeat = visit->request->heartbeat;
    SFS_TRY(await_predecessor(visit));
    const struct sfs_member_state *member = sfs_state_member(visit->state, contact->node);
    if (!member || member->incarnation != visit->request->incarnation)
        end_leases(service, contact);
    contact->has_news |= member && member->duty != heartbeat->duty;
    hear(visit);
    SFS_TRY(execute(visit));
    bool knows_run = heartbeat->heard_run == visit->state->run_count;
    if (knows_run && (contact->revoked || contact->holds_old_leases)) {
        drop_old_leases(service, contact);
        sfs_leases_confirm(&service->leases, contact, heartbeat->heard_clock);
        pthread_cond_broadcast(&service->node_heard);
    }
    contact->leased_until_ms = contact->heard_ms + service->lease_ms;
    for (size_t i = 0; i < heartbeat->n_used; i++) {
        struct sfs_shuffle_state *shuffle = sfs_state_shuffle(visit->state, heartbeat->used[i]);
        if (shuffle)
            shuffle->used_ms = contact->heard_ms;
    }
    visit->hold_until_ms = MIN(visit->hold_until_ms, contact->heard_ms + service->heartbeat_ms);
    while (knows_run && !contact->has_news && !contact->revoked && heartbeat->n_known == 0 &&
           hold(visit, &contact->woken, INT64_MAX))
        continue;
    contact->has_news = false;
    tell_news(visit);
    return 0;
}

/* Other requests */

static bool is_undecided(const struct visit *visit, const struct sfs_open_attempt *attempt)
{
    const char *name = visit->request->settle->map;
    struct sfs_map map;
    /* Nothing changes for a name that has committed, unless it is lost. */
    return attempt->may_commit && attempt->changed_at <= visit->ticket &&
           attempt->member->id != visit->request->node &&
           (!name[0] || strcmp(name, attempt->map) == 0) &&
           (!sfs_state_map(visit->state, attempt->shuffle, attempt->map, &map) ||
            sfs_map_is_lost(&map));
}

static const struct sfs_open_attempt *next_undecided(const struct visit *visit,
                                                     const struct sfs_open_attempt *attempt)
{
    while (attempt && !is_undecided(visit, attempt))
        attempt = attempt->next;
    return attempt;
}

static const struct sfs_open_attempt *first_undecided(const struct visit *visit)
{
    const struct sfs_shuffle_state *shuffle = sfs_state_subject(visit->state, visit->request);
    return next_undecided(visit, shuffle ? shuffle->attempts : NULL);
}

/* Nodes say unasked only once a heartbeat that a close was not the last, so they are asked. */
static int settle(struct visit *visit)
{
    /* A ticket from before a restart stands for all that was loaded. */
    visit->ticket =
        MAX(visit->request->settle->ticket ?: visit->state->clock, visit->service->clock_at_start);
    const struct sfs_open_attempt *attempt = first_undecided(visit);
    for (; attempt; attempt = next_undecided(visit, attempt->next)) {
        struct sfs_contact *owner = sfs_contact_find(&visit->service->leases, attempt->member->id);
        if (owner && attempt->changed_at > owner->awaited_up_to) {
            owner->awaited_up_to = visit->state->clock;
            sfs_contact_wake(owner);
        }
    }
    while ((attempt = first_undecided(visit)))
        if (!hold(visit, &visit->service->attempts_changed, INT64_MAX))
            return SFS_REFUSE(&visit->refusal, PENDING,
                              "map '%s' may have been closed, and has not committed yet",
                              attempt->map);
    return 0;
}

static void await_readiness(struct visit *visit)
{
    for (const struct sfs_shuffle_state *shuffle;
         (shuffle = sfs_state_subject(visit->state, visit->request)) &&
         !(sfs_state_is_complete(shuffle) && shuffle->lost == 0) &&
         hold(visit, &visit->service->readiness_changed, INT64_MAX);)
        continue;
}

/* Nobody may learn that something is gone while another node could still show it. */
static int await_revocations(struct visit *visit, uint64_t shuffle, const char *name)
{
    struct sfs_service *service = visit->service;
    for (uint64_t clock = visit->state->clock;;) {
        int64_t until_ms = sfs_leases_stale_until(&service->leases, shuffle, name, clock);
        if (service->holders_of_old_leases > 0)
            until_ms = MAX(until_ms, service->old_leases_end_ms);
        if (sfs_now_ms() >= until_ms)
            return 0;
        if (!hold(visit, &service->node_heard, until_ms))
            return SFS_REFUSE(&visit->refusal, PENDING,
                              "a node has not yet confirmed a change to the shuffle");
    }
}

/* A goodbye may be repeated, like any other request. */
static int check_member(struct visit *visit)
{
    const Sfs__Request *request = visit->request;
    const struct sfs_member_state *member = sfs_state_member(visit->state, request->node);
    if (member && member->incarnation == request->incarnation &&
        (request->operation_case == SFS__REQUEST__OPERATION_LEAVE ||
         (member->presence != SFS__PRESENCE__LEFT && !member->stopped)))
        return 0;
    return SFS_REFUSE(&visit->refusal, NOT_JOINED,
                      "this node is not a member, or another with its id has taken its place");
}

static int serve_shuffle(struct visit *visit)
{
    const Sfs__Request *request = visit->request;
    struct sfs_service *service = visit->service;
    if (request->settle)
        SFS_TRY(settle(visit));
    if (request->operation_case == SFS__REQUEST__OPERATION_LOOK && request->look->until_ready)
        await_readiness(visit);
    /* It may have left while the request was held. */
    SFS_TRY(check_member(visit));
    bool done = execute(visit) == 0;
    const struct sfs_shuffle_state *shuffle = sfs_state_subject(visit->state, request);
    visit->must_be_durable =
        shuffle ? shuffle->must_be_durable : service->ledger.removal_must_be_durable;
    if (shuffle) {
        if (sfs_state_member(visit->state, request->node)->protocol >= SFS_PROTOCOL)
            visit->region->failed |=
                !sfs_lease_grant(&service->leases, visit->contact, shuffle, sfs_now_ms());
        sfs_answer_summary(visit->state, shuffle, request, visit->reply, visit->region);
    }
    if (done)
        sfs_answer(visit->state, shuffle, request, visit->reply, visit->region);
    visit->reply->clock = visit->state->clock;
    return await_revocations(visit, shuffle ? shuffle->id : request->shuffle,
                             sfs_request_shuffle_name(request));
}

/* A node deletes what it was told does not count, so a request from before that must not count. */
static int serve_added_copy(struct visit *visit)
{
    const Sfs__Request *request = visit->request;
    if (request->serial < visit->contact->reconciled_serial || !request->seen ||
        request->seen->run != visit->state->run_count)
        return SFS_REFUSE(&visit->refusal, PENDING, "the request was overtaken");
    int result = execute(visit);
    const struct sfs_shuffle_state *shuffle = sfs_state_subject(visit->state, request);
    visit->must_be_durable =
        shuffle ? shuffle->must_be_durable : visit->service->ledger.removal_must_be_durable;
    if (result == 0)
        sfs_answer(visit->state, shuffle, request, visit->reply, visit->region);
    return result;
}

static int serve(struct visit *visit)
{
    const Sfs__Request *request = visit->request;
    if (request->operation_case == SFS__REQUEST__OPERATION_HEARTBEAT)
        return serve_heartbeat(visit);
    SFS_TRY(check_member(visit));
    hear(visit);
    switch (request->operation_case) {
    case SFS__REQUEST__OPERATION_LEAVE:
        end_leases(visit->service, visit->contact);
        return execute(visit);
    case SFS__REQUEST__OPERATION_ADD_COPY:
        return serve_added_copy(visit);
    case SFS__REQUEST__OPERATION_LIST_ASSIGNED:
        visit->contact->reconciled_serial = MAX(visit->contact->reconciled_serial, request->serial);
        __attribute__((fallthrough));
    case SFS__REQUEST__OPERATION_LIST_SHUFFLES:
    case SFS__REQUEST__OPERATION_LIST_WANTED:
        visit->must_be_durable = visit->service->ledger.must_be_durable;
        sfs_answer(visit->state, NULL, request, visit->reply, visit->region);
        return 0;
    default:
        return serve_shuffle(visit);
    }
}

static int admit(struct visit *visit)
{
    const Sfs__Request *request = visit->request;
    uint64_t cluster = visit->service->cluster;
    if (request->cluster && request->cluster != cluster)
        return SFS_REFUSE(&visit->refusal, OTHER_CLUSTER,
                          "the store belongs to another cluster (%016" PRIx64
                          ", and this tracker's is %016" PRIx64
                          "); join its own tracker, or use a new store",
                          request->cluster, cluster);
    if (!sfs_state_has_seen(visit->state, request->seen))
        return SFS_REFUSE(&visit->refusal, FORGETFUL_TRACKER,
                          "the tracker has gone back in time: its log lacks what this node has "
                          "seen; restore its newer store, or give this node a new one");
    if (!(visit->contact = sfs_contact_ensure(&visit->service->leases, request->node)))
        return SFS_REFUSE(&visit->refusal, NO_MEMORY, "the tracker is out of memory");
    return 0;
}

static void serve_locked(struct visit *visit, Sfs__Moment *now)
{
    Sfs__Reply *reply = visit->reply;
    SFS_LOCKED(&visit->service->ledger.lock);
    if (admit(visit) < 0)
        return;
    visit->contact->visitors++;
    (void)serve(visit);
    visit->contact->visitors--;
    visit->must_be_durable = sfs_ledger_due(&visit->service->ledger, visit->must_be_durable);
    const struct sfs_state *state = visit->state;
    now->run = state->run_count;
    now->run_id = state->runs[state->run_count - 1].id;
    reply->clock = reply->clock ?: state->clock;
    if (visit->refusal.kind == SFS__REFUSAL_KIND__PENDING)
        *reply = (Sfs__Reply){SFS_IS(reply), .cluster = reply->cluster};
    else
        sfs_answer_members(state, visit->request, reply, visit->region);
}

static int make_durable(struct sfs_service *service, uint64_t sequence, struct sfs_error *err)
{
    if (sfs_ledger_make_durable(&service->ledger, sequence, err) == 0)
        return 0;
    err->code = EIO;
    return SFS_FAIL_WITHIN(err, "the tracker cannot make its log durable");
}

int sfs_service_answer(struct sfs_service *service, const Sfs__Request *request, Sfs__Reply *reply,
                       struct sfs_region *region, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    service->requests++;
    service->heartbeats += request->operation_case == SFS__REQUEST__OPERATION_HEARTBEAT;
    *reply = (Sfs__Reply){SFS_IS(reply), .cluster = service->cluster};
    struct visit visit = {service,
                          &service->ledger.state,
                          request,
                          reply,
                          region,
                          wait,
                          sfs_now_ms() + MIN(request->patience_ms, (uint32_t)SFS_LONGEST_HOLD_MS)};
    Sfs__Moment now = {SFS_IS(moment)};
    serve_locked(&visit, &now);
    SFS_TRY(make_durable(service, visit.must_be_durable, err));
    now.sequence = service->ledger.durable;
    reply->now = now.run ? SFS_KEEP(region, now) : NULL;
    if (visit.refusal.kind) {
        Sfs__Refusal refusal = {SFS_IS(refusal), .kind = visit.refusal.kind,
                                .message = sfs_region_text(region, visit.refusal.error.message),
                                .ticket = visit.ticket};
        reply->refusal = SFS_KEEP(region, refusal);
    }
    return sfs_region_check(region, err);
}

static int call(struct sfs_tracker *interface, struct sfs_slice packed, struct sfs_buffer *out,
                const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_service *service = SFS_CONTAINER(interface, struct sfs_service, interface);
    SFS_AUTO_REGION struct sfs_region region = {0};
    const Sfs__Request *request =
        sfs_message_unpack(&sfs__request__descriptor, packed, &region, err);
    Sfs__Reply reply;
    if (!request || sfs_service_answer(service, request, &reply, &region, wait, err) < 0)
        return -1;
    sfs_message_pack(&reply.base, out);
    return sfs_buffer_check(out, err);
}

int sfs_service_inspect(struct sfs_service *service,
                        uint64_t (*read)(void *context, const struct sfs_ledger *ledger),
                        void *context, struct sfs_error *err)
{
    pthread_mutex_lock(&service->ledger.lock);
    uint64_t sequence = sfs_ledger_due(&service->ledger, read(context, &service->ledger));
    pthread_mutex_unlock(&service->ledger.lock);
    return make_durable(service, sequence, err);
}

void sfs_service_follow(struct sfs_service *service,
                        void (*applied)(void *context, const Sfs__Effect *effect, uint64_t clock),
                        void *context)
{
    SFS_LOCKED(&service->ledger.lock);
    service->follower = applied;
    service->follower_context = context;
}

/* What the tracker does unasked */

static void record_or_log(struct sfs_service *service, struct sfs_decision *decision)
{
    struct sfs_error err;
    if (sfs_ledger_record(&service->ledger, decision, &err) < 0)
        sfs_log("%s", err.message);
    sfs_decision_clear(decision);
}

/* Nobody could be heard, or could use anything, while the tracker itself was away. */
static void restart_clocks(struct sfs_service *service, int64_t now)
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
        restart_clocks(service, now);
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

bool sfs_service_is_spent(const struct sfs_service *service)
{
    return service->ledger.is_spent;
}

struct sfs_service_counts sfs_service_count(struct sfs_service *service)
{
    SFS_LOCKED(&service->ledger.lock);
    const struct sfs_state *state = &service->ledger.state;
    return (struct sfs_service_counts){service->requests, service->heartbeats,
                                       state->bytes + state->tally_bytes};
}

static void compact(struct sfs_service *service, bool is_last)
{
    struct sfs_error err;
    if (sfs_ledger_compact(&service->ledger, is_last, &err) < 0)
        sfs_log("cannot compact the tracker's log: %s", err.message);
}

void sfs_service_tidy(struct sfs_service *service)
{
    log_finished_totals(service);
    compact(service, false);
    size_t due = MAX(sfs_service_count(service).state_bytes, FREE_STATE_BYTES) - FREE_STATE_BYTES;
    if (due > service->claimed && !sfs_claim_try(&service->claim, due - service->claimed))
        sfs_claim_force(&service->claim, due - service->claimed);
    if (due < service->claimed)
        sfs_claim_return(&service->claim, service->claimed - due);
    service->claimed = due;
}

static int start_run(struct sfs_service *service, struct sfs_error *err)
{
    const struct sfs_state *state = &service->ledger.state;
    int64_t now = service->ticked_ms = sfs_now_ms();
    for (size_t i = 0; i < state->run_count; i++)
        service->old_leases_end_ms = MAX(service->old_leases_end_ms, now + state->runs[i].lease_ms);
    uint64_t run_id;
    SFS_TRY(sfs_random_id(&run_id, err));
    SFS_AUTO_DECISION struct sfs_decision decision = SFS_NO_DECISION;
    /* A local tracker starts with its node. One that is elected runs on a member that goes on. */
    uint64_t restarted_node = service->options.cluster ? 0 : service->options.self;
    sfs_decide_start(state, restarted_node, run_id, (uint32_t)service->lease_ms, &decision);
    SFS_TRY(sfs_ledger_record(&service->ledger, &decision, err));
    for (const struct sfs_member_state *member = state->members; member; member = member->hh.next) {
        struct sfs_contact *contact = sfs_contact_ensure(&service->leases, member->id);
        if (!contact)
            return SFS_FAIL_MEMORY(err);
        contact->holds_old_leases = member->presence == SFS__PRESENCE__ALIVE && !member->stopped &&
                                    member->protocol >= SFS_PROTOCOL;
        service->holders_of_old_leases += contact->holds_old_leases;
    }
    restart_clocks(service, now);
    service->clock_at_start = state->clock;
    service->ledger.observer = (struct sfs_observer){on_outdated, on_applied, service};
    return sfs_ledger_make_durable(&service->ledger, state->sequence, err);
}

static void destroy(struct sfs_service *service)
{
    sfs_leases_clear(&service->leases);
    sfs_ledger_close(&service->ledger);
    sfs_claim_close(&service->claim);
    free(service);
}

struct sfs_service *sfs_service_open(const struct sfs_service_options *options,
                                     struct sfs_error *err)
{
    struct sfs_service *service = sfs_calloc(1, sizeof *service, err);
    if (!service) {
        options->storage->close(options->storage);
        return NULL;
    }
    int64_t heartbeat_ms = MIN(MAX(options->timeout_ms / 5, 20), SFS_LONGEST_HOLD_MS);
    *service = (struct sfs_service){.interface.call = call,
                                    .options = *options,
                                    .cluster = options->cluster ?: options->self,
                                    .heartbeat_ms = heartbeat_ms,
                                    .lease_ms = HEARTBEATS_PER_LEASE * heartbeat_ms,
                                    .attempts_changed = PTHREAD_COND_INITIALIZER,
                                    .readiness_changed = PTHREAD_COND_INITIALIZER,
                                    .node_heard = PTHREAD_COND_INITIALIZER};
    sfs_claim_open(&service->claim, options->budget);
    if (sfs_ledger_open(&service->ledger, options->storage, options->is_new, err) == 0 &&
        start_run(service, err) == 0)
        return service;
    destroy(service);
    return NULL;
}

void sfs_service_stop_holding(struct sfs_service *service)
{
    SFS_LOCKED(&service->ledger.lock);
    service->stopping = true;
    for (struct sfs_contact *each = service->leases.contacts; each; each = each->hh.next)
        sfs_contact_wake(each);
    pthread_cond_broadcast(&service->attempts_changed);
    pthread_cond_broadcast(&service->readiness_changed);
    pthread_cond_broadcast(&service->node_heard);
}

void sfs_service_close(struct sfs_service *service)
{
    if (!service)
        return;
    compact(service, true);
    destroy(service);
}

struct sfs_tracker *sfs_service_interface(struct sfs_service *service)
{
    return &service->interface;
}

int64_t sfs_service_heartbeat_ms(const struct sfs_service *service)
{
    return service->heartbeat_ms;
}

/* Admitting a request, serving it, and holding its reply until that is safe to act on. */
#include "tracker/answers.h"
#include "tracker/service/heartbeats.h"
#include "tracker/service/watching.h"

#include <inttypes.h>

static bool is_undecided(const struct sfs_visit *visit, const struct sfs_open_attempt *attempt)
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

static const struct sfs_open_attempt *next_undecided(const struct sfs_visit *visit,
                                                     const struct sfs_open_attempt *attempt)
{
    while (attempt && !is_undecided(visit, attempt))
        attempt = attempt->next;
    return attempt;
}

static const struct sfs_open_attempt *first_undecided(const struct sfs_visit *visit)
{
    const struct sfs_shuffle_state *shuffle = sfs_state_subject(visit->state, visit->request);
    return next_undecided(visit, shuffle ? shuffle->attempts : NULL);
}

/* Nodes say unasked only once a heartbeat that a close was not the last, so they are asked. */
static int settle(struct sfs_visit *visit)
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
        if (!sfs_visit_hold(visit, &visit->service->attempts_changed, INT64_MAX))
            return SFS_REFUSE(&visit->refusal, PENDING,
                              "map '%s' may have been closed, and has not committed yet",
                              attempt->map);
    return 0;
}

static void await_readiness(struct sfs_visit *visit)
{
    for (const struct sfs_shuffle_state *shuffle;
         (shuffle = sfs_state_subject(visit->state, visit->request)) &&
         !(sfs_state_is_complete(shuffle) && shuffle->lost == 0) &&
         sfs_visit_hold(visit, &visit->service->readiness_changed, INT64_MAX);)
        continue;
}

/* Nobody may learn that something is gone while another node could still show it. */
static int await_revocations(struct sfs_visit *visit, uint64_t shuffle, const char *name)
{
    struct sfs_service *service = visit->service;
    for (uint64_t clock = visit->state->clock;;) {
        int64_t until_ms = sfs_leases_stale_until(&service->leases, shuffle, name, clock);
        if (service->holders_of_old_leases > 0)
            until_ms = MAX(until_ms, service->old_leases_end_ms);
        if (sfs_now_ms() >= until_ms)
            return 0;
        if (!sfs_visit_hold(visit, &service->node_heard, until_ms))
            return SFS_REFUSE(&visit->refusal, PENDING,
                              "a node has not yet confirmed a change to the shuffle");
    }
}

/* A goodbye may be repeated, like any other request. */
static int check_member(struct sfs_visit *visit)
{
    const Sfs__Request *request = visit->request;
    const struct sfs_member_state *member = sfs_state_member(visit->state, request->node);
    if (member && member->incarnation == request->incarnation && !sfs_is_object_store(member->id) &&
        (request->operation_case == SFS__REQUEST__OPERATION_LEAVE ||
         (member->presence != SFS__PRESENCE__LEFT && !member->stopped)))
        return 0;
    return SFS_REFUSE(&visit->refusal, NOT_JOINED,
                      "this node is not a member, or another with its id has taken its place");
}

static int serve_shuffle(struct sfs_visit *visit)
{
    const Sfs__Request *request = visit->request;
    struct sfs_service *service = visit->service;
    if (request->settle)
        SFS_TRY(settle(visit));
    if (request->operation_case == SFS__REQUEST__OPERATION_LOOK && request->look->until_ready)
        await_readiness(visit);
    /* It may have left while the request was held. */
    SFS_TRY(check_member(visit));
    bool done = sfs_visit_execute(visit) == 0;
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

static int serve_without_lease(struct sfs_visit *visit)
{
    int result = sfs_visit_execute(visit);
    const struct sfs_shuffle_state *shuffle = sfs_state_subject(visit->state, visit->request);
    visit->must_be_durable =
        shuffle ? shuffle->must_be_durable : visit->service->ledger.removal_must_be_durable;
    if (result == 0)
        sfs_answer(visit->state, shuffle, visit->request, visit->reply, visit->region);
    return result;
}

/* A node deletes what it was told does not count, so a request from before that must not count. */
static int serve_added_copy(struct sfs_visit *visit)
{
    const Sfs__Request *request = visit->request;
    if (request->serial < visit->contact->reconciled_serial || !request->seen ||
        request->seen->run != visit->state->run_count)
        return SFS_REFUSE(&visit->refusal, PENDING, "the request was overtaken");
    return serve_without_lease(visit);
}

static int serve(struct sfs_visit *visit)
{
    const Sfs__Request *request = visit->request;
    if (request->operation_case == SFS__REQUEST__OPERATION_HEARTBEAT)
        return sfs_serve_heartbeat(visit);
    SFS_TRY(check_member(visit));
    sfs_visit_hear(visit);
    switch (request->operation_case) {
    case SFS__REQUEST__OPERATION_LEAVE:
        sfs_service_end_leases(visit->service, visit->contact);
        return sfs_visit_execute(visit);
    case SFS__REQUEST__OPERATION_WATCH:
        return sfs_serve_watch(visit);
    case SFS__REQUEST__OPERATION_ADD_COPY:
        return serve_added_copy(visit);
    case SFS__REQUEST__OPERATION_BEGIN_UPLOAD:
    case SFS__REQUEST__OPERATION_ADD_OBJECT:
        return serve_without_lease(visit);
    case SFS__REQUEST__OPERATION_LIST_ASSIGNED:
        visit->contact->reconciled_serial = MAX(visit->contact->reconciled_serial, request->serial);
        __attribute__((fallthrough));
    case SFS__REQUEST__OPERATION_LIST_SHUFFLES:
    case SFS__REQUEST__OPERATION_LIST_WANTED:
    case SFS__REQUEST__OPERATION_LIST_OLDEST:
    case SFS__REQUEST__OPERATION_LIST_OBJECTS:
        visit->must_be_durable = visit->service->ledger.must_be_durable;
        sfs_answer(visit->state, NULL, request, visit->reply, visit->region);
        return 0;
    default:
        return serve_shuffle(visit);
    }
}

static int admit(struct sfs_visit *visit)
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

static void serve_locked(struct sfs_visit *visit, Sfs__Moment *now)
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
    struct sfs_visit visit = {service,
                              &service->ledger.state,
                              request,
                              reply,
                              region,
                              wait,
                              sfs_now_ms() +
                                  MIN(request->patience_ms, (uint32_t)SFS_LONGEST_HOLD_MS)};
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

int sfs_service_inspect(struct sfs_service *service,
                        uint64_t (*read)(void *context, const struct sfs_ledger *ledger),
                        void *context, struct sfs_error *err)
{
    pthread_mutex_lock(&service->ledger.lock);
    uint64_t sequence = sfs_ledger_due(&service->ledger, read(context, &service->ledger));
    pthread_mutex_unlock(&service->ledger.lock);
    return make_durable(service, sequence, err);
}

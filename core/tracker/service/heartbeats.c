#include "tracker/service/heartbeats.h"

#include "tracker/service/watching.h"

#include <inttypes.h>

/* A new incarnation takes its predecessor's place once that is known to be gone. A copy of a live
 * node's store must not: the two would take turns to report each other's maps as lost. */
static int await_predecessor(struct sfs_visit *visit)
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
        if (!sfs_visit_hold(visit, &visit->service->node_heard, gone_ms))
            return SFS_REFUSE(&visit->refusal, PENDING,
                              "another node with this store's id may still be running");
    }
}

static void drop_old_leases(struct sfs_service *service, struct sfs_contact *contact)
{
    service->holders_of_old_leases -= contact->holds_old_leases;
    contact->holds_old_leases = false;
}

void sfs_service_end_leases(struct sfs_service *service, struct sfs_contact *contact)
{
    drop_old_leases(service, contact);
    sfs_leases_confirm(&service->leases, contact, UINT64_MAX);
    contact->leased_until_ms = 0;
    contact->reconciled_serial = 0;
    sfs_contact_forget_vitals(contact);
    pthread_cond_broadcast(&service->node_heard);
}

/* One node sweeps each object store, for as long as it is running. */
static uint64_t call_for_sweep(const struct sfs_state *state, const struct sfs_member_state *member)
{
    struct sfs_member_state *objects = sfs_state_member(state, member->object_store);
    if (!objects)
        return 0;
    const struct sfs_member_state *sweeper = sfs_state_member(state, objects->sweeper);
    if (!sweeper || sweeper->presence != SFS__PRESENCE__ALIVE || sweeper->stopped ||
        sweeper->object_store != objects->id)
        objects->sweeper = member->id;
    return objects->sweeper == member->id
               ? sfs_mix(sfs_mix(state->run_count) + objects->copies_released) | 1
               : 0;
}

static void tell_news(struct sfs_visit *visit)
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
                      .copies_wanted = member ? member->copies_wanted : 0,
                      .sweep = member ? call_for_sweep(state, member) : 0};
    for (size_t i = 0; member && i < member->upload_count; i++)
        SFS_PUSH(region, news.uploads, news.n_uploads, member->uploads[i].ticket);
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

int sfs_serve_heartbeat(struct sfs_visit *visit)
{
    struct sfs_service *service = visit->service;
    struct sfs_contact *contact = visit->contact;
    const Sfs__Heartbeat *heartbeat = visit->request->heartbeat;
    SFS_TRY(await_predecessor(visit));
    const struct sfs_member_state *member = sfs_state_member(visit->state, contact->node);
    if (!member || member->incarnation != visit->request->incarnation)
        sfs_service_end_leases(service, contact);
    contact->has_news |= member && member->duty != heartbeat->duty;
    sfs_visit_hear(visit);
    SFS_TRY(sfs_visit_execute(visit));
    sfs_keep_vitals(visit);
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
           sfs_visit_hold(visit, &contact->woken, INT64_MAX))
        continue;
    contact->has_news = false;
    tell_news(visit);
    return 0;
}

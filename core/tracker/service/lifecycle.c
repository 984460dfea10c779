/* Opening and closing the service, and joining it to its ledger and its callers. */
#include "base/pool.h"
#include "tracker/rules.h"
#include "tracker/service/upkeep.h"

enum { HEARTBEATS_PER_LEASE = 3 };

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
    sfs_service_restart_clocks(service, now);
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
    sfs_service_compact(service, true);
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

void sfs_service_follow(struct sfs_service *service,
                        void (*applied)(void *context, const Sfs__Effect *effect, uint64_t clock),
                        void *context)
{
    SFS_LOCKED(&service->ledger.lock);
    service->follower = applied;
    service->follower_context = context;
}

bool sfs_service_is_spent(const struct sfs_service *service)
{
    return service->ledger.is_spent;
}

#include "tracker/service/visit.h"

#include "base/pool.h"
#include "tracker/rules.h"

bool sfs_visit_hold(struct sfs_visit *visit, pthread_cond_t *condition, int64_t until_ms)
{
    int64_t now = sfs_now_ms(), pause_ms = MIN(visit->hold_until_ms, until_ms) - now;
    if (visit->service->stopping || now >= visit->hold_until_ms || sfs_wait_cancelled(visit->wait))
        return false;
    sfs_cond_wait_ms(condition, &visit->service->ledger.lock,
                     visit->wait->cancelled ? MIN(pause_ms, SFS_WAIT_SLICE_MS) : pause_ms);
    return true;
}

int sfs_visit_execute(struct sfs_visit *visit)
{
    struct sfs_service *service = visit->service;
    struct sfs_refusal *refusal = &visit->refusal;
    struct sfs_occasion occasion = {.time_ns = sfs_wall_ns(),
                                    .durable = service->ledger.durable,
                                    .memory_limit = SFS_FREE_STATE_BYTES +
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

void sfs_visit_hear(struct sfs_visit *visit)
{
    visit->contact->heard_ms = sfs_now_ms();
    visit->contact->heard_since_rival = true;
    if (visit->contact->rival)
        pthread_cond_broadcast(&visit->service->node_heard);
}

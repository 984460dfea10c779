#include "node/reconciler.h"

#include "store/files.h"
#include "store/verify.h"

struct planning {
    const struct sfs_holding *held;
    size_t held_count;
    bool *is_assigned;
    sfs_action_fn *act;
    void *context;
    struct sfs_error *err;
};

static int plan_assigned(const struct planning *plan, uint64_t shuffle, const uint64_t *attempts,
                         size_t count, enum sfs_health health)
{
    for (size_t i = 0; i < count; i++) {
        const struct sfs_holding *holding =
            bsearch(&(struct sfs_holding){shuffle, attempts[i]}, plan->held, plan->held_count,
                    sizeof *holding, sfs_holding_compare);
        if (holding)
            plan->is_assigned[holding - plan->held] = true;
        bool seems_sound = holding && !holding->damaged;
        if (seems_sound != (health == SFS_SOUND))
            SFS_TRY(plan->act(plan->context, seems_sound ? SFS_VERIFY : SFS_REPORT_DAMAGED, shuffle,
                              attempts[i], plan->err));
    }
    return 0;
}

static bool is_open(const Sfs__Assignment *assignment, uint64_t attempt)
{
    return sfs_is_among(assignment->open_attempts, assignment->n_open_attempts, attempt);
}

int sfs_plan_reconciling(const Sfs__Assignment *assignment, const struct sfs_holding *held,
                         size_t held_count, sfs_action_fn *act, void *context,
                         struct sfs_error *err)
{
    SFS_AUTO_FREE bool *is_assigned = sfs_calloc(held_count, sizeof *is_assigned, err);
    if (!is_assigned)
        return -1;
    struct planning plan = {held, held_count, is_assigned, act, context, err};
    for (size_t i = 0; i < assignment->n_shuffles; i++) {
        const Sfs__Assignment__OfShuffle *each = assignment->shuffles[i];
        SFS_TRY(plan_assigned(&plan, each->shuffle, each->sound, each->n_sound, SFS_SOUND));
        SFS_TRY(plan_assigned(&plan, each->shuffle, each->damaged, each->n_damaged, SFS_DAMAGED));
    }
    for (size_t i = 0; i < held_count; i++)
        if (!is_assigned[i] && !held[i].pending)
            SFS_TRY(act(context, is_open(assignment, held[i].attempt) ? SFS_LOOK_AGAIN : SFS_DELETE,
                        held[i].shuffle, held[i].attempt, err));
    return 0;
}

struct run {
    struct sfs_runtime *runtime;
    const struct sfs_wait *wait;
    struct sfs_copy_report report;
    bool again;
};

static int act(void *context, enum sfs_action action, uint64_t shuffle, uint64_t attempt,
               struct sfs_error *err)
{
    struct run *run = context;
    struct sfs_store *store = run->runtime->store;
    struct sfs_holding holding;
    struct sfs_error damage;
    if (sfs_wait_cancelled(run->wait))
        return SFS_FAIL(err, EINTR, "interrupted");
    switch (action) {
    case SFS_DELETE:
        /* Open files go on reading what a drain has moved, and look for it only once, at the end.
         */
        if (run->runtime->is_moving_copies && run->runtime->duty == SFS__DUTY__DRAINING)
            run->again = true;
        else
            sfs_holding_drop(store, attempt, NULL);
        return 0;
    case SFS_REPORT_DAMAGED:
        /* It may have been written since the holdings were copied. */
        return sfs_holding_find(store, attempt, &holding) && !holding.damaged
                   ? 0
                   : sfs_copy_report_add(&run->report, shuffle, attempt, SFS_DAMAGED, err);
    case SFS_VERIFY:
        if (sfs_store_verify(store, shuffle, attempt, NULL, &damage) == 0)
            return sfs_copy_report_add(&run->report, shuffle, attempt, SFS_SOUND, err);
        run->again |= !sfs_is_damage(&damage) && damage.code != ESTALE;
        return 0;
    default:
        run->again = true;
        return 0;
    }
}

int sfs_reconcile(struct sfs_runtime *runtime, struct sfs_link *link, const struct sfs_wait *wait,
                  struct sfs_error *err)
{
    size_t count;
    SFS_AUTO_FREE struct sfs_holding *held =
        sfs_holdings_copy(runtime->store, SFS_ALL_SHUFFLES, &count, err);
    SFS_ASKING(exchange, LIST_ASSIGNED, list_assigned, SFS_NOTHING);
    if (!held || sfs_link_ask(link, &exchange, wait, err) < 0)
        return -1;
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_ASSIGNMENT, err));
    const Sfs__Assignment *assignment = exchange.reply->assignment;
    for (size_t i = 0; i < assignment->n_shuffles; i++)
        SFS_TRY(sfs_quotas_name_owner(runtime->store->quotas, assignment->shuffles[i]->shuffle,
                                      assignment->shuffles[i]->user, err));
    struct run run = {runtime, wait, {runtime, link, wait}};
    int result = sfs_plan_reconciling(assignment, held, count, act, &run, err)
                     ?: sfs_copy_report_send(&run.report, err);
    sfs_copy_report_free(&run.report);
    return result ?: run.again;
}

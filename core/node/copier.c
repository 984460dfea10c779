#include "node/copier.h"

#include "base/log.h"
#include "store/copy.h"

#include <stdio.h>

enum { COPIES_FOR_COMMITS_AT_ONCE = 8, MOST_ORDERS = 4096 };
/* Its source asks after an order every second, so one that it has not for this long is given up. */
enum { ABANDONED_MS = 10000 };
enum { SLOWEST_SYNC_BYTES_PER_MS = 8 << 10 };

struct order {
    struct sfs_task task;
    struct sfs_copier *copier;
    const Sfs__CopyOrder *given;
    struct sfs_region region;
    _Atomic int64_t asked_ms;
    int64_t came_ms;
    struct sfs_copy_progress progress; /* zero while it waits its turn */
    bool is_done;                      /* under the copier's lock, as is the rest */
    unsigned visitors;
    char *failure; /* in the region */
    UT_hash_handle hh;
};

struct sfs_copier {
    struct sfs_attempts *attempts;
    struct sfs_block_source *peers;
    uint64_t repair_rate;
    struct sfs_pool *for_commits, *for_repair;
    atomic_bool is_running;

    pthread_mutex_t lock;
    pthread_cond_t done;
    struct order *orders;
};

static bool is_abandoned(void *context)
{
    const struct order *order = context;
    return !order->copier->is_running || sfs_now_ms() - order->asked_ms > ABANDONED_MS;
}

/* Sets whether the files must be kept: they count, or a request that is on its way may make them.
 */
static int add_copy(struct order *order, uint64_t attempt, bool *keep, struct sfs_error *err)
{
    struct sfs_attempts *attempts = order->copier->attempts;
    const Sfs__CopyOrder *given = order->given;
    Sfs__AddCopy add = {SFS_IS(add_copy), .map = given->map, .digest = given->digest,
                        .attempt = attempt,
                        .staged_for = given->is_for_commit ? given->source->attempt : 0};
    SFS_ASKING(exchange, ADD_COPY, add_copy, &add);
    exchange.request.shuffle = given->shuffle;
    struct sfs_wait wait = {sfs_now_ms() + attempts->runtime->timeout_ms, is_abandoned, order,
                            true};
    int result = sfs_link_ask(attempts->link, &exchange, &wait, err)
                     ?: sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_COMMITTED, err);
    bool counts = result == 0 && exchange.reply->committed->counts;
    *keep = counts || !exchange.reply || exchange.was_resent;
    attempts->runtime->copies_made += counts;
    /* Or a tracker that has lost this change would have the node delete the copy. */
    struct sfs_error unsaved;
    if (counts && sfs_link_save_identity(attempts->link, false, &unsaved) < 0)
        sfs_log("%s", unsaved.message);
    return exchange.refusal == SFS__REFUSAL_KIND__NO_SHUFFLE ? 0 : result ?: counts;
}

static int make_copy(struct order *order, struct sfs_claim *claim, struct sfs_error *err)
{
    const struct sfs_copier *copier = order->copier;
    const Sfs__CopyOrder *given = order->given;
    struct sfs_runtime *runtime = copier->attempts->runtime;
    if (runtime->duty != SFS__DUTY__SERVING || is_abandoned(order))
        return SFS_FAIL(err, EROFS, "the node is stopping, or being drained");
    struct sfs_side_file side = {.shuffle = given->shuffle,
                                 .attempt = ++copier->attempts->last_id,
                                 .partitions = given->partitions};
    (void)snprintf(side.codec, sizeof side.codec, "%s", given->codec);
    struct sfs_footprint footprint;
    sfs_footprint_init(&footprint, runtime->store->quotas, &runtime->store->disks,
                       (struct sfs_payer){given->shuffle, given->user, given->quota});
    struct sfs_output *output = sfs_output_new(runtime->store, &side, claim, &footprint, err);
    if (!output)
        return -1;
    struct sfs_copy_source source = {copier->peers,
                                     given->source->node,
                                     given->source->attempt,
                                     given->is_for_commit ? 0 : copier->repair_rate,
                                     {0, is_abandoned, order, true},
                                     runtime->timeout_ms};
    struct sfs_digest digest = {{given->digest->lane0, given->digest->lane1}};
    uint64_t releases = copier->attempts->releases;
    bool keep = false;
    int counts = sfs_output_copy(output, &source, &order->progress, err) ?: sfs_output_finish(output, given->map, digest, given->sync, err) ?: add_copy(order, side.attempt, &keep, err);
    sfs_output_close(output, keep);
    /* Reconciling has passed over these files until now. */
    if (keep && (counts <= 0 || copier->attempts->releases != releases))
        sfs_runtime_request_reconciling(runtime);
    return counts < 0 ? -1 : 0;
}

static void carry_out(struct sfs_task *task)
{
    struct order *order = SFS_CONTAINER(task, struct order, task);
    struct sfs_copier *copier = order->copier;
    struct sfs_claim claim = {0};
    struct sfs_error err;
    sfs_claim_open(&claim, copier->attempts->runtime->budget);
    int result = make_copy(order, &claim, &err);
    sfs_claim_close(&claim);
    SFS_LOCKED(&copier->lock);
    if (result < 0)
        order->failure = sfs_region_text(&order->region, err.message) ?: "out of memory";
    order->is_done = true;
    pthread_cond_broadcast(&copier->done);
}

static void free_order(struct order *order)
{
    sfs_region_free(&order->region);
    free(order);
}
SFS_DEFINE_SCOPED(order, free_order)

/* Needs the lock. */
static void forget(struct sfs_copier *copier, struct order *order)
{
    HASH_DEL(copier->orders, order);
    free_order(order);
}

static int check_order(const struct sfs_copier *copier, const Sfs__CopyOrder *order,
                       struct sfs_error *err)
{
    if (!order->source || !order->digest || !order->shuffle ||
        order->partitions - 1 >= SFS_MAX_PARTITIONS ||
        !sfs_is_plugin_name(sfs_slice_of(order->codec)) || sfs_check_map_name(order->map, err) < 0)
        return SFS_FAIL(err, EPROTO, "malformed order for a copy");
    if (order->target != copier->attempts->runtime->self)
        return SFS_FAIL(err, ESTALE, "another node has this address now");
    return copier->is_running ? 0 : SFS_FAIL(err, EIO, "the node is starting or stopping");
}

/* Gives the order of that id, with the caller as a visitor. If it is new, this takes *fresh. */
static struct order *enter(struct sfs_copier *copier, struct order **fresh, struct sfs_error *err)
{
    SFS_LOCKED(&copier->lock);
    struct order *order, *following;
    HASH_ITER (hh, copier->orders, order, following)
        if (order->is_done && order->visitors == 0 && is_abandoned(order))
            forget(copier, order);
    HASH_FIND(hh, copier->orders, &(*fresh)->given->id, sizeof(uint64_t), order);
    if (!order && HASH_COUNT(copier->orders) < MOST_ORDERS) {
        HASH_ADD_KEYPTR(hh, copier->orders, &(*fresh)->given->id, sizeof(uint64_t), *fresh);
        order = SFS_HASH_ADDED(*fresh) ? SFS_TAKE(*fresh) : NULL;
    }
    if (!order) {
        sfs_error_set(err, EIO, "the node has too many copies to make");
        return NULL;
    }
    order->visitors++;
    order->asked_ms = sfs_now_ms();
    return order;
}

static int64_t stall_time(const struct order *order)
{
    return MAX(order->came_ms, order->progress.moved_ms) +
           order->copier->attempts->runtime->timeout_ms +
           (int64_t)(order->progress.stored_bytes / SLOWEST_SYNC_BYTES_PER_MS);
}

/* One that waits its turn has stalled only if those ahead of it have. Needs the lock. */
static bool has_stalled(const struct order *order)
{
    int64_t stall_ms = stall_time(order);
    for (const struct order *other = order->copier->orders; other && !order->progress.moved_ms;
         other = other->hh.next)
        if (other->progress.moved_ms)
            stall_ms = MAX(stall_ms, stall_time(other));
    return !order->is_done && sfs_now_ms() > stall_ms;
}

static void await_outcome(struct sfs_copier *copier, struct order *order, struct sfs_buffer *out)
{
    SFS_LOCKED(&copier->lock);
    for (int64_t until_ms = sfs_now_ms() + SFS_LONGEST_HOLD_MS;
         !order->is_done && sfs_now_ms() < until_ms;)
        sfs_cond_wait_ms(&copier->done, &copier->lock, until_ms - sfs_now_ms());
    Sfs__CopyOutcome outcome = {SFS_IS(copy_outcome), .is_done = order->is_done,
                                .failure = order->failure};
    if (has_stalled(order)) {
        outcome.failure = "it has made no progress for the time-out";
        order->asked_ms = INT64_MIN / 2;
    }
    sfs_message_pack(&outcome.base, out);
    if (--order->visitors == 0 && order->is_done)
        forget(copier, order);
}

int sfs_copier_take_order(struct sfs_copier *copier, struct sfs_slice packed,
                          struct sfs_buffer *outcome, struct sfs_error *err)
{
    SFS_AUTO(free_order_scoped) struct order *fresh = sfs_calloc(1, sizeof *fresh, err);
    if (!fresh)
        return -1;
    *fresh = (struct order){.task.run = carry_out, .copier = copier, .came_ms = sfs_now_ms()};
    fresh->given = sfs_message_unpack(&sfs__copy_order__descriptor, packed, &fresh->region, err);
    struct order *order;
    if (!fresh->given || check_order(copier, fresh->given, err) < 0 ||
        !(order = enter(copier, &fresh, err)))
        return -1;
    if (!fresh)
        sfs_pool_submit(order->given->is_for_commit ? copier->for_commits : copier->for_repair,
                        &order->task);
    await_outcome(copier, order, outcome);
    return sfs_buffer_check(outcome, err);
}

struct sfs_copier *sfs_copier_new(struct sfs_attempts *attempts, struct sfs_block_source *peers,
                                  uint64_t repair_rate, struct sfs_error *err)
{
    struct sfs_copier *copier = sfs_calloc(1, sizeof *copier, err);
    if (!copier)
        return NULL;
    *copier = (struct sfs_copier){attempts, peers, repair_rate, .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .done = PTHREAD_COND_INITIALIZER};
    if ((copier->for_commits = sfs_pool_new(COPIES_FOR_COMMITS_AT_ONCE, err)) &&
        (copier->for_repair = sfs_pool_new(1, err)))
        return copier;
    sfs_copier_free(copier);
    return NULL;
}

void sfs_copier_start(struct sfs_copier *copier)
{
    copier->is_running = true;
}

void sfs_copier_stop(struct sfs_copier *copier)
{
    if (copier)
        copier->is_running = false;
}

void sfs_copier_free(struct sfs_copier *copier)
{
    if (!copier)
        return;
    sfs_pool_free(copier->for_commits);
    sfs_pool_free(copier->for_repair);
    while (copier->orders)
        forget(copier, copier->orders);
    free(copier);
}

/* The node's two background threads. Heartbeats have one to themselves, so that a slow disk never
 * makes the node look silent. */
#include "node/internal.h"

#include "base/log.h"

enum { TIDY_MS = 1000 };

static bool is_stopping(void *node)
{
    return ((struct sfs_node *)node)->stopping;
}

static struct sfs_wait background_wait(struct sfs_node *node)
{
    return (struct sfs_wait){.deadline_ms = sfs_now_ms() + node->reading.timeout_ms,
                             .cancelled = is_stopping,
                             .context = node};
}

static int beat(struct sfs_node *node, const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer in_use = {0};
    {
        SFS_LOCKED(&node->lock);
        for (struct sfs_job *job = node->jobs; job; job = job->hh.next)
            if (atomic_exchange(&job->used, false) || job->users > 0)
                sfs_put_number(&in_use, job->id);
    }
    SFS_TRY(sfs_buffer_check(&in_use, err));
    struct sfs_question question = {.command = {.operation = SFS_OP_HEARTBEAT,
                                                .text = sfs_slice_of(node->address),
                                                .data = sfs_buffer_slice(&in_use)}};
    return sfs_ask(node, &question, wait, err);
}

static void *send_heartbeats(void *context)
{
    struct sfs_node *node = context;
    while (!node->stopping) {
        struct sfs_wait wait = background_wait(node);
        wait.deadline_ms = sfs_now_ms() + MAX(node->reading.timeout_ms / 3, 100);
        struct sfs_error err;
        bool answered = beat(node, &wait, &err) == 0;
        if (node->local_tracker)
            sfs_local_tracker_tick(node->local_tracker);
        SFS_LOCKED(&node->lock);
        if (answered != node->tracker_answers && !node->stopping)
            sfs_log("%s", answered ? "the tracker answers again" : err.message);
        node->tracker_answers = answered;
        if (node->wants_reconciling)
            pthread_cond_broadcast(&node->wake);
        for (int64_t until = sfs_now_ms() + node->heartbeat_ms;
             !node->stopping && sfs_now_ms() < until;)
            sfs_cond_wait_ms(&node->wake, &node->lock, until - sfs_now_ms());
    }
    return NULL;
}

/* Keeps what the node has seen of the tracker's history, by which it knows one that has lost it. */
static int save_identity(struct sfs_node *node, struct sfs_error *err)
{
    struct sfs_identity *saved = &node->store->identity, identity = *saved;
    {
        SFS_LOCKED(&node->lock);
        identity.cluster = node->cluster;
        if (!node->local_tracker)
            identity.seen = node->seen;
    }
    if (memcmp(&identity, saved, sizeof identity) == 0)
        return 0;
    SFS_TRY(sfs_identity_save(node->store->root_fd, &identity, err));
    saved->cluster = identity.cluster;
    saved->seen = identity.seen;
    return 0;
}

void sfs_job_request_reconciling(struct sfs_job *job)
{
    pthread_mutex_lock(&job->lock);
    job->reconciled_version = 0;
    pthread_mutex_unlock(&job->lock);
    SFS_LOCKED(&job->node->lock);
    job->node->wants_reconciling = true;
    pthread_cond_broadcast(&job->node->wake);
}

static void reconcile_if_due(struct sfs_node *node, int64_t *due_ms)
{
    pthread_mutex_lock(&node->lock);
    bool due = node->tracker_answers && (node->wants_reconciling || sfs_now_ms() >= *due_ms);
    node->wants_reconciling &= !due;
    pthread_mutex_unlock(&node->lock);
    if (!due)
        return;
    struct sfs_wait wait = background_wait(node);
    struct sfs_error ignored; /* the heartbeats report a tracker that is away */
    bool done = sfs_node_reconcile(node, false, &wait, &ignored) == 0;
    /* Even unasked, now and then: a delayed request can reopen an attempt that has ended. */
    *due_ms = sfs_now_ms() + (done ? node->reading.timeout_ms : 0);
}

static void *tidy(void *context)
{
    struct sfs_node *node = context;
    int64_t reconcile_ms = sfs_now_ms() + node->reading.timeout_ms,
            tidy_ms = sfs_now_ms() + TIDY_MS;
    while (!node->stopping) {
        reconcile_if_due(node, &reconcile_ms);
        if (sfs_now_ms() >= tidy_ms) {
            struct sfs_error err;
            if (node->local_tracker)
                sfs_local_tracker_tidy(node->local_tracker);
            if (save_identity(node, &err) < 0)
                sfs_log("%s", err.message);
            sfs_budget_tidy(node->reading.budget);
            tidy_ms = sfs_now_ms() + TIDY_MS;
        }
        SFS_LOCKED(&node->lock);
        if (!node->stopping)
            sfs_cond_wait_ms(&node->wake, &node->lock, tidy_ms - sfs_now_ms());
    }
    return NULL;
}

int sfs_upkeep_start(struct sfs_node *node, struct sfs_error *err)
{
    struct sfs_wait wait = sfs_node_wait(node);
    SFS_TRY(beat(node, &wait, err));
    SFS_TRY(save_identity(node, err));
    node->tracker_answers = true;
    SFS_TRY(sfs_thread_start(&node->threads[0], send_heartbeats, node, err));
    node->thread_count++;
    SFS_TRY(sfs_node_reconcile(node, true, &wait, err));
    SFS_TRY(sfs_thread_start(&node->threads[1], tidy, node, err));
    node->thread_count++;
    return 0;
}

void sfs_upkeep_stop(struct sfs_node *node)
{
    pthread_mutex_lock(&node->lock);
    node->stopping = true;
    pthread_cond_broadcast(&node->wake);
    pthread_mutex_unlock(&node->lock);
    for (size_t i = 0; i < node->thread_count; i++)
        pthread_join(node->threads[i], NULL);
    struct sfs_error err;
    if (node->thread_count > 0 && save_identity(node, &err) < 0)
        sfs_log("%s", err.message);
}

/* A close returns before the kernel says whether it was the last. So each close is announced to
 * the tracker first, and whoever looks next waits until the writing node has found out. */
#include "node/internal.h"

/* A node that is alive always finds out; this only bounds a commit that never ends. */
enum { PATIENCE = 20 /* time-outs */, LONGEST_POLL_MS = 250 };

struct closing {
    char name[SFS_NAME_SIZE];
    uint64_t attempt, number;
};

struct closings {
    struct closing *each;
    size_t count, capacity;
};

static void free_closings(struct closings *closings)
{
    free(closings->each);
}

static bool matters(struct sfs_job *job, const struct sfs_open_attempt *open,
                    enum sfs_settling which)
{
    if (open->closing % 2 == 0)
        return false;
    if (which == SFS_SETTLE_ALL || open->node != job->node->reading.self)
        return true;
    const struct sfs_attempt *attempt = sfs_job_attempt_by_id(job, open->attempt);
    return which == SFS_SETTLE_UNLESS_EMPTY && attempt && attempt->size > 0;
}

static int collect(struct sfs_job *job, const char *name, enum sfs_settling which,
                   struct closings *closings, struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    if (job->state.open_attempts == 0)
        return 0;
    const struct sfs_map_state *map =
        name ? sfs_shuffle_find_map(&job->state, name) : job->state.maps;
    for (; map; map = name ? NULL : map->hh.next)
        for (size_t i = 0; i < map->open_count; i++) {
            /* Nothing changes for a name that has committed, unless it is being redone. */
            if (!matters(job, &map->open[i], which) ||
                (map->attempt && !sfs_job_describe_map(job, map).lost))
                continue;
            SFS_TRY(SFS_GROW(closings->each, closings->capacity, closings->count, err));
            struct closing *closing = &closings->each[closings->count++];
            sfs_name_copy(closing->name, map->name);
            closing->attempt = map->open[i].attempt;
            closing->number = map->open[i].closing;
        }
    return 0;
}

/* Waits a little for news, and returns whether any closing is still undecided. */
static bool any_undecided(struct sfs_job *job, struct closings *closings, int64_t pause_ms)
{
    SFS_LOCKED(&job->lock);
    for (int64_t until = sfs_now_ms() + pause_ms; closings->count > 0;) {
        const struct closing *closing = &closings->each[closings->count - 1];
        const struct sfs_open_attempt *open =
            sfs_map_find_open(sfs_shuffle_find_map(&job->state, closing->name), closing->attempt);
        if (!open || open->closing != closing->number)
            closings->count--;
        else if (sfs_now_ms() < until)
            sfs_cond_wait_ms(&job->changed, &job->lock, until - sfs_now_ms());
        else
            return true;
    }
    return false;
}

int sfs_job_settle(struct sfs_job *job, const char *name, enum sfs_settling which,
                   const struct sfs_wait *caller, struct sfs_error *err)
{
    SFS_AUTO(free_closings) struct closings closings = {0};
    SFS_TRY(sfs_job_refresh(job, caller, err));
    SFS_TRY(collect(job, name, which, &closings, err));
    int64_t timeout_ms = job->node->reading.timeout_ms;
    struct sfs_wait overall = sfs_wait_renewed(caller, MAX(PATIENCE * timeout_ms, 600000));
    for (int64_t pause_ms = 1; any_undecided(job, &closings, pause_ms);) {
        SFS_TRY(sfs_wait_check(&overall, "a closed map to commit", err));
        struct sfs_wait wait = sfs_wait_renewed(caller, timeout_ms);
        SFS_TRY(sfs_job_refresh(job, &wait, err));
        pause_ms = MIN(pause_ms + pause_ms / 4 + 1, SFS_WAIT_SLICE_MS);
    }
    return 0;
}

static bool is_past(void *deadline)
{
    const struct sfs_wait *wait = deadline;
    return sfs_now_ms() >= wait->deadline_ms || sfs_wait_cancelled(wait);
}

/* Otherwise waits a little for news. */
static int is_ready(struct sfs_job *job, int64_t pause_ms, struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    if (sfs_shuffle_is_complete(&job->state)) {
        SFS_AUTO_ROSTER struct sfs_roster *roster = sfs_job_roster_locked(job, err);
        if (!roster || roster->lost_count == 0)
            return roster ? 1 : -1;
    }
    sfs_cond_wait_ms(&job->changed, &job->lock, pause_ms);
    return 0;
}

int sfs_job_await(struct sfs_job *job, int64_t deadline_ms, const struct sfs_wait *caller,
                  struct sfs_error *err)
{
    /* Even with no time to wait, one look is allowed to finish. */
    struct sfs_wait limit = *caller;
    limit.deadline_ms = MAX(deadline_ms, sfs_now_ms() + SFS_BRIEF_WAIT_MS);
    for (int64_t pause_ms = 1;; pause_ms = MIN(pause_ms + pause_ms / 8 + 1, LONGEST_POLL_MS)) {
        struct sfs_wait wait = {sfs_now_ms() + job->node->reading.timeout_ms, is_past, &limit,
                                true};
        sfs_job_touch(job);
        int ready = sfs_job_settle(job, NULL, SFS_SETTLE_ALL, &wait, err)
                        ?: is_ready(job, MIN(pause_ms, deadline_ms - sfs_now_ms()), err);
        if (ready > 0)
            return 0;
        if (ready < 0 && err->code != EINTR)
            return -1;
        if (sfs_wait_cancelled(caller))
            return SFS_FAIL(err, EINTR, "interrupted");
        if (sfs_now_ms() >= deadline_ms)
            return SFS_FAIL(err, ETIMEDOUT, "timed out");
    }
}

static bool has_direct_attempts(struct sfs_job *job)
{
    SFS_LOCKED(&job->lock);
    const struct sfs_attempt *attempt;
    DL_FOREACH (job->attempts, attempt)
        if (!attempt->is_draft)
            return true;
    return false;
}

int sfs_node_settle(struct sfs_node *node, const struct sfs_wait *wait, struct sfs_error *err)
{
    size_t count;
    SFS_AUTO_FREE struct sfs_job **jobs = sfs_jobs_copy(node, &count, err);
    if (!jobs)
        return -1;
    int result = 0;
    for (size_t i = 0; i < count; i++) {
        if (result == 0 && !jobs[i]->gone && has_direct_attempts(jobs[i]))
            result = sfs_job_settle(jobs[i], NULL, SFS_SETTLE_ALL, wait, err);
        sfs_job_release(jobs[i]);
    }
    return result;
}

/* The tracker decides what counts, and each node brings its store into line: it deletes what does
 * not, reports what it should have and has not, and ends attempts that nobody is writing. */
#include "node/internal.h"

#include "store/holdings.h"

/* The store's outputs for one shuffle, in order of attempt. */
struct held {
    struct sfs_holding *each;
    size_t count;
};

struct commands {
    struct sfs_command *each;
    size_t count, capacity;
};

static int by_attempt(const void *attempt, const void *holding)
{
    uint64_t left = *(const uint64_t *)attempt,
             right = ((const struct sfs_holding *)holding)->attempt;
    return (left > right) - (left < right);
}

static int add_command(struct commands *commands, uint64_t operation, const char *name,
                       uint64_t attempt, struct sfs_error *err)
{
    SFS_TRY(SFS_GROW(commands->each, commands->capacity, commands->count, err));
    struct sfs_command *command = &commands->each[commands->count++];
    *command = (struct sfs_command){
        .operation = operation,
        .token = attempt,
        .text = sfs_slice_of("its node restarted, or lost the tracker, before it committed")};
    sfs_name_copy(command->name, name);
    return 0;
}

/* Outputs that must stay are marked `pending`. */
static int compare(struct sfs_job *job, struct held held, struct commands *commands,
                   struct sfs_error *err)
{
    struct sfs_node *node = job->node;
    SFS_LOCKED(&job->lock);
    if (job->gone || job->state.version == 0)
        return SFS_FAIL(err, EAGAIN, "the shuffle changed meanwhile");
    job->reconciled_version = job->state.version;
    for (const struct sfs_map_state *map = job->state.maps; map; map = map->hh.next) {
        for (size_t i = 0; i < map->open_count; i++) {
            const struct sfs_open_attempt *open = &map->open[i];
            struct sfs_holding *holding =
                bsearch(&open->attempt, held.each, held.count, sizeof *holding, by_attempt);
            if (open->node != node->reading.self || sfs_job_attempt_by_id(job, open->attempt))
                continue;
            /* Until the attempt has been ended, a commit that was delayed could still count. */
            if (holding)
                holding->pending = true;
            SFS_TRY(add_command(commands, SFS_OP_END, map->name, open->attempt, err));
        }
        if (!sfs_map_is_located_at(map, node->reading.self))
            continue;
        struct sfs_holding now;
        struct sfs_holding *holding =
            bsearch(&map->attempt, held.each, held.count, sizeof *holding, by_attempt);
        if (holding)
            holding->pending = true;
        if (!map->damaged && (!sfs_holding_find(node->store, map->attempt, &now) || now.damaged))
            SFS_TRY(add_command(commands, SFS_OP_DAMAGED, map->name, map->attempt, err));
    }
    return 0;
}

static void drop_settled(struct sfs_node *node, struct held held)
{
    for (size_t i = 0; i < held.count; i++)
        if (!held.each[i].pending)
            sfs_holding_drop(node->store, held.each[i].attempt, NULL);
}

/* Returns 1 if it told the tracker something, and so should run again. `held` must be older than
 * the refresh here, or an output that has just committed would look unwanted. */
static int reconcile_job(struct sfs_job *job, struct held held, const struct sfs_wait *wait,
                         struct sfs_error *err)
{
    struct commands commands = {0};
    int result = sfs_job_refresh(job, wait, err);
    if (result == 0 && (result = compare(job, held, &commands, err)) == 0)
        drop_settled(job->node, held);
    for (size_t i = 0; result == 0 && i < commands.count; i++)
        result = sfs_job_command(job, commands.each[i], wait, err);
    free(commands.each);
    if (result == 0 && commands.count == 0)
        return 0;
    SFS_LOCKED(&job->lock);
    job->reconciled_version = 0;
    return result == 0 || job->gone ? 1 : -1;
}

static struct held held_of(struct held all, uint64_t shuffle)
{
    size_t first = 0;
    for (size_t high = all.count; first < high;) {
        size_t middle = first + (high - first) / 2;
        if (all.each[middle].shuffle < shuffle)
            first = middle + 1;
        else
            high = middle;
    }
    struct held held = {all.each + first, 0};
    while (first + held.count < all.count && held.each[held.count].shuffle == shuffle)
        held.count++;
    return held;
}

void sfs_node_drop_shuffle(struct sfs_node *node, uint64_t shuffle)
{
    struct held all = {0};
    struct sfs_error ignored; /* the next reconciling does it then */
    if ((all.each = sfs_holdings_copy(node->store, shuffle, &all.count, &ignored)))
        drop_settled(node, held_of(all, shuffle));
    free(all.each);
}

static bool is_reconciled(struct sfs_job *job, uint64_t version)
{
    SFS_LOCKED(&job->lock);
    return job->reconciled_version == version;
}

/* `jobs` were known before the list was asked for, and each that is on it is crossed out. */
static int reconcile_listed(struct sfs_node *node, struct sfs_slice list, struct held all,
                            struct sfs_job **jobs, size_t job_count, bool everything,
                            const struct sfs_wait *wait, struct sfs_error *err)
{
    int again = 0;
    for (struct sfs_cursor in = {list}; in.rest.length > 0;) {
        struct sfs_listed listed;
        SFS_TRY(sfs_listed_decode(&in, &listed, err));
        for (size_t i = 0; i < job_count; i++)
            if (jobs[i] && jobs[i]->id == listed.id)
                sfs_job_release(SFS_TAKE(jobs[i]));
        struct held held = held_of(all, listed.id);
        bool needed = everything || held.count > 0;
        SFS_AUTO_JOB struct sfs_job *job = sfs_job_by_id(node, listed.id, needed, err);
        if (!job && needed)
            return -1;
        if (job && !is_reconciled(job, listed.version)) {
            struct sfs_wait renewed = sfs_node_wait_again(node, wait);
            int outcome = reconcile_job(job, held, &renewed, err);
            SFS_TRY(outcome);
            again |= outcome;
        }
        for (size_t i = 0; i < held.count; i++)
            held.each[i].pending = true;
    }
    return again;
}

static int reconcile_once(struct sfs_node *node, bool everything, const struct sfs_wait *wait,
                          struct sfs_error *err)
{
    struct held all = {0};
    size_t job_count = 0;
    SFS_AUTO_FREE struct sfs_holding *holdings = all.each =
        sfs_holdings_copy(node->store, SFS_ALL_SHUFFLES, &all.count, err);
    SFS_AUTO_FREE struct sfs_job **jobs = holdings ? sfs_jobs_copy(node, &job_count, err) : NULL;
    SFS_AUTO_BUFFER struct sfs_buffer list = {0};
    struct sfs_question question = {.command.operation = SFS_OP_LIST, .list = &list};
    int result = jobs ? sfs_ask(node, &question, wait, err) : -1;
    if (result == 0)
        result = reconcile_listed(node, sfs_buffer_slice(&list), all, jobs, job_count, everything,
                                  wait, err);
    for (size_t i = 0; jobs && i < job_count; i++) {
        if (jobs[i] && result >= 0)
            sfs_job_retire(jobs[i]);
        sfs_job_release_scoped(&jobs[i]);
    }
    if (result >= 0)
        drop_settled(node, all);
    return result;
}

int sfs_node_reconcile(struct sfs_node *node, bool everything, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    int again = reconcile_once(node, everything, wait, err);
    if (again > 0)
        again = reconcile_once(node, false, wait, err);
    return again;
}

/* The node's table of jobs, and what each knows without asking. */
#include "node/internal.h"

static struct sfs_job *job_of(struct sfs_origin *origin)
{
    return SFS_CONTAINER(origin, struct sfs_job, origin);
}

static void refresh_briefly(struct sfs_origin *origin, const struct sfs_wait *caller)
{
    struct sfs_wait wait = sfs_brief_wait(caller);
    struct sfs_error ignored; /* readers go on with the places that they know */
    (void)sfs_job_refresh(job_of(origin), &wait, &ignored);
}

static int locate(struct sfs_origin *origin, struct sfs_piece *piece, struct sfs_error *err)
{
    struct sfs_job *job = job_of(origin);
    const char *name = piece->map->name;
    struct sfs_name_state now = sfs_job_name_state(job, name);
    if (job->gone || !now.committed || now.map.content != piece->map->content)
        return SFS_FAIL(err, ESTALE, "map '%s' has been removed", name);
    if (now.map.lost) {
        char address[SFS_ADDRESS_SIZE];
        bool is_local = now.map.node == origin->context->self;
        bool alive = sfs_node_find_peer(job->node, now.map.node, address) || is_local;
        return SFS_FAIL(err, EIO, "map '%s' is lost: %s %s%s; write it again", name,
                        alive ? "its files are damaged on" : "nothing is heard from",
                        is_local ? "this node" : "peer ", is_local ? "" : address);
    }
    piece->attempt = now.map.attempt;
    piece->node = now.map.node;
    return 0;
}

struct sfs_job *sfs_job_by_id(struct sfs_node *node, uint64_t id, bool make, struct sfs_error *err)
{
    SFS_LOCKED(&node->lock);
    struct sfs_job *job;
    HASH_FIND(hh, node->jobs, &id, sizeof id, job);
    if (job)
        return sfs_job_retain(job);
    if (!make || !(job = sfs_calloc(1, sizeof *job, err)))
        return NULL;
    job->origin = (struct sfs_origin){&node->reading, id, refresh_briefly, locate};
    job->node = node;
    job->id = id;
    job->references = 2; /* the table's and the caller's */
    pthread_mutex_init(&job->lock, NULL);
    pthread_cond_init(&job->changed, NULL);
    HASH_ADD(hh, node->jobs, id, sizeof id, job);
    if (SFS_HASH_ADDED(job))
        return job;
    free(job);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

struct sfs_job *sfs_job_by_name(struct sfs_node *node, const char *name)
{
    SFS_LOCKED(&node->lock);
    for (struct sfs_job *job = node->jobs; job; job = job->hh.next)
        if (!job->gone && strcmp(job->name, name) == 0)
            return sfs_job_retain(job);
    return NULL;
}

struct sfs_job **sfs_jobs_copy(struct sfs_node *node, size_t *count, struct sfs_error *err)
{
    SFS_LOCKED(&node->lock);
    struct sfs_job **jobs = sfs_calloc(HASH_COUNT(node->jobs), sizeof(void *), err);
    *count = 0;
    for (struct sfs_job *job = node->jobs; jobs && job; job = job->hh.next)
        jobs[(*count)++] = sfs_job_retain(job);
    return jobs;
}

struct sfs_job *sfs_job_retain(struct sfs_job *job)
{
    job->references++;
    return job;
}

static void forget_derived(struct sfs_job *job)
{
    sfs_recipe_release(SFS_TAKE(job->recipe));
    sfs_roster_release(SFS_TAKE(job->roster));
    sfs_totals_release(SFS_TAKE(job->totals));
    job->totals_version = job->reconciled_version = 0;
}

void sfs_job_release(struct sfs_job *job)
{
    if (--job->references > 0)
        return;
    forget_derived(job);
    sfs_shuffle_clear(&job->state);
    free(job->combined_sizes);
    free(job);
}

void sfs_job_retire(struct sfs_job *job)
{
    struct sfs_node *node = job->node;
    job->gone = true;
    sfs_job_abort_attempts(job, NULL, UINT64_MAX);
    sfs_cache_drop_all(node->reading.memory, job->id, 0);
    sfs_cache_drop_all(node->reading.disk, job->id, 0);
    {
        /* The kernel may hold on to its inodes, and so to the job, for long. */
        SFS_LOCKED(&job->lock);
        forget_derived(job);
        sfs_shuffle_forget_maps(&job->state);
    }
    pthread_mutex_lock(&node->lock);
    struct sfs_job *listed;
    HASH_FIND(hh, node->jobs, &job->id, sizeof job->id, listed);
    if (listed == job)
        HASH_DEL(node->jobs, job);
    pthread_mutex_unlock(&node->lock);
    if (listed == job)
        sfs_job_release(job);
}

void sfs_totals_release(struct sfs_totals *totals)
{
    if (!totals || --totals->references > 0)
        return;
    sfs_sizes_free(&totals->sizes);
    free(totals);
}

static int absorb_totals(struct sfs_job *job, const struct sfs_reply *reply, struct sfs_error *err)
{
    SFS_AUTO_TOTALS struct sfs_totals *totals = sfs_calloc(1, sizeof *totals, err);
    if (!totals)
        return -1;
    *totals = (struct sfs_totals){.references = 1, .stamp = reply->totals_stamp, .exact = true};
    SFS_TRY(sfs_sizes_decode(reply->totals, job->state.partitions, &totals->sizes, err));
    sfs_totals_release(job->totals);
    job->totals = SFS_TAKE(totals);
    job->totals_version = reply->totals_version;
    return 0;
}

static int absorb_locked(struct sfs_job *job, const struct sfs_reply *reply,
                         const struct sfs_known *known, struct sfs_error *err)
{
    if (reply->now.run < job->run)
        return 0;
    bool afresh = reply->now.run > job->run;
    if (afresh)
        forget_derived(job);
    job->run = reply->now.run;
    pthread_cond_broadcast(&job->changed);
    SFS_TRY(sfs_shuffle_merge(&job->state, reply->changes, afresh, err));
    if (job->state.version == 0 || job->state.id != job->id)
        return SFS_FAIL(err, EIO, "the tracker's answer lacks the state of the shuffle");
    bool totals_came = known->shuffle != job->id || known->run != job->run ||
                       known->totals_version != reply->totals_version;
    if (totals_came && reply->totals_version > job->totals_version)
        SFS_TRY(absorb_totals(job, reply, err));
    SFS_LOCKED(&job->node->lock);
    if (!job->name[0])
        sfs_name_copy(job->name, job->state.name);
    return 0;
}

int sfs_job_absorb(struct sfs_job *job, const struct sfs_reply *reply,
                   const struct sfs_known *known, struct sfs_error *err)
{
    pthread_mutex_lock(&job->lock);
    uint64_t generation = job->state.generation;
    int result = absorb_locked(job, reply, known, err);
    bool reopened = generation != job->state.generation;
    pthread_mutex_unlock(&job->lock);
    if (reopened)
        sfs_cache_drop_all(job->node->reading.disk, job->id, 0);
    return result;
}

uint64_t sfs_job_id(const struct sfs_job *job)
{
    return job->id;
}

struct sfs_job_summary sfs_job_summary(struct sfs_job *job)
{
    SFS_LOCKED(&job->lock);
    const struct sfs_shuffle_state *state = &job->state;
    return (struct sfs_job_summary){.created_ns = state->created_ns,
                                    .partitions = state->partitions,
                                    .format = state->format,
                                    .list_empty = state->list_empty,
                                    .stamp = state->stamp,
                                    .generation = state->generation,
                                    .committed = state->committed,
                                    .owner = {(uid_t)state->owner, (gid_t)(state->owner >> 32)},
                                    .started = state->started,
                                    .sealed = state->sealed,
                                    .complete = sfs_shuffle_is_complete(state)};
}

struct sfs_map_info sfs_job_describe_map(struct sfs_job *job, const struct sfs_map_state *map)
{
    SFS_LOCKED(&job->node->lock);
    return sfs_map_describe(map, &job->node->members, job->node->reading.self);
}

struct sfs_name_state sfs_job_name_state(struct sfs_job *job, const char *name)
{
    SFS_LOCKED(&job->lock);
    const struct sfs_map_state *map = sfs_shuffle_find_map(&job->state, name);
    struct sfs_name_state state = {0};
    if (map)
        state = (struct sfs_name_state){
            map->attempt != 0, map->failure != NULL, map->open_count > 0, {0}};
    if (state.committed)
        state.map = sfs_job_describe_map(job, map);
    state.map.name = name;
    return state;
}

struct sfs_roster *sfs_job_roster_locked(struct sfs_job *job, struct sfs_error *err)
{
    struct sfs_node *node = job->node;
    if (job->gone) {
        sfs_error_set(err, ENOENT, "the shuffle has been removed");
        return NULL;
    }
    pthread_mutex_lock(&node->lock);
    uint64_t members_version = node->members.version;
    pthread_mutex_unlock(&node->lock);
    if (job->roster && job->roster_version == job->state.version &&
        job->roster_members_version == members_version)
        return sfs_roster_retain(job->roster);

    SFS_AUTO_FREE struct sfs_map_info *maps =
        sfs_calloc(HASH_COUNT(job->state.maps), sizeof *maps, err);
    if (!maps)
        return NULL;
    size_t count = 0;
    for (const struct sfs_map_state *map = job->state.maps; map; map = map->hh.next)
        if (map->attempt)
            maps[count++] = sfs_job_describe_map(job, map);
    sfs_roster_release(job->roster);
    job->roster = sfs_roster_new(maps, count, err);
    job->roster_version = job->state.version;
    job->roster_members_version = members_version;
    return job->roster ? sfs_roster_retain(job->roster) : NULL;
}

struct sfs_roster *sfs_job_roster(struct sfs_job *job, struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    return sfs_job_roster_locked(job, err);
}

struct sfs_recipe *sfs_job_recipe_locked(struct sfs_job *job, struct sfs_error *err)
{
    if (!job->recipe || job->recipe_version != job->state.settings_version) {
        sfs_recipe_release(job->recipe);
        job->recipe = sfs_recipe_new(sfs_buffer_slice(&job->state.settings), err);
        job->recipe_version = job->state.settings_version;
    }
    return job->recipe ? sfs_recipe_retain(job->recipe) : NULL;
}

void sfs_job_touch(struct sfs_job *job)
{
    job->used = true;
}

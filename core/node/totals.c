/* The tracker sums block sizes as maps commit, but cannot subtract a removed map's. The next node
 * that needs the sums then adds them up from the owners, and hands them back. */
#include "node/internal.h"

#include "read/plan.h"

static struct sfs_totals *current_totals(struct sfs_job *job)
{
    SFS_LOCKED(&job->lock);
    if (!job->totals || job->totals->stamp != job->state.stamp)
        return NULL;
    job->totals->references++;
    return job->totals;
}

/* Returns whether every map answered. A node that fails once is not asked again. */
static bool sum_maps(struct sfs_job *job, const struct sfs_roster *roster, uint64_t partitions,
                     struct sfs_block_size *sums, const struct sfs_wait *caller)
{
    bool exact = true;
    uint64_t failed_node = 0;
    for (const struct sfs_map_info *map = roster->maps; map < roster->maps + roster->count; map++) {
        if (map->bytes == 0)
            continue;
        struct sfs_wait wait = caller->patient && exact && !map->lost
                                   ? sfs_node_wait_again(job->node, caller)
                                   : sfs_brief_wait(caller);
        struct sfs_error err;
        struct sfs_map_sizes *entry =
            map->node == failed_node ? NULL : sfs_map_sizes_get(&job->origin, map, &wait, &err);
        const struct sfs_sizes *sizes = entry ? &entry->sizes : NULL;
        if (sizes && sizes->count > 0 && sizes->blocks[sizes->count - 1].partition < partitions)
            sfs_sizes_sum_into(sizes, sums);
        else
            exact = false;
        if (entry)
            sfs_cache_release(&entry->cached);
        else if (!map->lost)
            failed_node = map->node;
    }
    return exact;
}

static struct sfs_totals *recount(struct sfs_job *job, const struct sfs_wait *caller,
                                  struct sfs_error *err)
{
    pthread_mutex_lock(&job->lock);
    SFS_AUTO_ROSTER struct sfs_roster *roster = sfs_job_roster_locked(job, err);
    uint64_t stamp = job->state.stamp, partitions = job->state.partitions;
    pthread_mutex_unlock(&job->lock);
    SFS_AUTO_FREE struct sfs_block_size *sums =
        roster ? sfs_calloc(partitions, sizeof *sums, err) : NULL;
    SFS_AUTO_TOTALS struct sfs_totals *totals = sums ? sfs_calloc(1, sizeof *totals, err) : NULL;
    if (!totals)
        return NULL;
    *totals = (struct sfs_totals){1, stamp, sum_maps(job, roster, partitions, sums, caller), {0}};
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    sfs_sums_encode(sums, partitions, &encoded);
    if (sfs_buffer_check(&encoded, err) < 0 ||
        sfs_sizes_decode(sfs_buffer_slice(&encoded), partitions, &totals->sizes, err) < 0)
        return NULL;
    if (totals->exact) {
        struct sfs_wait wait = sfs_brief_wait(caller);
        struct sfs_command command = {
            .operation = SFS_OP_RECOUNT, .number = stamp, .data = sfs_buffer_slice(&encoded)};
        struct sfs_error ignored; /* the next node counts again */
        (void)sfs_job_command(job, command, &wait, &ignored);
    }
    return SFS_TAKE(totals);
}

struct sfs_totals *sfs_job_totals(struct sfs_job *job, const struct sfs_wait *wait,
                                  struct sfs_error *err)
{
    struct sfs_totals *totals = current_totals(job);
    if (totals)
        return totals;
    pthread_mutex_lock(&job->lock);
    uint64_t had = job->totals_version;
    pthread_mutex_unlock(&job->lock);
    struct sfs_question question = {.command = {.operation = SFS_OP_LOOK, .shuffle = job->id},
                                    .job = job,
                                    .wants_totals = true};
    if (sfs_ask(job->node, &question, wait, err) < 0)
        return NULL;
    {
        /* Totals that came just now will do, even if another commit has followed them. */
        SFS_LOCKED(&job->lock);
        if (job->totals && (job->totals_version != had || job->totals->stamp == job->state.stamp)) {
            job->totals->references++;
            return job->totals;
        }
    }
    return recount(job, wait, err);
}

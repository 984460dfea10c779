#include "node/file.h"

#include "node/internal.h"
#include "read/computed.h"
#include "record/header.h"

struct sfs_file {
    struct sfs_job *job;
    struct sfs_recipe *recipe;
    struct sfs_reader *blocks;
    uint64_t file_id;
    bool computes;
    struct sfs_buffer input_header, output_header;
    atomic_bool has_computed;
    pthread_mutex_t lock;
    struct sfs_computed *computed; /* held, so that it is not evicted between reads */
};

/* What a content is made of at one moment. */
struct snapshot {
    struct sfs_recipe *recipe;
    struct sfs_roster *roster;
    struct sfs_buffer input_header, output_header;
};

static void free_snapshot(struct snapshot *snapshot)
{
    sfs_recipe_release(snapshot->recipe);
    sfs_roster_release(snapshot->roster);
    sfs_buffer_free(&snapshot->input_header);
    sfs_buffer_free(&snapshot->output_header);
}

static uint64_t id_of(const struct sfs_content *content)
{
    uint64_t range = (uint64_t)content->first << 32 | (content->map ? content->end : 0);
    return sfs_mix(sfs_mix(content->version) + range);
}

static int snapshot_map(struct sfs_job *job, const struct sfs_content *content,
                        struct snapshot *snapshot, struct sfs_error *err)
{
    const struct sfs_map_state *map = sfs_shuffle_find_map(&job->state, content->map);
    if (!map || !map->attempt || map->content != content->version)
        return SFS_FAIL(err, ESTALE, "map '%s' has been removed", content->map);
    struct sfs_map_info info = sfs_job_describe_map(job, map);
    return (snapshot->roster = sfs_roster_new(&info, 1, err)) ? 0 : -1;
}

static int take_snapshot(struct sfs_job *job, const struct sfs_content *content,
                         struct snapshot *snapshot, struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    if (job->gone)
        return SFS_FAIL(err, ESTALE, "the shuffle has been removed");
    if (!content->map && job->state.stamp != content->version)
        return SFS_FAIL(err, ESTALE, "the shuffle's maps have changed");
    if (!content->map && !sfs_shuffle_is_complete(&job->state))
        return SFS_FAIL(err, ENODATA, "the shuffle is not complete");
    if (!(snapshot->recipe = sfs_job_recipe_locked(job, err)))
        return -1;
    if (content->map)
        return snapshot_map(job, content, snapshot, err);
    sfs_buffer_add(&snapshot->input_header, sfs_buffer_slice(&job->state.header));
    SFS_TRY(sfs_buffer_check(&snapshot->input_header, err));
    SFS_TRY(sfs_header_for_output(snapshot->recipe, sfs_buffer_slice(&snapshot->input_header),
                                  &snapshot->output_header, err));
    return (snapshot->roster = sfs_job_roster_locked(job, err)) ? 0 : -1;
}

/* The sizes of a partition's blocks come from their owners and its total from the tracker. The
 * kernel has been told the total, so a difference would truncate or pad the file. */
static int check_against_totals(struct sfs_job *job, const struct sfs_content *content,
                                const struct sfs_plan *plan, struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    const struct sfs_totals *totals = job->totals;
    if (totals && totals->stamp == content->version &&
        sfs_sizes_bytes(&totals->sizes, content->first, content->first + 1) !=
            plan->size - plan->prefix.length)
        return SFS_FAIL(err, EIO, "the blocks of partition %u do not add up to its size",
                        content->first);
    return 0;
}

static int make_plan(struct sfs_file *file, const struct sfs_content *content,
                     struct sfs_roster *roster, struct sfs_plan *plan, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    struct sfs_origin *origin = &file->job->origin;
    if (content->map)
        return sfs_plan_blocks(plan, origin, roster, content->first, content->end, wait, err);
    if (!file->computes)
        sfs_buffer_add(&plan->prefix, sfs_buffer_slice(&file->output_header));
    SFS_TRY(sfs_buffer_check(&plan->prefix, err));
    SFS_TRY(sfs_plan_partition(plan, origin, roster, content->first, wait, err));
    return check_against_totals(file->job, content, plan, err);
}

static int open_file(struct sfs_file *file, const struct sfs_content *content,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO(free_snapshot) struct snapshot snapshot = {0};
    SFS_TRY(take_snapshot(file->job, content, &snapshot, err));
    file->recipe = SFS_TAKE(snapshot.recipe);
    file->input_header = snapshot.input_header;
    file->output_header = snapshot.output_header;
    snapshot.input_header = snapshot.output_header = (struct sfs_buffer){0};
    file->file_id = id_of(content);
    file->computes = !content->map && sfs_recipe_computes(file->recipe);
    SFS_AUTO(sfs_plan_free) struct sfs_plan plan = {0};
    SFS_TRY(make_plan(file, content, snapshot.roster, &plan, wait, err));
    file->blocks =
        sfs_reader_new(&file->job->origin, file->recipe->codec, &plan, file->file_id, err);
    return file->blocks ? 0 : -1;
}

struct sfs_file *sfs_file_open(struct sfs_job *job, const struct sfs_content *content,
                               const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_file *file = sfs_calloc(1, sizeof *file, err);
    if (!file)
        return NULL;
    file->job = sfs_job_retain(job);
    job->users++;
    pthread_mutex_init(&file->lock, NULL);
    if (open_file(file, content, wait, err) == 0)
        return file;
    if (err->code != ESTALE && err->code != ENODATA && err->code != EINTR)
        sfs_job_note_error(job, err);
    sfs_file_close(file);
    return NULL;
}

void sfs_file_close(struct sfs_file *file)
{
    if (!file)
        return;
    struct sfs_job *job = file->job;
    sfs_reader_free(file->blocks);
    if (file->computed) {
        sfs_computed_release(file->computed);
        sfs_cache_trim(job->node->reading.disk);
    }
    /* What was cached after the shuffle's removal would otherwise stay. */
    if (job->gone && file->computes)
        sfs_computed_drop(&job->origin, file->file_id);
    sfs_buffer_free(&file->input_header);
    sfs_buffer_free(&file->output_header);
    sfs_recipe_release(file->recipe);
    job->users--;
    sfs_job_touch(job);
    sfs_job_release(job);
    free(file);
}

bool sfs_file_may_block(struct sfs_file *file)
{
    return file->computes ? !file->has_computed : sfs_reader_plan(file->blocks)->has_remote;
}

static struct sfs_computed *compute(struct sfs_file *file, const struct sfs_wait *wait,
                                    struct sfs_error *err)
{
    struct sfs_computation computation = {.origin = &file->job->origin,
                                          .recipe = file->recipe,
                                          .blocks = file->blocks,
                                          .input_header = sfs_buffer_slice(&file->input_header),
                                          .output_header = sfs_buffer_slice(&file->output_header),
                                          .file_id = file->file_id,
                                          .spills = &file->job->read_spills};
    return sfs_computed_get(&computation, wait, err);
}

static struct sfs_computed *hold_computed(struct sfs_file *file, const struct sfs_wait *wait,
                                          struct sfs_error *err)
{
    {
        SFS_LOCKED(&file->lock);
        if (file->computed)
            return sfs_computed_retain(file->computed);
    }
    struct sfs_computed *computed = compute(file, wait, err);
    SFS_LOCKED(&file->lock);
    if (computed && !file->computed)
        file->computed = sfs_computed_retain(computed);
    file->has_computed = file->computed != NULL;
    return computed;
}

static int read_computed(struct sfs_file *file, struct sfs_read read, struct sfs_error *err)
{
    struct sfs_computed *computed = hold_computed(file, read.wait, err);
    if (!computed)
        return -1;
    int result = sfs_computed_read(computed, read, err);
    if (result < 0) {
        SFS_LOCKED(&file->lock);
        if (file->computed == computed)
            sfs_computed_release(SFS_TAKE(file->computed));
        file->has_computed = file->computed != NULL;
    }
    sfs_computed_release(computed);
    return result;
}

int sfs_file_read(struct sfs_file *file, struct sfs_read read, struct sfs_error *err)
{
    if ((file->computes ? read_computed(file, read, err)
                        : sfs_reader_read(file->blocks, read, err)) == 0)
        return 0;
    if (err->code != EINTR)
        sfs_job_note_error(file->job, err);
    return -1;
}

void sfs_file_forget(struct sfs_job *job, const struct sfs_content *content)
{
    sfs_computed_drop(&job->origin, id_of(content));
}

/* Stores `*size` if `learnt`, else looks it up; false if it is not known. */
static bool remember_size(struct sfs_job *job, const struct sfs_content *content, bool learnt,
                          uint64_t *size)
{
    SFS_LOCKED(&job->lock);
    if (job->combined_stamp != content->version && learnt) {
        free(SFS_TAKE(job->combined_sizes));
        job->combined_stamp = content->version;
    }
    if (!job->combined_sizes && learnt)
        job->combined_sizes = calloc(job->state.partitions, sizeof *job->combined_sizes);
    if (!job->combined_sizes || job->combined_stamp != content->version)
        return false;
    if (learnt)
        job->combined_sizes[content->first] = *size + 1;
    *size = job->combined_sizes[content->first] - 1;
    return job->combined_sizes[content->first] != 0;
}

static int compute_size(struct sfs_job *job, const struct sfs_content *content, uint64_t *size,
                        const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_file *file = sfs_file_open(job, content, wait, err);
    if (!file)
        return -1;
    struct sfs_computed *computed = compute(file, wait, err);
    if (computed) {
        *size = sfs_computed_size(computed);
        sfs_computed_release(computed);
    } else if (err->code != EINTR) {
        sfs_job_note_error(job, err);
    }
    sfs_file_close(file);
    if (!computed)
        return -1;
    return remember_size(job, content, true, size) ? 0 : SFS_FAIL_MEMORY(err);
}

static int size_of_blocks(struct sfs_job *job, const struct sfs_content *content,
                          const struct snapshot *snapshot, uint64_t *size,
                          const struct sfs_wait *wait, struct sfs_error *err)
{
    const struct sfs_map_info *map = snapshot->roster->maps;
    *size = map->bytes;
    if (map->bytes == 0 || content->end - content->first == snapshot->recipe->settings.partitions)
        return 0;
    struct sfs_map_sizes *entry = sfs_map_sizes_get(&job->origin, map, wait, err);
    if (!entry)
        return -1;
    *size = sfs_sizes_bytes(&entry->sizes, content->first, content->end);
    sfs_cache_release(&entry->cached);
    return 0;
}

int sfs_file_examine(struct sfs_job *job, const struct sfs_content *content, bool compute_it,
                     struct sfs_file_facts *facts, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    SFS_AUTO(free_snapshot) struct snapshot snapshot = {0};
    SFS_TRY(take_snapshot(job, content, &snapshot, err));
    facts->time_ns = snapshot.roster->time_ns ?: sfs_job_summary(job).created_ns;
    if (content->map)
        return size_of_blocks(job, content, &snapshot, &facts->size, wait, err);
    bool combines = snapshot.recipe->combiner_count > 0;
    if (combines && remember_size(job, content, false, &facts->size))
        return 0;
    SFS_AUTO_TOTALS struct sfs_totals *totals = sfs_job_totals(job, wait, err);
    if (!totals)
        return -1;
    if (totals->stamp != content->version)
        return SFS_FAIL(err, ESTALE, "the shuffle's maps have changed");
    if (!totals->exact)
        return SFS_FAIL(err, EIO, "the size of partition %u depends on a map that is out of reach",
                        content->first);
    uint64_t bytes = sfs_sizes_bytes(&totals->sizes, content->first, content->first + 1);
    facts->size = snapshot.output_header.length + bytes;
    if (!combines || bytes == 0)
        return 0;
    return compute_it ? compute_size(job, content, &facts->size, wait, err)
                      : SFS_FAIL(err, EAGAIN, "the partition has not been computed");
}

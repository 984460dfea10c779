#include "node/file.h"

#include "node/facts.h"
#include "node/locator.h"
#include "node/totals.h"
#include "read/computed.h"
#include "record/header.h"

/* What a content is made of at one moment. */
struct makeup {
    struct sfs_summary summary;
    struct sfs_recipe *recipe;
    struct sfs_map_facts facts;                    /* of a map's content */
    struct sfs_buffer input_header, output_header; /* of a partition */
};

struct sfs_file {
    struct sfs_shuffle_locator locator;
    struct makeup makeup;
    struct sfs_reader *blocks;
    uint64_t file_id;
    bool computes;
    atomic_bool has_computed;
    pthread_mutex_t lock;
    struct sfs_computed *computed; /* held, so that it is not evicted between reads */
};

struct computed_size {
    struct sfs_cached cached;
    uint64_t size;
};

static void free_makeup(struct makeup *makeup)
{
    sfs_recipe_release(makeup->recipe);
    sfs_buffer_free(&makeup->input_header);
    sfs_buffer_free(&makeup->output_header);
}

static uint64_t id_of(const struct sfs_content *content)
{
    uint64_t range = (uint64_t)content->first << 32 | (content->map ? content->end : 0);
    uint64_t id = sfs_mix(sfs_mix(content->identity) + range);
    return sfs_content_is_bundled(content)
               ? sfs_mix(sfs_mix(id + content->file.map) + content->file.offset)
               : id;
}

static int find_map(const struct sfs_content *content, struct sfs_map_facts *facts,
                    const struct sfs_wait *wait, struct sfs_error *err)
{
    if (!sfs_map_recall(content->shuffle, content->map, facts))
        SFS_TRY(sfs_map_ask(content->shuffle, content->map, false, facts, wait, err));
    if (!facts->committed || facts->map.content != content->identity)
        return SFS_FAIL(err, ESTALE, "map '%s' has been removed", content->map);
    return 0;
}

static int check_stamp(const struct sfs_content *content, uint64_t stamp, struct sfs_error *err)
{
    return stamp == content->identity ? 0
                                      : SFS_FAIL(err, ESTALE, "the shuffle's maps have changed");
}

static int find_partition(const struct sfs_content *content, struct makeup *makeup,
                          const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_summary *summary = &makeup->summary;
    SFS_TRY(sfs_shuffle_header_line(content->shuffle, summary, &makeup->input_header, wait, err));
    SFS_TRY(check_stamp(content, summary->stamp, err));
    if (!summary->complete)
        return SFS_FAIL(err, ENODATA, "the shuffle is not complete");
    if (makeup->recipe->settings.format == SFS_FILES && !sfs_content_is_bundled(content))
        return SFS_FAIL(
            err, EISDIR,
            "with format=files a partition is a folder; read the files in reduce/part=%u",
            content->first);
    /* All records would count as having one key, which is never what was meant. */
    size_t absent = (size_t)__builtin_ffs((int)summary->absent_keys);
    if (absent > 0 && absent <= makeup->recipe->key_count)
        return sfs_recipe_refuse_absent_key(makeup->recipe, absent - 1, err);
    return sfs_header_for_output(makeup->recipe, sfs_buffer_slice(&makeup->input_header),
                                 &makeup->output_header, err);
}

static int removed_is_stale(struct sfs_error *err)
{
    err->code = err->code == ENOENT ? ESTALE : err->code;
    return -1;
}

static int find_makeup(const struct sfs_content *content, struct makeup *makeup,
                       const struct sfs_wait *wait, struct sfs_error *err)
{
    if (sfs_shuffle_is_gone(content->shuffle))
        return SFS_FAIL(err, ESTALE, "the shuffle has been removed");
    makeup->summary = sfs_shuffle_summary(content->shuffle);
    if (!(makeup->recipe = sfs_shuffle_recipe(content->shuffle, &makeup->summary, wait, err)) ||
        (content->map ? find_map(content, &makeup->facts, wait, err)
                      : find_partition(content, makeup, wait, err)) < 0)
        return removed_is_stale(err);
    return 0;
}

/* The sizes of a partition's blocks come from their holders and its total from the tracker. The
 * kernel has been told the total, so a difference would truncate or pad the file. */
static int check_against_totals(const struct sfs_content *content, const struct sfs_plan *plan,
                                struct sfs_error *err)
{
    SFS_AUTO_TOTALS struct sfs_totals *totals =
        sfs_totals_recall(content->shuffle, content->identity);
    if (totals && sfs_totals_bytes(totals, content->first) != plan->size - plan->prefix.length)
        return SFS_FAIL(err, EIO, "the blocks of partition %u do not add up to its size",
                        content->first);
    return 0;
}

static int plan_partition(struct sfs_file *file, const struct sfs_content *content,
                          struct sfs_plan *plan, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_summary summary = file->makeup.summary;
    SFS_AUTO_ROSTER struct sfs_roster *roster =
        sfs_shuffle_roster(content->shuffle, &summary, wait, err);
    if (!roster)
        return removed_is_stale(err);
    SFS_TRY(check_stamp(content, summary.stamp, err));
    file->locator.maps_version = summary.maps_version;
    if (sfs_content_is_bundled(content))
        return sfs_plan_bundled_file(plan, &file->locator.base, roster, content->first,
                                     content->file, wait, err);
    if (!file->computes)
        sfs_buffer_add(&plan->prefix, sfs_buffer_slice(&file->makeup.output_header));
    SFS_TRY(sfs_buffer_check(&plan->prefix, err));
    SFS_TRY(sfs_plan_partition(plan, &file->locator.base, roster, content->first, wait, err));
    return check_against_totals(content, plan, err);
}

static int plan_blocks(struct sfs_file *file, const struct sfs_content *content,
                       struct sfs_plan *plan, const struct sfs_wait *wait, struct sfs_error *err)
{
    const struct sfs_read_context *reading = file->locator.base.context;
    const struct sfs_map_facts *facts = &file->makeup.facts;
    struct sfs_roster *one = sfs_roster_new(1, err);
    if (!one)
        return -1;
    int result = sfs_roster_add(one, sfs_roster_entry_of(&facts->map, reading->self), err);
    SFS_AUTO_ROSTER struct sfs_roster *roster = sfs_roster_lend(one, reading->memory);
    file->locator.maps_version = facts->maps_version;
    return result
               ?: sfs_plan_blocks(plan, &file->locator.base, roster, content->first, content->end,
                                  wait, err);
}

static int open_file(struct sfs_file *file, const struct sfs_content *content,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    if (!sfs_shuffle_is_leased(content->shuffle) &&
        sfs_shuffle_refresh(content->shuffle, wait, err) < 0)
        return removed_is_stale(err);
    SFS_TRY(find_makeup(content, &file->makeup, wait, err));
    file->computes = !content->map && sfs_recipe_computes(file->makeup.recipe);
    SFS_AUTO(sfs_plan_free) struct sfs_plan plan = {0};
    SFS_TRY((content->map ? plan_blocks : plan_partition)(file, content, &plan, wait, err));
    file->blocks =
        sfs_reader_new(&file->locator.base, file->makeup.recipe->codec, &plan, file->file_id, err);
    return file->blocks ? 0 : -1;
}

static int note_error(struct sfs_shuffle *shuffle, uint64_t file_id, const struct sfs_error *err)
{
    if (err->code != EINTR && err->code != ENODATA && err->code != EAGAIN)
        sfs_shuffle_note_error(shuffle, file_id, err);
    return -1;
}

struct sfs_file *sfs_file_open(struct sfs_read_context *reading, const struct sfs_content *content,
                               const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_file *file = sfs_calloc(1, sizeof *file, err);
    if (!file)
        return NULL;
    struct sfs_shuffle *shuffle = sfs_shuffle_retain(content->shuffle);
    file->locator = sfs_locator_of(reading, shuffle, 0);
    file->file_id = id_of(content);
    sfs_usage_begin(sfs_shuffle_usage(shuffle));
    pthread_mutex_init(&file->lock, NULL);
    if (open_file(file, content, wait, err) == 0) {
        sfs_shuffle_withdraw_error(shuffle, file->file_id);
        return file;
    }
    if (err->code != ESTALE)
        (void)note_error(shuffle, file->file_id, err);
    sfs_file_close(file);
    return NULL;
}

void sfs_file_close(struct sfs_file *file)
{
    if (!file)
        return;
    struct sfs_shuffle *shuffle = file->locator.shuffle;
    sfs_reader_free(file->blocks);
    if (file->computed) {
        sfs_computed_release(file->computed);
        sfs_cache_trim(file->locator.base.context->disk);
    }
    /* What was cached after the shuffle's removal would otherwise stay. */
    if (file->computes && sfs_shuffle_is_gone(shuffle))
        sfs_computed_drop(&file->locator.base, file->file_id);
    free_makeup(&file->makeup);
    sfs_usage_end(sfs_shuffle_usage(shuffle));
    sfs_shuffle_release(shuffle);
    free(file);
}

bool sfs_file_may_block(struct sfs_file *file)
{
    return file->computes ? !file->has_computed : sfs_reader_plan(file->blocks)->has_remote;
}

bool sfs_file_is_computed(const struct sfs_file *file)
{
    return file->computes;
}

static struct sfs_computation computation_of(struct sfs_file *file)
{
    return (struct sfs_computation){.locator = &file->locator.base,
                                    .recipe = file->makeup.recipe,
                                    .blocks = file->blocks,
                                    .input_header = sfs_buffer_slice(&file->makeup.input_header),
                                    .output_header = sfs_buffer_slice(&file->makeup.output_header),
                                    .file_id = file->file_id,
                                    .spills =
                                        &sfs_shuffle_usage(file->locator.shuffle)->read_spills};
}

int sfs_file_pour_computed(struct sfs_file *file, struct sfs_sink sink, const struct sfs_wait *wait,
                           struct sfs_error *err)
{
    struct sfs_computation computation = computation_of(file);
    return sfs_computed_pour(&computation, sink, wait, err);
}

static struct sfs_computed *compute_file(struct sfs_file *file, const struct sfs_wait *wait,
                                         struct sfs_error *err)
{
    struct sfs_computation computation = computation_of(file);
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
    struct sfs_computed *computed = compute_file(file, wait, err);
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
    return note_error(file->locator.shuffle, file->file_id, err);
}

void sfs_file_forget(struct sfs_read_context *reading, const struct sfs_content *content)
{
    struct sfs_shuffle_locator locator = sfs_locator_of(reading, content->shuffle, 0);
    sfs_computed_drop(&locator.base, id_of(content));
}

static struct sfs_cache_key size_key(const struct sfs_content *content)
{
    return (struct sfs_cache_key){sfs_shuffle_id(content->shuffle), SFS_FACT_COMPUTED_SIZE,
                                  id_of(content)};
}

static bool recall_size(const struct sfs_content *content, uint64_t *size)
{
    struct sfs_cached *cached =
        sfs_cache_find(sfs_shuffle_runtime(content->shuffle)->facts, size_key(content));
    if (!cached)
        return false;
    *size = SFS_CONTAINER(cached, struct computed_size, cached)->size;
    sfs_cache_release(cached);
    return true;
}

static void destroy_size(struct sfs_cached *cached)
{
    free(SFS_CONTAINER(cached, struct computed_size, cached));
}

static int compute_size(struct sfs_read_context *reading, const struct sfs_content *content,
                        uint64_t *size, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_file *file = sfs_file_open(reading, content, wait, err);
    if (!file)
        return -1;
    struct sfs_computed *computed = compute_file(file, wait, err);
    if (computed) {
        *size = sfs_computed_size(computed);
        sfs_computed_release(computed);
    }
    sfs_file_close(file);
    struct computed_size *entry = computed ? sfs_calloc(1, sizeof *entry, err) : NULL;
    if (!entry)
        return note_error(content->shuffle, id_of(content), err);
    *entry = (struct computed_size){
        {.key = size_key(content), .cost = sizeof *entry, .destroy = destroy_size}, *size};
    sfs_cache_release(
        sfs_cache_insert(sfs_shuffle_runtime(content->shuffle)->facts, &entry->cached));
    return 0;
}

static int examine_blocks(struct sfs_read_context *reading, const struct sfs_content *content,
                          const struct makeup *makeup, struct sfs_file_facts *facts,
                          const struct sfs_wait *wait, struct sfs_error *err)
{
    const struct sfs_map *map = &makeup->facts.map;
    *facts = (struct sfs_file_facts){map->bytes, map->committed_ns};
    if (map->bytes == 0 || content->end - content->first == makeup->summary.partitions)
        return 0;
    struct sfs_shuffle_locator locator =
        sfs_locator_of(reading, content->shuffle, makeup->facts.maps_version);
    struct sfs_roster_entry entry = sfs_roster_entry_of(map, reading->self);
    struct sfs_map_sizes *sizes = sfs_map_sizes_get(&locator.base, &entry, wait, err);
    if (!sizes)
        return -1;
    facts->size = sfs_sizes_bytes(&sizes->sizes, content->first, content->end);
    sfs_cache_release(&sizes->cached);
    return 0;
}

int sfs_file_examine(struct sfs_read_context *reading, const struct sfs_content *content,
                     bool compute, struct sfs_file_facts *facts, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    SFS_AUTO(free_makeup) struct makeup makeup = {0};
    if (find_makeup(content, &makeup, wait, err) < 0)
        return compute && err->code == EINVAL ? note_error(content->shuffle, id_of(content), err)
                                              : -1;
    if (content->map)
        return examine_blocks(reading, content, &makeup, facts, wait, err);
    facts->time_ns = makeup.summary.last_commit_ns ?: makeup.summary.created_ns;
    bool combines = sfs_recipe_combines(makeup.recipe);
    if (combines && recall_size(content, &facts->size))
        return 0;
    SFS_AUTO_TOTALS struct sfs_totals *totals =
        sfs_totals_get(reading, content->shuffle, true, wait, err);
    if (!totals)
        return removed_is_stale(err);
    SFS_TRY(check_stamp(content, totals->stamp, err));
    if (!totals->exact)
        return SFS_FAIL(err, EIO, "the size of partition %u depends on a map that is out of reach",
                        content->first);
    uint64_t bytes = sfs_totals_bytes(totals, content->first);
    facts->size = makeup.output_header.length + bytes;
    if (!combines || bytes == 0)
        return 0;
    return compute ? compute_size(reading, content, &facts->size, wait, err)
                   : SFS_FAIL(err, EAGAIN, "the partition has not been computed");
}

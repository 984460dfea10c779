#include "read/bundles.h"

/* With a partition's number, the last part of a list's key in the memory cache. */
#define LIST_PART (UINT64_C(1) << 63)
enum { BLOCKS_AT_ONCE = 256 };

struct list {
    struct sfs_cached cached;
    size_t length;
    char bytes[];
};

struct survey {
    const struct sfs_bundles *bundles;
    sfs_bundled_file_fn *visit;
    void *context;
    struct sfs_plan plan;
    struct sfs_fetcher fetcher;
    struct sfs_pieces pieces;
};

static void free_survey(struct survey *survey)
{
    sfs_plan_free(&survey->plan);
    free(survey->pieces.each);
}

static struct sfs_cache_key key_of(const struct sfs_bundles *bundles, uint32_t map)
{
    return (struct sfs_cache_key){bundles->locator->shuffle, bundles->roster->maps[map].content,
                                  LIST_PART | bundles->partition};
}

static void destroy_list(struct sfs_cached *cached)
{
    free(SFS_CONTAINER(cached, struct list, cached));
}

/* Releases the list. */
static int visit_files(const struct survey *survey, uint32_t map, struct sfs_cached *cached,
                       struct sfs_error *err)
{
    const struct list *list = SFS_CONTAINER(cached, struct list, cached);
    struct sfs_bundle_cursor cursor =
        sfs_bundle_start((struct sfs_slice){list->bytes, list->length});
    int result = 0;
    for (struct sfs_bundled_file file; result == 0 && sfs_bundle_next(&cursor, &file);)
        result = survey->visit(survey->context, map, &file, err);
    sfs_cache_release(cached);
    return result;
}

static uint64_t block_length(const struct sfs_plan *plan, size_t index)
{
    const struct sfs_segment *block = &plan->segments[index];
    return (index + 1 < plan->count ? block[1].start : plan->size) - block->start;
}

/* Fetches what the block's `start` lacks of its list. */
static int take_list(struct survey *survey, size_t index, const char *start, struct sfs_error *err)
{
    const struct sfs_segment *block = &survey->plan.segments[index];
    size_t length;
    SFS_TRY(sfs_bundle_list_length(start, block_length(&survey->plan, index), &length, err));
    SFS_AUTO_FREE struct list *list = sfs_calloc(1, sizeof *list + length, err);
    if (!list)
        return -1;
    *list = (struct list){{.key = key_of(survey->bundles, block->map),
                           .cost = sizeof *list + length,
                           .destroy = destroy_list},
                          length};
    memcpy(list->bytes, start, SFS_BUNDLE_LIST_STEP);
    if (length > SFS_BUNDLE_LIST_STEP) {
        SFS_TRY(
            sfs_plan_cut(&survey->plan, block->start, length, list->bytes, &survey->pieces, err));
        SFS_TRY(sfs_pieces_fetch(&survey->pieces, err));
    }
    SFS_TRY(sfs_bundle_list_check((struct sfs_slice){list->bytes, length},
                                  block_length(&survey->plan, index), err));
    struct sfs_cache *memory = survey->bundles->locator->context->memory;
    return visit_files(survey, block->map, sfs_cache_insert(memory, &SFS_TAKE(list)->cached), err);
}

static int take_lists(struct survey *survey, size_t first, size_t count, struct sfs_error *err)
{
    const struct sfs_plan *plan = &survey->plan;
    SFS_AUTO_FREE char *starts = sfs_calloc(count, SFS_BUNDLE_LIST_STEP, err);
    if (!starts)
        return -1;
    for (size_t i = 0; i < count; i++)
        SFS_TRY(sfs_plan_cut(plan, plan->segments[first + i].start,
                             MIN(block_length(plan, first + i), (uint64_t)SFS_BUNDLE_LIST_STEP),
                             starts + i * SFS_BUNDLE_LIST_STEP, &survey->pieces, err));
    SFS_TRY(sfs_pieces_fetch(&survey->pieces, err));
    for (size_t i = 0; i < count; i++)
        SFS_TRY(take_list(survey, first + i, starts + i * SFS_BUNDLE_LIST_STEP, err));
    return 0;
}

static int visit_planned(struct survey *survey, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_locator *locator = survey->bundles->locator;
    sfs_fetcher_init(&survey->fetcher, locator, survey->bundles->codec);
    survey->pieces = (struct sfs_pieces){
        &survey->fetcher,
        wait->patient ? sfs_wait_renewed(wait, locator->context->timeout_ms) : *wait};
    size_t count = survey->plan.count;
    for (size_t first = 0; first < count; first += BLOCKS_AT_ONCE)
        SFS_TRY(take_lists(survey, first, MIN(count - first, (size_t)BLOCKS_AT_ONCE), err));
    return 0;
}

int sfs_bundles_list(const struct sfs_bundles *bundles, sfs_bundled_file_fn *visit, void *context,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO(free_survey) struct survey survey = {bundles, visit, context};
    SFS_TRY(sfs_plan_partition(&survey.plan, bundles->locator, bundles->roster, bundles->partition,
                               wait, err));
    return visit_planned(&survey, wait, err);
}

struct search {
    const char *name;
    struct sfs_bundled_file *file;
    bool found;
};

static int match(void *context, uint32_t map, const struct sfs_bundled_file *file,
                 struct sfs_error *err)
{
    (void)map, (void)err;
    struct search *search = context;
    if (strcmp(file->name, search->name) == 0) {
        *search->file = *file;
        search->found = true;
    }
    return 0;
}

int sfs_bundles_find(const struct sfs_bundles *bundles, uint32_t map, const char *name,
                     struct sfs_bundled_file *file, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    struct search search = {name, file};
    SFS_AUTO(free_survey) struct survey survey = {bundles, match, &search};
    struct sfs_cached *cached =
        sfs_cache_find(bundles->locator->context->memory, key_of(bundles, map));
    if (cached)
        return visit_files(&survey, map, cached, err) ?: search.found;
    struct sfs_range block = {map, bundles->partition, bundles->partition + 1};
    SFS_TRY(sfs_plan_ranges(&survey.plan, bundles->locator, bundles->roster, &block, 1,
                            &(uint64_t){0}, wait, err));
    return visit_planned(&survey, wait, err) ?: search.found;
}

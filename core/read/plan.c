#include "read/plan.h"

#include "codec/codec.h"

/* The last part of their key in the memory cache. */
#define SIZES_PART (UINT64_MAX - 1)
enum { MOST_PIECES_AT_ONCE = 8192 };

void sfs_plan_free(struct sfs_plan *plan)
{
    sfs_buffer_free(&plan->prefix);
    sfs_roster_release(plan->roster);
    free(plan->segments);
    *plan = (struct sfs_plan){0};
}

static void start(struct sfs_plan *plan, struct sfs_roster *roster)
{
    plan->roster = sfs_roster_retain(roster);
    plan->size = plan->prefix.length;
}

static int add_segment(struct sfs_plan *plan, struct sfs_locator *locator, struct sfs_piece block,
                       const struct sfs_wait *wait, struct sfs_error *err)
{
    if (block.length == 0)
        return 0;
    if (block.map->lost)
        SFS_TRY(locator->relocate(locator, &block, 1, wait, err));
    SFS_TRY(SFS_GROW(plan->segments, plan->capacity, plan->count, err));
    plan->segments[plan->count++] = (struct sfs_segment){
        plan->size, (uint32_t)(block.map - plan->roster->maps), block.partition};
    plan->size += block.length;
    plan->has_remote |= block.node != locator->context->self;
    return 0;
}

int sfs_plan_bundled_file(struct sfs_plan *plan, struct sfs_locator *locator,
                          struct sfs_roster *roster, uint32_t partition,
                          struct sfs_block_range file, const struct sfs_wait *wait,
                          struct sfs_error *err)
{
    start(plan, roster);
    plan->is_bundled = true;
    plan->skipped = file.offset;
    struct sfs_piece block = sfs_piece_of(&roster->maps[file.map], partition);
    block.length = file.length;
    return add_segment(plan, locator, block, wait, err);
}

/* Blocks whose holders are about to be asked for their lengths, all at once. */
struct survey {
    struct sfs_plan *plan;
    struct sfs_locator *locator;
    struct sfs_wait wait;
    struct sfs_piece *blocks;
    struct surveyed {
        uint32_t map, partition;
        uint64_t length;
        uint64_t *total; /* to add the length to, or NULL */
    } * results;         /* in the order of the file, which `blocks` does not keep */
    size_t count, capacity;
};

static void free_survey(struct survey *survey)
{
    free(survey->blocks);
    free(survey->results);
}

static int start_survey(struct survey *survey, struct sfs_roster *roster, uint64_t block_count,
                        struct sfs_error *err)
{
    start(survey->plan, roster);
    survey->capacity = MIN(block_count, (uint64_t)MOST_PIECES_AT_ONCE);
    survey->blocks = sfs_calloc(survey->capacity, sizeof *survey->blocks, err);
    survey->results = sfs_calloc(survey->capacity, sizeof *survey->results, err);
    return survey->blocks && survey->results ? 0 : -1;
}

static int add_surveyed(struct survey *survey, struct sfs_error *err)
{
    struct sfs_fetcher fetcher;
    sfs_fetcher_init(&fetcher, survey->locator, NULL);
    size_t count = survey->count;
    survey->count = 0;
    SFS_TRY(
        sfs_fetch(&fetcher, SFS_BLOCKS_MEASURE, survey->blocks, count, NULL, &survey->wait, err));
    for (size_t i = 0; i < count; i++)
        ((struct surveyed *)survey->blocks[i].out)->length = survey->blocks[i].length;
    for (const struct surveyed *result = survey->results; result < survey->results + count;
         result++) {
        struct sfs_piece block =
            sfs_piece_of(&survey->plan->roster->maps[result->map], result->partition);
        block.length = result->length;
        if (result->total)
            *result->total += result->length;
        SFS_TRY(add_segment(survey->plan, survey->locator, block, &survey->wait, err));
    }
    if (survey->wait.patient)
        survey->wait = sfs_wait_renewed(&survey->wait, survey->locator->context->timeout_ms);
    return 0;
}

static int survey_block(struct survey *survey, struct surveyed wanted, struct sfs_error *err)
{
    const struct sfs_roster_entry *map = &survey->plan->roster->maps[wanted.map];
    if (map->empty)
        return 0;
    survey->results[survey->count] = wanted;
    survey->blocks[survey->count] = sfs_piece_of(map, wanted.partition);
    survey->blocks[survey->count].out = (char *)&survey->results[survey->count];
    return ++survey->count == survey->capacity ? add_surveyed(survey, err) : 0;
}

int sfs_plan_partition(struct sfs_plan *plan, struct sfs_locator *locator,
                       struct sfs_roster *roster, uint32_t partition, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    SFS_AUTO(free_survey) struct survey survey = {plan, locator, *wait};
    SFS_TRY(start_survey(&survey, roster, roster->count, err));
    for (uint32_t map = 0; map < roster->count; map++)
        SFS_TRY(survey_block(&survey, (struct surveyed){map, partition}, err));
    return add_surveyed(&survey, err);
}

int sfs_plan_ranges(struct sfs_plan *plan, struct sfs_locator *locator, struct sfs_roster *roster,
                    const struct sfs_range *ranges, size_t count, uint64_t *lengths,
                    const struct sfs_wait *wait, struct sfs_error *err)
{
    uint64_t block_count = 0;
    for (size_t i = 0; i < count; i++)
        block_count += ranges[i].end - ranges[i].first;
    SFS_AUTO(free_survey) struct survey survey = {plan, locator, *wait};
    SFS_TRY(start_survey(&survey, roster, block_count, err));
    for (size_t i = 0; i < count; i++)
        for (uint32_t partition = ranges[i].first; partition < ranges[i].end; partition++)
            SFS_TRY(survey_block(
                &survey, (struct surveyed){ranges[i].map, partition, .total = lengths + i}, err));
    return add_surveyed(&survey, err);
}

static void destroy_sizes(struct sfs_cached *cached)
{
    struct sfs_map_sizes *entry = SFS_CONTAINER(cached, struct sfs_map_sizes, cached);
    sfs_sizes_free(&entry->sizes);
    free(entry);
}

struct sfs_map_sizes *sfs_map_sizes_get(struct sfs_locator *locator,
                                        const struct sfs_roster_entry *map,
                                        const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_cache_key key = {locator->shuffle, map->content, SIZES_PART};
    struct sfs_cached *cached = sfs_cache_find(locator->context->memory, key);
    if (cached)
        return SFS_CONTAINER(cached, struct sfs_map_sizes, cached);
    struct sfs_map_sizes *entry = sfs_calloc(1, sizeof *entry, err);
    if (!entry)
        return NULL;
    struct sfs_fetcher fetcher;
    sfs_fetcher_init(&fetcher, locator, NULL);
    struct sfs_piece piece = sfs_piece_of(map, 0);
    if (sfs_fetch(&fetcher, SFS_BLOCKS_LIST, &piece, 1, &entry->sizes, wait, err) < 0) {
        destroy_sizes(&entry->cached);
        return NULL;
    }
    size_t cost = sizeof *entry + entry->sizes.capacity * sizeof *entry->sizes.blocks;
    entry->cached = (struct sfs_cached){.key = key, .cost = cost, .destroy = destroy_sizes};
    cached = sfs_cache_insert(locator->context->memory, &entry->cached);
    return SFS_CONTAINER(cached, struct sfs_map_sizes, cached);
}

int sfs_plan_blocks(struct sfs_plan *plan, struct sfs_locator *locator, struct sfs_roster *roster,
                    uint32_t first, uint32_t end, const struct sfs_wait *wait,
                    struct sfs_error *err)
{
    start(plan, roster);
    struct sfs_map_sizes *entry = sfs_map_sizes_get(locator, roster->maps, wait, err);
    if (!entry)
        return -1;
    const struct sfs_sizes *sizes = &entry->sizes;
    int result = 0;
    for (size_t i = sfs_sizes_search(sizes, first);
         result == 0 && i < sizes->count && sizes->blocks[i].partition < end; i++) {
        struct sfs_piece block = sfs_piece_of(roster->maps, sizes->blocks[i].partition);
        block.length = sizes->blocks[i].bytes;
        result = add_segment(plan, locator, block, wait, err);
    }
    sfs_cache_release(&entry->cached);
    return result;
}

/* The offset must lie past the prefix and within the file. */
static size_t segment_at(const struct sfs_plan *plan, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = plan->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (plan->segments[middle].start <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

uint64_t sfs_plan_frame_start(const struct sfs_plan *plan, uint64_t offset)
{
    if (offset >= plan->size || offset < plan->prefix.length)
        return MIN(offset, plan->size);
    return offset - (offset - plan->segments[segment_at(plan, offset)].start) % SFS_FRAME_SIZE;
}

int sfs_pieces_fetch(struct sfs_pieces *pieces, struct sfs_error *err)
{
    SFS_TRY(sfs_fetch(pieces->fetcher, SFS_BLOCKS_READ, pieces->each, pieces->count, NULL,
                      &pieces->wait, err));
    pieces->count = 0;
    if (pieces->wait.patient)
        pieces->wait =
            sfs_wait_renewed(&pieces->wait, pieces->fetcher->locator->context->timeout_ms);
    return 0;
}

int sfs_plan_cut(const struct sfs_plan *plan, uint64_t offset, size_t length, char *out,
                 struct sfs_pieces *pieces, struct sfs_error *err)
{
    uint64_t longest = sfs_longest_piece(pieces->fetcher->locator->context);
    uint64_t at = offset, end = offset + length;
    if (at < plan->prefix.length) {
        at = MIN(end, plan->prefix.length);
        memcpy(out, plan->prefix.bytes + offset, at - offset);
    }
    for (size_t index = at < end ? segment_at(plan, at) : 0; at < end;) {
        const struct sfs_segment *segment = &plan->segments[index];
        uint64_t segment_end = index + 1 < plan->count ? segment[1].start : plan->size;
        if (pieces->count == MOST_PIECES_AT_ONCE)
            SFS_TRY(sfs_pieces_fetch(pieces, err));
        SFS_TRY(SFS_GROW(pieces->each, pieces->capacity, pieces->count, err));
        struct sfs_piece *piece = &pieces->each[pieces->count++];
        *piece = sfs_piece_of(&plan->roster->maps[segment->map], segment->partition);
        piece->offset = at - segment->start;
        piece->length = MIN(MIN(end, segment_end) - at, longest - piece->offset % SFS_FRAME_SIZE);
        piece->offset += plan->skipped;
        piece->out = out + (at - offset);
        at += piece->length;
        index += at == segment_end;
    }
    return 0;
}

#include "node/block_list.h"

#include "base/text.h"
#include "node/locator.h"
#include "node/shuffles.h"

#include <inttypes.h>

/* A plan's list of blocks grows by doubling, and cannot be spilled. */
#define MEMORY_PER_BLOCK (2 * sizeof(struct sfs_segment))
#define MEMORY_PER_LINE (sizeof(struct sfs_range) + 2 * sizeof(uint64_t))

struct sfs_block_list {
    struct sfs_shuffle_locator locator;
    struct sfs_recipe *recipe;
    struct sfs_roster *roster;
    struct sfs_reader *reader;
    size_t pinned;
};

/* The lines of a request, and what they stand for. */
struct order {
    struct sfs_slice text;
    uint64_t partitions;
    size_t line_count;
    uint64_t block_count;
    struct sfs_range *ranges;
};

bool sfs_parse_block_range(struct sfs_slice text, uint64_t partitions, struct sfs_range *range)
{
    struct sfs_slice start = {0};
    uint64_t first, last;
    (void)sfs_split(&text, '-', &start);
    if (!sfs_parse_plain_count(start, &first) ||
        !sfs_parse_plain_count(text.bytes ? text : start, &last) || first > last ||
        last >= partitions)
        return false;
    range->first = (uint32_t)first;
    range->end = (uint32_t)last + 1;
    return true;
}

/* A name ends at the slash, and so may hold a line end. */
static bool take_line(struct sfs_slice *rest, uint64_t partitions, char name[SFS_NAME_SIZE],
                      struct sfs_range *range)
{
    struct sfs_slice map = {0}, blocks = {0};
    if (!sfs_split(rest, '/', &map) || !sfs_split(rest, '\n', &blocks) || !rest->bytes ||
        map.length == 0 || map.length >= SFS_NAME_SIZE || memchr(map.bytes, '\0', map.length))
        return false;
    memcpy(name, map.bytes, map.length);
    name[map.length] = '\0';
    return sfs_parse_block_range(blocks, partitions, range);
}

static int count_lines(struct order *order, struct sfs_error *err)
{
    char name[SFS_NAME_SIZE];
    for (struct sfs_slice rest = order->text; rest.length > 0; order->line_count++) {
        struct sfs_range range;
        if (!take_line(&rest, order->partitions, name, &range))
            return SFS_FAIL(err, EINVAL,
                            "line %zu of the request: expected MAP/R or MAP/FIRST-LAST, below "
                            "partitions=%" PRIu64 ", and a line end",
                            order->line_count + 1, order->partitions);
        order->block_count += range.end - range.first;
    }
    return 0;
}

static int pin_memory(struct sfs_block_list *list, const struct order *order, struct sfs_error *err)
{
    size_t bytes = order->line_count * MEMORY_PER_LINE + order->block_count * MEMORY_PER_BLOCK;
    if (!sfs_budget_pin(list->locator.base.context->budget, bytes))
        return SFS_FAIL(err, ENOMEM,
                        "a list of %" PRIu64 " blocks does not fit the memory budget; fetch fewer "
                        "at once, or mount with more --memory",
                        order->block_count);
    list->pinned = bytes;
    return 0;
}

/* False, with that map in `name`, if one is not in the roster, or is lost and that may be stale. */
static bool find_maps(struct order *order, const struct sfs_roster *roster, bool is_fresh,
                      char name[SFS_NAME_SIZE])
{
    struct sfs_slice rest = order->text;
    for (struct sfs_range *range = order->ranges; range < order->ranges + order->line_count;
         range++) {
        (void)take_line(&rest, order->partitions, name, range);
        const struct sfs_roster_entry *map = sfs_roster_find(roster, name);
        if (!map || (map->lost && !is_fresh))
            return false;
        range->map = (uint32_t)(map - roster->maps);
    }
    return true;
}

static int list_maps_anew(struct sfs_block_list *list, const struct sfs_wait *caller,
                          struct sfs_error *err)
{
    struct sfs_shuffle *shuffle = list->locator.shuffle;
    struct sfs_wait wait = sfs_runtime_wait(sfs_shuffle_runtime(shuffle), caller);
    sfs_roster_release(SFS_TAKE(list->roster));
    list->roster = sfs_known_maps_renew(shuffle, &list->locator.maps_version, &wait, err);
    return list->roster ? 0 : -1;
}

/* Asks the tracker only about maps that this node has not heard of. */
static int locate_maps(struct sfs_block_list *list, struct sfs_attempts *attempts,
                       struct order *order, char culprit[SFS_NAME_SIZE],
                       const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_shuffle *shuffle = list->locator.shuffle;
    char name[SFS_NAME_SIZE];
    list->roster = sfs_known_maps_recall(shuffle, &list->locator.maps_version);
    if (list->roster && find_maps(order, list->roster, false, name))
        return 0;
    SFS_TRY(list_maps_anew(list, wait, err));
    if (find_maps(order, list->roster, true, name))
        return 0;
    /* Its writer's close may have returned, with the commit still under way. */
    SFS_TRY(sfs_shuffle_settle(attempts, shuffle, NULL, wait, err));
    SFS_TRY(list_maps_anew(list, wait, err));
    if (find_maps(order, list->roster, true, name))
        return 0;
    sfs_name_copy(culprit, name);
    return SFS_FAIL(err, ENOENT, "there is no map '%s'", name);
}

/* Readers of equal bytes share what they fetch. */
static uint64_t id_of(const struct order *order, const struct sfs_roster *roster)
{
    uint64_t id = order->line_count;
    for (const struct sfs_range *range = order->ranges; range < order->ranges + order->line_count;
         range++)
        id = sfs_mix(sfs_mix(id + roster->maps[range->map].content) +
                     ((uint64_t)range->first << 32 | range->end));
    return id;
}

static int start_reader(struct sfs_block_list *list, const struct order *order,
                        const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_wait wait = sfs_runtime_wait(sfs_shuffle_runtime(list->locator.shuffle), caller);
    SFS_AUTO_FREE uint64_t *lengths = sfs_calloc(order->line_count, sizeof *lengths, err);
    SFS_AUTO(sfs_plan_free) struct sfs_plan plan = {0};
    size_t table_size = order->line_count * sizeof *lengths;
    if (!lengths || !sfs_buffer_room(&plan.prefix, table_size))
        return SFS_FAIL_MEMORY(err);
    plan.prefix.length = table_size;
    SFS_TRY(sfs_plan_ranges(&plan, &list->locator.base, list->roster, order->ranges,
                            order->line_count, lengths, &wait, err));
    for (size_t i = 0; i < order->line_count; i++)
        sfs_store_be64(plan.prefix.bytes + i * sizeof *lengths, lengths[i]);
    list->reader = sfs_reader_new(&list->locator.base, list->recipe->codec, &plan,
                                  id_of(order, list->roster), err);
    return list->reader ? 0 : -1;
}

static int open_list(struct sfs_block_list *list, struct sfs_attempts *attempts,
                     struct sfs_slice request, char culprit[SFS_NAME_SIZE],
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_shuffle *shuffle = list->locator.shuffle;
    struct order order = {request, sfs_shuffle_summary(shuffle).partitions};
    SFS_TRY(count_lines(&order, err));
    SFS_TRY(pin_memory(list, &order, err));
    SFS_AUTO_FREE struct sfs_range *ranges = sfs_calloc(order.line_count, sizeof *ranges, err);
    if (!(order.ranges = ranges))
        return -1;
    SFS_TRY(locate_maps(list, attempts, &order, culprit, wait, err));
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    if (!(list->recipe = sfs_shuffle_recipe(shuffle, &summary, wait, err)))
        return -1;
    return start_reader(list, &order, wait, err);
}

static int note_failure(const struct sfs_block_list *list, char culprit[SFS_NAME_SIZE],
                        const struct sfs_error *err)
{
    if (!list->roster || !err->culprit || (err->code != EIO && err->code != ESTALE))
        return -1;
    for (size_t i = 0; i < list->roster->count; i++)
        if (list->roster->maps[i].content == err->culprit)
            sfs_name_copy(culprit, list->roster->maps[i].name);
    sfs_shuffle_note_error(list->locator.shuffle, err->culprit, err);
    return -1;
}

struct sfs_block_list *sfs_block_list_open(struct sfs_attempts *attempts,
                                           struct sfs_read_context *reading,
                                           struct sfs_shuffle *shuffle, struct sfs_slice request,
                                           char culprit[SFS_NAME_SIZE], const struct sfs_wait *wait,
                                           struct sfs_error *err)
{
    culprit[0] = '\0';
    struct sfs_block_list *list = sfs_calloc(1, sizeof *list, err);
    if (!list)
        return NULL;
    list->locator = sfs_locator_of(reading, sfs_shuffle_retain(shuffle), 0);
    sfs_usage_begin(sfs_shuffle_usage(shuffle));
    if (open_list(list, attempts, request, culprit, wait, err) == 0)
        return list;
    struct sfs_range range;
    if (sfs_shuffle_is_gone(shuffle))
        (void)take_line(&request, SFS_MAX_PARTITIONS, culprit, &range);
    (void)note_failure(list, culprit, err);
    sfs_block_list_close(list);
    return NULL;
}

void sfs_block_list_close(struct sfs_block_list *list)
{
    if (!list)
        return;
    sfs_reader_free(list->reader);
    sfs_roster_release(list->roster);
    sfs_recipe_release(list->recipe);
    sfs_budget_unpin(list->locator.base.context->budget, list->pinned);
    sfs_usage_end(sfs_shuffle_usage(list->locator.shuffle));
    sfs_shuffle_release(list->locator.shuffle);
    free(list);
}

bool sfs_block_list_may_block(const struct sfs_block_list *list)
{
    return sfs_reader_plan(list->reader)->has_remote;
}

int sfs_block_list_read(struct sfs_block_list *list, struct sfs_read read,
                        char culprit[SFS_NAME_SIZE], struct sfs_error *err)
{
    culprit[0] = '\0';
    return sfs_reader_read(list->reader, read, err) == 0 ? 0 : note_failure(list, culprit, err);
}

/* The tracker sums block sizes as maps commit, but cannot subtract a removed map's, and does not
 * log each. When it has no sums, the next node that needs them adds them up from the maps' holders,
 * and hands them back. */
#include "node/totals.h"

#include "node/facts.h"
#include "node/locator.h"
#include "read/plan.h"

enum { SIZES_PER_MARK = 128 };

static void destroy(struct sfs_cached *cached)
{
    struct sfs_totals *totals = SFS_CONTAINER(cached, struct sfs_totals, cached);
    sfs_buffer_free(&totals->encoded);
    free(totals->marks);
    free(totals);
}

void sfs_totals_release(struct sfs_totals *totals)
{
    if (totals)
        sfs_cache_release(&totals->cached);
}

static struct sfs_cache_key key_of(struct sfs_shuffle *shuffle, uint64_t stamp)
{
    return (struct sfs_cache_key){sfs_shuffle_id(shuffle), SFS_FACT_TOTALS, stamp};
}

struct sfs_totals *sfs_totals_recall(struct sfs_shuffle *shuffle, uint64_t stamp)
{
    struct sfs_cached *cached =
        sfs_runtime_recall(sfs_shuffle_runtime(shuffle), key_of(shuffle, stamp));
    return cached ? SFS_CONTAINER(cached, struct sfs_totals, cached) : NULL;
}

static int fill(struct sfs_totals *totals, struct sfs_slice encoded, uint64_t partitions,
                struct sfs_error *err)
{
    SFS_TRY(sfs_sizes_check(encoded, partitions, &(uint64_t){0}, err));
    sfs_buffer_add(&totals->encoded, encoded);
    SFS_TRY(sfs_buffer_check(&totals->encoded, err));
    size_t capacity = 0;
    struct sfs_size_reader reader = {{sfs_buffer_slice(&totals->encoded)}};
    for (struct sfs_block_size size; reader.in.rest.length > 0; totals->count++) {
        if (totals->count % SIZES_PER_MARK == 0) {
            SFS_TRY(SFS_GROW(totals->marks, capacity, totals->count / SIZES_PER_MARK, err));
            totals->marks[totals->count / SIZES_PER_MARK] = reader;
        }
        (void)sfs_sizes_next(&reader, &size);
    }
    totals->cached.cost = sizeof *totals + encoded.length + capacity * sizeof *totals->marks;
    return 0;
}

static struct sfs_totals *share(struct sfs_shuffle *shuffle, const struct sfs_summary *summary,
                                struct sfs_slice encoded, bool exact, struct sfs_error *err)
{
    struct sfs_totals *totals = sfs_calloc(1, sizeof *totals, err);
    if (!totals)
        return NULL;
    *totals = (struct sfs_totals){
        {.key = key_of(shuffle, summary->stamp), .destroy = destroy}, summary->stamp, exact};
    if (fill(totals, encoded, summary->partitions, err) < 0) {
        destroy(&totals->cached);
        return NULL;
    }
    struct sfs_runtime *runtime = sfs_shuffle_runtime(shuffle);
    if (!exact) {
        sfs_cache_lend(runtime->memory, &totals->cached);
        return totals;
    }
    struct sfs_cache *cache = sfs_runtime_cache_for(runtime, totals->cached.cost);
    return SFS_CONTAINER(sfs_cache_insert(cache, &totals->cached), struct sfs_totals, cached);
}

static int add_map(struct sfs_locator *locator, const struct sfs_roster_entry *map,
                   struct sfs_tally *tally, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_map_sizes *entry = sfs_map_sizes_get(locator, map, wait, err);
    if (!entry)
        return -1;
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    sfs_sizes_encode(&entry->sizes, &encoded);
    sfs_cache_release(&entry->cached);
    if (encoded.length == 0)
        return SFS_FAIL(err, EIO, "map '%s' has no sizes", map->name);
    return sfs_buffer_check(&encoded, err) ?: sfs_tally_add(tally, sfs_buffer_slice(&encoded), err);
}

/* Returns whether every map answered. A node that fails once is not asked again. */
static bool add_maps(struct sfs_locator *locator, const struct sfs_roster *roster,
                     struct sfs_tally *tally, bool is_patient, const struct sfs_wait *caller)
{
    bool exact = true;
    uint64_t failed_node = 0;
    for (const struct sfs_roster_entry *map = roster->maps; map < roster->maps + roster->count;
         map++) {
        struct sfs_wait wait = is_patient && exact && !map->lost
                                   ? sfs_wait_renewed(caller, locator->context->timeout_ms)
                                   : sfs_brief_wait(caller);
        struct sfs_error err;
        /* Trying each of very many lost maps would cost the tracker a request for each. */
        if (map->empty || (map->node != failed_node && !(map->lost && !exact) &&
                           add_map(locator, map, tally, &wait, &err) == 0))
            continue;
        exact = false;
        failed_node = map->lost ? failed_node : map->node;
    }
    return exact;
}

static struct sfs_totals *recount(struct sfs_read_context *reading, struct sfs_shuffle *shuffle,
                                  struct sfs_summary summary, bool waits_for_holders,
                                  const struct sfs_wait *caller, struct sfs_error *err)
{
    SFS_AUTO_ROSTER struct sfs_roster *roster = sfs_shuffle_roster(shuffle, &summary, caller, err);
    if (!roster)
        return NULL;
    struct sfs_shuffle_locator locator = sfs_locator_of(reading, shuffle, summary.maps_version);
    struct sfs_tally tally = {summary.partitions};
    bool exact =
        add_maps(&locator.base, roster, &tally, waits_for_holders && caller->patient, caller) &&
        (summary.stamp || roster->count == 0);
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    sfs_tally_encode(&tally, &encoded);
    sfs_tally_clear(&tally);
    if (sfs_buffer_check(&encoded, err) < 0)
        return NULL;
    Sfs__Totals counted = {SFS_IS(totals), .sizes = sfs_field_of(sfs_buffer_slice(&encoded)),
                           .stamp = summary.stamp};
    SFS_ASKING(exchange, RECOUNT, recount, &counted);
    struct sfs_wait wait = sfs_brief_wait(caller);
    struct sfs_error ignored; /* the next node counts again */
    if (exact)
        (void)sfs_shuffle_ask(shuffle, &exchange, &wait, &ignored);
    return share(shuffle, &summary, sfs_buffer_slice(&encoded), exact, err);
}

struct sfs_totals *sfs_totals_get(struct sfs_read_context *reading, struct sfs_shuffle *shuffle,
                                  bool waits_for_holders, const struct sfs_wait *wait,
                                  struct sfs_error *err)
{
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    struct sfs_totals *totals = sfs_totals_recall(shuffle, summary.stamp);
    if (totals)
        return totals;
    if (summary.committed == 0)
        return share(shuffle, &summary, sfs_slice_of(""), true, err);
    SFS_ASKING(exchange, GET_TOTALS, get_totals, SFS_NOTHING);
    if (sfs_shuffle_ask(shuffle, &exchange, wait, err) < 0)
        return NULL;
    summary = sfs_summary_of(exchange.reply);
    if (exchange.reply->answer_case != SFS__REPLY__ANSWER_TOTALS)
        return recount(reading, shuffle, summary, waits_for_holders, wait, err);
    return share(shuffle, &summary, sfs_slice_of_field(exchange.reply->totals->sizes), true, err);
}

uint64_t sfs_totals_bytes(const struct sfs_totals *totals, uint32_t partition)
{
    if (totals->count == 0)
        return 0;
    size_t mark = 0;
    for (size_t end = howmany(totals->count, SIZES_PER_MARK); end - mark > 1;) {
        size_t middle = mark + (end - mark) / 2;
        if (totals->marks[middle].next_partition <= partition)
            mark = middle;
        else
            end = middle;
    }
    struct sfs_size_reader reader = totals->marks[mark];
    for (struct sfs_block_size size; sfs_sizes_next(&reader, &size) && size.partition <= partition;)
        if (size.partition == partition)
            return size.bytes;
    return 0;
}

uint32_t sfs_totals_partition(const struct sfs_totals *totals, size_t index)
{
    struct sfs_size_reader reader = totals->marks[index / SIZES_PER_MARK];
    struct sfs_block_size size = {0};
    for (size_t i = 0; i <= index % SIZES_PER_MARK; i++)
        (void)sfs_sizes_next(&reader, &size);
    return size.partition;
}

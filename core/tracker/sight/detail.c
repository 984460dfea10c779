#include "tracker/sight/detail.h"

#include "tracker/placement.h"
#include "tracker/sight/shuffles.h"
#include "tracker/sight/tasks.h"

enum { MOST_BARS = 128, MOST_LARGEST = 10 };

struct outliner {
    Sfs__Sight__Outline outline;
    uint64_t peaks[MOST_BARS], sums[MOST_BARS];
    uint32_t peaks_at[MOST_BARS];
    struct sfs_block_size largest[MOST_LARGEST]; /* largest first; unused ones have no bytes */
};

static void add_partition(struct outliner *outliner, struct sfs_block_size size)
{
    size_t bar = size.partition / outliner->outline.step;
    if (size.bytes == 0 || bar >= MOST_BARS)
        return;
    outliner->outline.bytes += size.bytes;
    outliner->outline.records += size.records;
    outliner->outline.filled++;
    outliner->sums[bar] += size.bytes;
    if (size.bytes > outliner->peaks[bar]) {
        outliner->peaks[bar] = size.bytes;
        outliner->peaks_at[bar] = size.partition;
    }
    size_t place = MOST_LARGEST - 1;
    if (size.bytes <= outliner->largest[place].bytes)
        return;
    for (; place > 0 && size.bytes > outliner->largest[place - 1].bytes; place--)
        outliner->largest[place] = outliner->largest[place - 1];
    outliner->largest[place] = size;
}

static Sfs__Sight__Outline *outline_of(const struct sfs_shuffle_state *shuffle,
                                       struct sfs_region *region)
{
    uint32_t partitions = shuffle->settings.partitions;
    if (!sfs_state_has_totals(shuffle) || partitions == 0)
        return NULL;
    struct outliner outliner = {{SFS_IS(sight__outline), .step = howmany(partitions, MOST_BARS)}};
    const struct sfs_tally *tally = &shuffle->totals.running;
    for (uint32_t i = 0; tally->sums && i < tally->partitions; i++)
        add_partition(&outliner,
                      (struct sfs_block_size){i, tally->sums[i].bytes, tally->sums[i].records});
    struct sfs_size_reader reader = {{sfs_buffer_slice(&shuffle->totals.logged)}};
    for (struct sfs_block_size size; sfs_sizes_next(&reader, &size);)
        add_partition(&outliner, size);

    Sfs__Sight__Outline *outline = &outliner.outline;
    outline->n_peaks = outline->n_peaks_at = outline->n_sums = howmany(partitions, outline->step);
    outline->peaks = sfs_region_copy(region, outliner.peaks, sizeof outliner.peaks);
    outline->peaks_at = sfs_region_copy(region, outliner.peaks_at, sizeof outliner.peaks_at);
    outline->sums = sfs_region_copy(region, outliner.sums, sizeof outliner.sums);
    for (const struct sfs_block_size *size = outliner.largest;
         size < outliner.largest + MOST_LARGEST && size->bytes > 0; size++) {
        Sfs__Sight__Partition partition = {SFS_IS(sight__partition), .number = size->partition,
                                           .bytes = size->bytes, .records = size->records};
        SFS_PUSH(region, outline->largest, outline->n_largest, SFS_KEEP(region, partition));
    }
    return SFS_KEEP(region, *outline);
}

static size_t copy_notes(const struct sfs_note *note, Sfs__Note ***copies,
                         struct sfs_region *region)
{
    size_t count = 0;
    for (; note && count < SFS_MOST_NOTES; note = note->hh.next)
        SFS_PUSH(region, *copies, count, sfs_sight_note(note->map, note->text, region));
    return count;
}

static void explain(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                    const struct sfs_map *map, struct sfs_buffer *out)
{
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        const struct sfs_member_state *member = sfs_state_member(state, copy->node);
        const char *trouble = copy->health == SFS_DAMAGED ? "is damaged or missing"
                              : !member                   ? "is out of reach"
                              : member->stopped           ? "is out of reach: the node is unmounted"
                              : member->presence != SFS__PRESENCE__ALIVE
                                  ? "is out of reach: the node is silent"
                                  : NULL;
        if (trouble)
            sfs_buffer_printf(out, "%sits copy on %s %s", out->length ? "; " : "",
                              sfs_is_object_store(copy->node) ? "the object store"
                              : member && member->address[0]  ? member->address
                                                              : "the tracker's node",
                              trouble);
    }
    if (out->length == 0 && map->copy_count < sfs_replicas_of(shuffle))
        sfs_buffer_printf(out, "it has %zu of %zu copies", map->copy_count,
                          sfs_replicas_of(shuffle));
    if (out->length == 0)
        sfs_buffer_printf(out, "it is not in the object store");
    sfs_buffer_put(out, '\0');
}

static size_t explain_maps(const struct sfs_lookout *from, const struct sfs_shuffle_state *shuffle,
                           const struct sfs_name_table *names, Sfs__Note ***notes)
{
    size_t count = 0;
    struct sfs_name_cursor cursor = {names};
    struct sfs_slice nothing;
    struct sfs_map map;
    for (const char *name; count < SFS_MOST_NOTES && !from->region->failed &&
                           (name = sfs_name_cursor_next(&cursor, &nothing)) &&
                           sfs_map_table_find(&shuffle->maps, name, &map);) {
        SFS_AUTO_BUFFER struct sfs_buffer reason = {0};
        explain(from->state, shuffle, &map, &reason);
        if (reason.failed)
            from->region->failed = true;
        else
            SFS_PUSH(from->region, *notes, count, sfs_sight_note(name, reason.bytes, from->region));
    }
    return count;
}

Sfs__Sight__Detail *sfs_sight_detail(const struct sfs_lookout *from,
                                     const struct sfs_shuffle_state *shuffle)
{
    struct sfs_region *region = from->region;
    Sfs__Sight__Detail detail = {SFS_IS(sight__detail), .row = sfs_sight_row(shuffle, region),
                                 .outline = outline_of(shuffle, region)};
    detail.n_failures = copy_notes(shuffle->failures, &detail.failures, region);
    sfs_sight_add_tasks(from, shuffle, &detail);
    detail.n_warnings = copy_notes(shuffle->warnings, &detail.warnings, region);
    detail.n_lost = explain_maps(from, shuffle, &shuffle->lost_names, &detail.lost);
    detail.n_under_replicated =
        explain_maps(from, shuffle, &shuffle->under_replicated_names, &detail.under_replicated);
    return SFS_KEEP(region, detail);
}

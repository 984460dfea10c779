#include "tracker/apply/maps.h"

#include "tracker/apply/totals.h"
#include "tracker/placement.h"

static void forget_names(struct sfs_state *state, struct sfs_name_table *names)
{
    state->bytes -= names->bytes;
    sfs_name_table_clear(names);
}

static void count_name(struct sfs_state *state, struct sfs_name_table *names, const char *name,
                       int step)
{
    size_t bytes = names->bytes;
    struct sfs_error lack_of_memory; /* only those who watch are the poorer */
    if (step > 0)
        (void)sfs_name_table_put(names, name, sfs_slice_of(""), &lack_of_memory);
    else
        sfs_name_table_remove(names, name);
    state->bytes += names->bytes - bytes;
    if (names->count == 0)
        forget_names(state, names);
}

/* Adds a map to the counts that also depend on its nodes, or with a `step` of -1 takes it off. */
static void count_placement(struct sfs_state *state, struct sfs_shuffle_state *shuffle,
                            const struct sfs_map *map, int step)
{
    struct sfs_placement placement = sfs_placement_of(state, shuffle, *map);
    if (placement.is_lost) {
        shuffle->lost += step;
        state->lost += step;
        count_name(state, &shuffle->lost_names, map->name, step);
    }
    if (placement.is_under_replicated) {
        shuffle->under_replicated += step;
        state->under_replicated += step;
        count_name(state, &shuffle->under_replicated_names, map->name, step);
    }
    if (placement.source) {
        shuffle->wanted += step;
        placement.source->copies_wanted += step;
    }
}

void sfs_count_placements(struct sfs_state *state, struct sfs_shuffle_state *shuffle, int step)
{
    struct sfs_name_cursor cursor = {&shuffle->maps};
    for (struct sfs_map map; sfs_map_table_next(&cursor, &map);)
        count_placement(state, shuffle, &map, step);
}

static void note_placement(const struct sfs_target *at, struct sfs_shuffle_state *shuffle)
{
    shuffle->changed_at = shuffle->placement_changed_at = at->state->clock;
    sfs_target_outdate(at, shuffle, SFS_MISLEADS);
}

void sfs_count_placements_on(const struct sfs_target *at, uint64_t node, int step)
{
    for (struct sfs_shuffle_state *shuffle = at->state->shuffles; shuffle;
         shuffle = shuffle->hh.next) {
        if (!sfs_state_holder(shuffle, node))
            continue;
        sfs_count_placements(at->state, shuffle, step);
        if (step > 0)
            note_placement(at, shuffle);
    }
}

/* Adds a map to everything that follows from the maps, or with a `step` of -1 takes it off. */
static void count_map(const struct sfs_target *at, const struct sfs_map *map, int step)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    uint64_t share = sfs_mix(map->content) * (uint64_t)(int64_t)step;
    if (map->bytes == 0 && sfs_state_has_totals(shuffle))
        shuffle->totals.stamp += share;
    shuffle->stamp += share;
    shuffle->bytes += map->bytes * (uint64_t)(int64_t)step;
    count_placement(at->state, shuffle, map, step);
    shuffle->with_header += map->has_header ? step : 0;
    shuffle->with_records += map->bytes > 0 ? step : 0;
    for (size_t i = 0; i < SFS_MAX_FIELDS; i++)
        shuffle->lacking_key[i] += map->absent_keys >> i & 1 ? step : 0;
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        struct sfs_holder *holder = sfs_state_holder(shuffle, copy->node);
        if (!holder)
            *(holder = &shuffle->holders[shuffle->holder_count++]) =
                (struct sfs_holder){copy->node, 0};
        if ((holder->copies += step) == 0)
            *holder = shuffle->holders[--shuffle->holder_count];
        sfs_state_member(at->state, copy->node)->copies += step;
    }
}

/* Tells the nodes whose copies `successor`, which may be NULL, does not keep. */
static void release_copies(struct sfs_state *state, const struct sfs_map *map,
                           const struct sfs_map *successor)
{
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        bool kept = false;
        for (size_t i = 0; successor && i < successor->copy_count; i++)
            kept |= successor->copies[i].node == copy->node &&
                    successor->copies[i].attempt == copy->attempt;
        sfs_state_member(state, copy->node)->copies_released += !kept;
    }
}

int sfs_apply_map(const struct sfs_target *at, const Sfs__Map *given)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_map map, before;
    SFS_TRY(sfs_map_from_message(given, &map, at->err));
    for (size_t i = 0; i < map.copy_count; i++) {
        if (!sfs_state_member(at->state, map.copies[i].node))
            return sfs_target_fail_misfit(at);
        SFS_TRY(SFS_GROW(shuffle->holders, shuffle->holder_capacity, shuffle->holder_count + i,
                         at->err));
    }
    bool replaces = sfs_map_table_find(&shuffle->maps, map.name, &before);
    size_t table_bytes = shuffle->maps.bytes;
    SFS_TRY(sfs_map_table_put(&shuffle->maps, &map, at->err));
    at->state->bytes += shuffle->maps.bytes - table_bytes;
    if (replaces) {
        before.name = map.name; /* its own lay in the table, which has changed */
        count_map(at, &before, -1);
        release_copies(at->state, &before, &map);
    }
    count_map(at, &map, 1);
    shuffle->progress.last_commit_ns = MAX(shuffle->progress.last_commit_ns, map.committed_ns);
    if (replaces)
        note_placement(at, shuffle);
    return 0;
}

int sfs_apply_map_removed(const struct sfs_target *at, const char *name)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_map map;
    if (!sfs_map_table_find(&shuffle->maps, name, &map))
        return sfs_target_fail_misfit(at);
    count_map(at, &map, -1);
    release_copies(at->state, &map, NULL);
    size_t table_bytes = shuffle->maps.bytes;
    sfs_name_table_remove(&shuffle->maps, name);
    at->state->bytes -= table_bytes - shuffle->maps.bytes;
    if (!sfs_state_has_totals(shuffle))
        sfs_state_clear_totals(at->state, &shuffle->totals);
    if (shuffle->with_records == 0)
        shuffle->totals.stamp = shuffle->stamp;
    return 0;
}

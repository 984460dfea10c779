#include "tracker/placement.h"

/* From the copy that is given up first to one that never is. */
enum worth { IS_DAMAGED, IS_OUT_OF_REACH, IS_LEAVING, LASTS };

static enum worth worth_of(const struct sfs_state *state, const struct sfs_copy *copy)
{
    const struct sfs_member_state *member = sfs_state_member(state, copy->node);
    if (copy->health == SFS_DAMAGED)
        return IS_DAMAGED;
    if (!member || member->presence != SFS__PRESENCE__ALIVE)
        return IS_OUT_OF_REACH;
    return member->duty == SFS__DUTY__SERVING ? LASTS : IS_LEAVING;
}

bool sfs_copy_lasts(const struct sfs_state *state, const struct sfs_copy *copy)
{
    return worth_of(state, copy) == LASTS;
}

static struct sfs_placement placement_with_object(const struct sfs_state *state,
                                                  const struct sfs_map *map)
{
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        struct sfs_member_state *member = sfs_state_member(state, copy->node);
        if (member && member->presence == SFS__PRESENCE__ALIVE && !sfs_copy_lasts(state, copy))
            return (struct sfs_placement){.source = member};
    }
    return (struct sfs_placement){0};
}

struct sfs_placement sfs_placement_of(const struct sfs_state *state,
                                      const struct sfs_shuffle_state *shuffle, struct sfs_map map)
{
    if (sfs_map_has_object(&map))
        return placement_with_object(state, &map);
    bool lacks_object = shuffle->settings.needs_object;
    size_t sound = 0, running = 0, lasting = 0, replicas = sfs_replicas_of(shuffle);
    const struct sfs_copy *source = NULL;
    for (const struct sfs_copy *copy = map.copies; copy < map.copies + map.copy_count; copy++) {
        enum worth worth = worth_of(state, copy);
        /* A node that is being drained does its own moving, so it knows what holds that up. */
        if (worth == IS_LEAVING || (worth == LASTS && !source))
            source = copy;
        sound += worth >= IS_LEAVING;
        running += worth >= IS_LEAVING && !sfs_state_member(state, copy->node)->stopped;
        lasting += worth == LASTS;
    }
    return (struct sfs_placement){.is_lost = sound == 0,
                                  .is_under_replicated =
                                      sound > 0 && (running < replicas || lacks_object),
                                  .source = source && (lasting < replicas || lacks_object)
                                                ? sfs_state_member(state, source->node)
                                                : NULL};
}

bool sfs_placement_add(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                       struct sfs_map *map, struct sfs_copy added)
{
    struct sfs_copy *least = NULL, *own = NULL;
    size_t on_nodes = 0;
    for (struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        if (sfs_is_object_store(copy->node))
            continue;
        on_nodes++;
        if (copy->node == added.node)
            own = copy;
        if (!least || worth_of(state, copy) < worth_of(state, least))
            least = copy;
    }
    struct sfs_copy *replaced = own ?: on_nodes < sfs_replicas_of(shuffle) ? NULL : least;
    if (!sfs_copy_lasts(state, &added) || (replaced && sfs_copy_lasts(state, replaced)))
        return false;
    *(replaced ?: &map->copies[map->copy_count++]) = added;
    return true;
}

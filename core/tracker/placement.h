/* Which copies a map should have. It has at most `replicas` of them, each on another node, and a
 * new one takes the place of one that does not last. An object store keeps copies of its own, so a
 * map with a sound object wants no others. Not thread-safe. */
#pragma once

#include "tracker/state.h"

static inline size_t sfs_replicas_of(const struct sfs_shuffle_state *shuffle)
{
    return shuffle->settings.replicas ?: 1;
}

/* Whether it is sound, and its node is alive and not being drained. */
bool sfs_copy_lasts(const struct sfs_state *state, const struct sfs_copy *copy);

struct sfs_placement {
    bool is_lost;
    bool is_under_replicated; /* not lost, but with too few sound copies on running nodes */
    /* If too few last, another copy is wanted, and this is the node to make it from. Of a map with
     * an object, it is a node that should give its copy up. Else NULL. */
    struct sfs_member_state *source;
};

struct sfs_placement sfs_placement_of(const struct sfs_state *state,
                                      const struct sfs_shuffle_state *shuffle, struct sfs_map map);

/* False, changing nothing, if the map has no use for it. The map must not have been located. */
bool sfs_placement_add(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                       struct sfs_map *map, struct sfs_copy added);

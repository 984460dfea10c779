/* A committed map, and the copies of it that nodes hold. */
#pragma once

#include "base/hash.h"

#include <string.h>

/* Besides those on nodes, a map can have one copy in an object store. */
enum { SFS_MOST_REPLICAS = 3, SFS_MOST_COPIES = SFS_MOST_REPLICAS + 1 };

/* An object store stands where a node would, with an id that no node can have. */
#define SFS_OBJECT_STORE_BIT ((uint64_t)1 << 63)

static inline uint64_t sfs_object_store_id(const char *location)
{
    return sfs_hash(location, strlen(location)) | SFS_OBJECT_STORE_BIT;
}

static inline bool sfs_is_object_store(uint64_t node)
{
    return node & SFS_OBJECT_STORE_BIT;
}

enum sfs_health {
    SFS_SOUND,
    SFS_DAMAGED,
    SFS_UNREACHABLE, /* sound, but its node is silent */
};

struct sfs_copy {
    uint64_t node, attempt;
    enum sfs_health health;
};

struct sfs_map {
    const char *name;
    uint64_t content; /* the same for as long as its bytes are, even if it is written again */
    uint64_t digest[2];
    uint64_t bytes, committed_ns;
    bool has_header;
    uint32_t absent_keys; /* bit i: none of its records has key field i */
    size_t copy_count;    /* at least 1 */
    struct sfs_copy copies[SFS_MOST_COPIES];
};

/* The copy that `reader` should try first: a sound one if there is any; its own if it can, and an
 * object last. */
static inline const struct sfs_copy *sfs_map_best_copy(const struct sfs_map *map, uint64_t reader)
{
    const struct sfs_copy *best = map->copies;
    for (const struct sfs_copy *copy = best + 1; copy < map->copies + map->copy_count; copy++)
        if (copy->health == SFS_SOUND &&
            (best->health != SFS_SOUND || copy->node == reader || sfs_is_object_store(best->node)))
            best = copy;
    return best;
}

/* The sound copy that follows the one on `node`, going round. NULL if there is no other. */
static inline const struct sfs_copy *sfs_copy_after(const struct sfs_copy *copies, size_t count,
                                                    uint64_t node)
{
    size_t at = 0;
    while (at < count && copies[at].node != node)
        at++;
    for (size_t step = 1; step <= count; step++) {
        const struct sfs_copy *copy = &copies[(at + step) % count];
        if (copy->health == SFS_SOUND && copy->node != node)
            return copy;
    }
    return NULL;
}

static inline size_t sfs_count_sound(const struct sfs_copy *copies, size_t count)
{
    size_t sound = 0;
    for (size_t i = 0; i < count; i++)
        sound += copies[i].health == SFS_SOUND;
    return sound;
}

static inline bool sfs_map_is_lost(const struct sfs_map *map)
{
    return sfs_map_best_copy(map, 0)->health != SFS_SOUND;
}

static inline bool sfs_map_has_attempt(const struct sfs_map *map, uint64_t attempt)
{
    for (size_t i = 0; i < map->copy_count; i++)
        if (map->copies[i].attempt == attempt)
            return true;
    return false;
}

/* The sound one, or NULL. */
static inline const struct sfs_copy *sfs_map_object(const struct sfs_map *map)
{
    for (size_t i = 0; i < map->copy_count; i++)
        if (sfs_is_object_store(map->copies[i].node) && map->copies[i].health == SFS_SOUND)
            return &map->copies[i];
    return NULL;
}

static inline bool sfs_map_has_object(const struct sfs_map *map)
{
    return sfs_map_object(map) != NULL;
}

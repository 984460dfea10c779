/* The random numbers of partitioner=random and order=random, one for each record in turn. They are
 * part of the contract: a seed gives the same shuffle in every release. */
#pragma once

#include "base/hash.h"

#include <string.h>

/* SplitMix64. */
struct sfs_lots {
    uint64_t start, drawn;
};

/* Those that choose the partitions of a map's records. */
static inline struct sfs_lots sfs_lots_of_map(uint64_t seed, const char *map)
{
    return (struct sfs_lots){sfs_mix(sfs_mix(seed) ^ sfs_hash(map, strlen(map)))};
}

/* Those that place a block's records in their partition. */
static inline struct sfs_lots sfs_lots_of_block(uint64_t seed, const char *map, uint32_t partition)
{
    return (struct sfs_lots){sfs_mix(sfs_lots_of_map(seed, map).start ^ sfs_mix(partition))};
}

static inline uint64_t sfs_lots_draw(struct sfs_lots *lots)
{
    return sfs_mix(lots->start + lots->drawn++ * 0x9e3779b97f4a7c15U);
}

#include "heavy_hitters.h"

#include <sys/param.h>

static size_t first_slot(uint64_t hash)
{
    return hash % SFS_HITTER_SETS * SFS_HITTER_WAYS;
}

ssize_t sfs_heavy_hitters_find(const struct sfs_heavy_hitters *hitters, uint64_t hash)
{
    for (size_t slot = first_slot(hash); slot < first_slot(hash) + SFS_HITTER_WAYS; slot++)
        if (hitters->hashes[slot] == hash && hitters->weights[slot] > 0)
            return (ssize_t)slot;
    return -1;
}

void sfs_heavy_hitters_add(struct sfs_heavy_hitters *hitters, uint64_t hash, uint64_t weight)
{
    ssize_t known = sfs_heavy_hitters_find(hitters, hash);
    if (known >= 0) {
        hitters->weights[known] += weight;
        return;
    }
    uint64_t *weights = hitters->weights + first_slot(hash);
    size_t lightest = 0;
    for (size_t way = 1; way < SFS_HITTER_WAYS; way++)
        lightest = weights[way] < weights[lightest] ? way : lightest;
    uint64_t cancelled = MIN(weight, weights[lightest]);
    for (size_t way = 0; way < SFS_HITTER_WAYS; way++)
        weights[way] -= cancelled;
    if (weight > cancelled) {
        hitters->hashes[first_slot(hash) + lightest] = hash;
        weights[lightest] = weight - cancelled;
    }
}

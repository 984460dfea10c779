/* Finds the heavy items of a stream in fixed memory: a weighted Misra-Gries summary for each of
 * many sets, among which the items' hashes divide them. An item with more than a ninth of its set's
 * weight is certain to have a slot at the end. Zero-initialise it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum {
    SFS_HITTER_SETS = 256,
    SFS_HITTER_WAYS = 8,
    SFS_HITTER_SLOTS = SFS_HITTER_SETS * SFS_HITTER_WAYS
};

struct sfs_heavy_hitters {
    uint64_t hashes[SFS_HITTER_SLOTS], weights[SFS_HITTER_SLOTS]; /* a free slot weighs 0 */
};

void sfs_heavy_hitters_add(struct sfs_heavy_hitters *hitters, uint64_t hash, uint64_t weight);
/* The item's slot, or -1. */
ssize_t sfs_heavy_hitters_find(const struct sfs_heavy_hitters *hitters, uint64_t hash);

/* Estimates how many different hashes it has seen, to within a few percent: HyperLogLog, without
 * its correction for small numbers, so that it never says less than about 700. Zero-initialise it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { SFS_CENSUS_BITS = 10, SFS_CENSUS_SIZE = 1 << SFS_CENSUS_BITS };

struct sfs_census {
    uint8_t most_zeros[SFS_CENSUS_SIZE]; /* plus one, after the bits that choose the place */
};

static inline void sfs_census_add(struct sfs_census *census, uint64_t hash)
{
    uint8_t *most = &census->most_zeros[hash >> (64 - SFS_CENSUS_BITS)];
    uint8_t zeros = (uint8_t)(__builtin_clzll(hash << SFS_CENSUS_BITS | 2) + 1);
    if (zeros > *most)
        *most = zeros;
}

static inline size_t sfs_census_estimate(const struct sfs_census *census)
{
    double sum = 0;
    for (size_t i = 0; i < SFS_CENSUS_SIZE; i++)
        sum += (double)(UINT64_C(1) << (63 - census->most_zeros[i]));
    return (size_t)(0.72 * SFS_CENSUS_SIZE * SFS_CENSUS_SIZE * 0x1p63 / sum);
}

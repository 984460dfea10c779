/* Decoded sizes by partition, of one map or summed over all. Empty partitions are left out. */
#pragma once

#include "base/wire.h"

struct sfs_block_size {
    uint32_t partition;
    uint64_t bytes, records;
};

/* Zero-initialise it. */
struct sfs_sizes {
    struct sfs_block_size *blocks; /* in partition order */
    size_t count, capacity;
};

#define SFS_AUTO_SIZES SFS_AUTO(sfs_sizes_free)

void sfs_sizes_free(struct sfs_sizes *sizes);

/* Adds to the last block, or starts a later one. */
int sfs_sizes_add(struct sfs_sizes *sizes, struct sfs_block_size size, struct sfs_error *err);
/* The index of the first block at or after this partition. */
size_t sfs_sizes_search(const struct sfs_sizes *sizes, uint32_t partition);
/* Of partitions from `first` up to but not including `end`. */
uint64_t sfs_sizes_bytes(const struct sfs_sizes *sizes, uint32_t first, uint32_t end);

void sfs_sizes_encode(const struct sfs_sizes *sizes, struct sfs_buffer *out);
int sfs_sizes_decode(struct sfs_slice encoded, uint64_t partitions, struct sfs_sizes *sizes,
                     struct sfs_error *err);

/* Running sums are kept in an array with a place for every partition. */
void sfs_sizes_sum_into(const struct sfs_sizes *sizes, struct sfs_block_size *sums);
void sfs_sums_encode(const struct sfs_block_size *sums, size_t count, struct sfs_buffer *out);

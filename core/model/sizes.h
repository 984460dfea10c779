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

/* Reads encoded sizes where they lie. Set `in.rest`, and zero the rest. */
struct sfs_size_reader {
    struct sfs_cursor in;
    uint32_t next_partition;
};

/* False at the end, and at a malformed entry. */
bool sfs_sizes_next(struct sfs_size_reader *reader, struct sfs_block_size *size);
/* EPROTO unless they are well formed and fit so many partitions. Sums their bytes. */
int sfs_sizes_check(struct sfs_slice encoded, uint64_t partitions, uint64_t *bytes,
                    struct sfs_error *err);

/* Running sums, with a place for every partition. Zero-initialise all but `partitions`. */
struct sfs_tally {
    uint64_t partitions;
    struct sfs_sum {
        uint64_t bytes, records;
    } * sums; /* NULL until something is added */
};

void sfs_tally_clear(struct sfs_tally *tally);
int sfs_tally_add(struct sfs_tally *tally, struct sfs_slice encoded, struct sfs_error *err);
void sfs_tally_encode(const struct sfs_tally *tally, struct sfs_buffer *out);

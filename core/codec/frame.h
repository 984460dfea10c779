#pragma once

#include <stdint.h>

/* One independently encoded piece of a block. */
struct sfs_frame {
    uint32_t partition;
    uint32_t raw_length, stored_length;
    uint32_t records;       /* that start in this frame */
    uint64_t raw_offset;    /* within the block */
    uint64_t stored_offset; /* within the file that holds the block */
    uint64_t hash;          /* XXH3 of the stored bytes */
};

/* For qsort: by partition, then offset. */
static inline int sfs_frame_compare(const void *a, const void *b)
{
    const struct sfs_frame *left = a, *right = b;
    if (left->partition != right->partition)
        return left->partition < right->partition ? -1 : 1;
    return (left->raw_offset > right->raw_offset) - (left->raw_offset < right->raw_offset);
}

/* Passes on the first few entries of each key, out of sorted ones whose keys are of the kind
 * SFS_KEY_RANKED. It holds no records, so any limit costs the same memory. */
#pragma once

#include "base/buffer.h"
#include "sort/entry.h"

/* Set the first three fields. */
struct sfs_limiter {
    uint64_t most;
    sfs_entry_fn *emit;
    void *context;
    uint64_t seen; /* of this partition and group */
    uint32_t partition;
    struct sfs_buffer group;
};

sfs_entry_fn sfs_limiter_add;
void sfs_limiter_free(struct sfs_limiter *limiter);
#define SFS_AUTO_LIMITER SFS_AUTO(sfs_limiter_free)

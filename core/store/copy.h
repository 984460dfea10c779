/* Makes an output from a peer's. Frames are checked against their hashes and stored as they come,
 * without being decoded. Thread-safe. */
#pragma once

#include "store/output.h"

/* Other threads may read it while the copy is made. */
struct sfs_copy_progress {
    _Atomic int64_t moved_ms; /* when a frame last came, or was held back for the rate */
    _Atomic uint64_t stored_bytes;
};

struct sfs_copy_source {
    struct sfs_block_source *blocks;
    uint64_t node, attempt;
    uint64_t bytes_per_second; /* as stored; 0 for no limit */
    struct sfs_wait wait;      /* whose deadline is set anew for each request */
    int64_t timeout_ms;
};

/* Appends every frame to an output of the joined layout. */
int sfs_output_copy(struct sfs_output *output, const struct sfs_copy_source *source,
                    struct sfs_copy_progress *progress, struct sfs_error *err);

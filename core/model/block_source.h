/* Where blocks come from: this node's store, a peer's, or an object store. The caller retries.
 * Thread-safe. */
#pragma once

#include "base/wait.h"
#include "model/sizes.h"
#include "shufflefs_plugin.h"

/* The most that one request may ask for. */
enum { SFS_MOST_PIECES = 4096, SFS_MOST_REQUEST_BYTES = 64 << 20 };

/* Decoded bytes of one block. */
struct sfs_piece {
    uint64_t attempt;
    uint32_t partition;
    uint64_t offset, length;
    char *out;
    /* For the reader's own use. */
    uint64_t node;
    const struct sfs_roster_entry *map;
    bool done, needs_other_copy;
    bool is_damaged; /* the source of objects says so, since no node would tell the tracker */
};

#define SFS_UNKNOWN_PIECE SIZE_MAX

struct sfs_frame;
/* `stored` has not been checked against the frame's hash. */
typedef int sfs_stored_frame_fn(void *context, const struct sfs_frame *frame, const char *stored,
                                struct sfs_error *err);

struct sfs_block_request {
    uint64_t node, shuffle;
    const struct shufflefs_codec *codec;
    struct sfs_piece *pieces;
    size_t count;
    bool suspicious; /* an earlier reply was bad, so the owner should check its own bytes */
    const struct sfs_wait *wait;
    struct sfs_sizes *sizes; /* for SFS_BLOCKS_LIST */
    /* After a failure: a piece that could not be had, or SFS_UNKNOWN_PIECE if a peer did not say.
     */
    size_t culprit;
    /* If set, a read from a peer fills nothing, and gives this each frame as it is stored. */
    sfs_stored_frame_fn *take_frame;
    void *context;
};

enum sfs_block_operation {
    SFS_BLOCKS_READ,    /* fills each piece's `out` with verified bytes */
    SFS_BLOCKS_MEASURE, /* sets each piece's `length` to that of its whole block */
    SFS_BLOCKS_LIST,    /* fills `sizes` for the map of the one piece */
    SFS_BLOCK_OPERATIONS
};

struct sfs_block_source {
    int (*run)(struct sfs_block_source *source, enum sfs_block_operation operation,
               struct sfs_block_request *request, struct sfs_error *err);
};

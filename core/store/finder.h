/* Finds and reads the frames of one shuffle's blocks, wherever a merge has put them. It keeps its
 * place, so the next map's block in a merged file costs no search and no lock. A failure that
 * proves an output damaged marks it so. Not thread-safe. */
#pragma once

#include "store/spans.h"
#include "store/tables.h"

/* Set the first two fields, or to read objects the first four, and zero the rest. */
struct sfs_finder {
    struct sfs_store *store;
    uint64_t shuffle;
    struct sfs_volume *bucket;
    const struct sfs_wait *wait;
    struct sfs_table *table;
    size_t member;
    struct sfs_page *page;
    size_t page_index, frame_index;
};

#define SFS_AUTO_FINDER SFS_AUTO(sfs_finder_clear)

/* Lets go of what it holds. It can be used again. */
void sfs_finder_clear(struct sfs_finder *finder);

/* Sets `table` and `member`. ESTALE if the store does not hold that attempt. */
int sfs_finder_open(struct sfs_finder *finder, uint64_t attempt, struct sfs_error *err);

int sfs_finder_measure(struct sfs_finder *finder, uint64_t attempt, uint32_t partition,
                       uint64_t *length, struct sfs_error *err);

/* A byte of the pieces of a request. */
struct sfs_progress {
    size_t piece;
    uint64_t covered; /* of its bytes */
};

/* Gives the frame that holds that byte, and its stored bytes as a span that lacks only `out`.
 * EINVAL if the piece reaches past its block. */
int sfs_finder_frame(struct sfs_finder *finder, struct sfs_block_request *request,
                     struct sfs_progress at, struct sfs_frame *frame, struct sfs_span *span,
                     struct sfs_error *err);

/* Moves past that frame. */
static inline void sfs_progress_pass(struct sfs_progress *at, const struct sfs_piece *pieces,
                                     const struct sfs_frame *frame)
{
    at->covered = frame->raw_offset + frame->raw_length - pieces[at->piece].offset;
    if (at->covered >= pieces[at->piece].length)
        *at = (struct sfs_progress){at->piece + 1};
}

/* As sfs_spans_read. Returns 1 if a merge has come between, so that they must be found again. */
int sfs_finder_read(struct sfs_finder *finder, struct sfs_block_request *request,
                    struct sfs_span *spans, size_t count, struct sfs_error *err);
/* For a span whose bytes could not be read, or were wrong. Returns 1 or -1, as above. */
int sfs_finder_blame(struct sfs_finder *finder, struct sfs_block_request *request,
                     const struct sfs_span *span, struct sfs_error *err);

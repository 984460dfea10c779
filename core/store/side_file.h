/* The side file: what Spark's index lacks. docs/store-format.md gives its bytes. */
#pragma once

#include "codec/digest.h"
#include "model/names.h"
#include "model/settings.h"
#include "model/sizes.h"
#include "store/frame_table.h"

enum sfs_layout {
    SFS_LAYOUT_JOINED,       /* one data file and an index */
    SFS_LAYOUT_BLOCK_FILES,  /* a file for each block */
    SFS_LAYOUT_CONSOLIDATED, /* appended to a group's file for each partition */
};

struct sfs_side_file {
    struct sfs_frame *frames; /* by partition, then offset */
    size_t frame_count;
    uint64_t shuffle, attempt;
    uint64_t partitions, layout, group;
    uint64_t index_hash; /* XXH3 of the index file */
    struct sfs_digest digest;
    char name[SFS_NAME_SIZE], codec[SFS_PLUGIN_NAME_SIZE];
    uint64_t stored_bytes; /* of all frames; decoding sets it */
};

void sfs_side_file_free(struct sfs_side_file *side);
void sfs_side_file_encode(const struct sfs_side_file *side, struct sfs_buffer *out);
/* EIO if it is damaged; ENOTSUP if it is of a later version. */
int sfs_side_file_decode(struct sfs_slice bytes, struct sfs_side_file *side, struct sfs_error *err);

/* The head is all that comes before a table of several pages, or else the whole file. This gives
 * its length from the file's first SFS_PEEK_SIZE bytes, and UINT64_MAX for the whole file. */
uint64_t sfs_side_file_head_length(struct sfs_slice start);
enum { SFS_PEEK_SIZE = 9 << 10 }; /* any side file of one page */
/* Leaves `side->frames` NULL unless the head has them. The caller frees the outline's marks. */
int sfs_side_file_decode_head(struct sfs_slice head, struct sfs_side_file *side,
                              struct sfs_outline *outline, struct sfs_error *err);

/* What the output's files take, but for the few bytes of a head. */
static inline uint64_t sfs_side_file_footprint(const struct sfs_side_file *side)
{
    return side->stored_bytes + side->frame_count * SFS_FRAME_RECORD_SIZE +
           (side->layout == SFS_LAYOUT_JOINED ? 8 * (side->partitions + 1) : 0);
}

int sfs_side_file_sizes(const struct sfs_side_file *side, struct sfs_sizes *sizes,
                        struct sfs_error *err);
/* The index after the frames, from `first` on, that share its file. */
size_t sfs_side_file_end_of_file(const struct sfs_side_file *side, size_t first);

/* The side file: what Spark's index lacks. docs/store-format.md gives its bytes. */
#pragma once

#include "codec/digest.h"
#include "codec/frame.h"
#include "model/names.h"
#include "model/settings.h"
#include "model/sizes.h"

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
};

void sfs_side_file_free(struct sfs_side_file *side);
void sfs_side_file_encode(const struct sfs_side_file *side, struct sfs_buffer *out);
/* EIO if it is damaged; ENOTSUP if it is of a later version. */
int sfs_side_file_decode(struct sfs_slice bytes, struct sfs_side_file *side, struct sfs_error *err);

/* The index of the first frame that ends after this offset of this block, or of a later block's
 * first frame, or frame_count. */
size_t sfs_side_file_search(const struct sfs_side_file *side, uint32_t partition, uint64_t offset);
/* Starts to fetch the memory that a search for this block is likely to touch. */
void sfs_side_file_prefetch(const struct sfs_side_file *side, uint32_t partition);
uint64_t sfs_side_file_block_size(const struct sfs_side_file *side, uint32_t partition);
int sfs_side_file_sizes(const struct sfs_side_file *side, struct sfs_sizes *sizes,
                        struct sfs_error *err);
/* The index after the frames, from `first` on, that share its file. */
size_t sfs_side_file_end_of_file(const struct sfs_side_file *side, size_t first);

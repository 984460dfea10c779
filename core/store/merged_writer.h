/* Writes a merged file: its table and its frames' bytes as they come, and its head at the end. Not
 * thread-safe. */
#pragma once

#include "store/merged_file.h"
#include "volume/volume.h"

/* The bytes go out in whole, aligned pieces of this size, which the page cache takes fastest. */
#define SFS_MERGED_WRITE_SIZE (256 * SFS_KIB)

struct sfs_merged_writer {
    struct sfs_volume_file *file;
    struct sfs_merged_head *head;
    size_t frame_count;
    uint64_t written, position; /* the bytes between the two are in `bytes` */
    struct sfs_frame page[SFS_PAGE_FRAMES];
    char bytes[SFS_MERGED_WRITE_SIZE];
};

/* The head lists the members; this gives it its outline. The writer borrows both. */
int sfs_merged_writer_start(struct sfs_merged_writer *writer, struct sfs_volume_file *file,
                            struct sfs_merged_head *head, struct sfs_error *err);
/* Frames come in order of partition, member and offset. `frame.partition` tells the first two. */
int sfs_merged_writer_list(struct sfs_merged_writer *writer, struct sfs_frame frame,
                           struct sfs_error *err);
/* The stored bytes of the frame that was listed last, in any number of pieces. */
int sfs_merged_writer_append(struct sfs_merged_writer *writer, struct sfs_slice bytes,
                             struct sfs_error *err);
/* EIO unless the frames are as many and as long as the head says. */
int sfs_merged_writer_finish(struct sfs_merged_writer *writer, struct sfs_error *err);

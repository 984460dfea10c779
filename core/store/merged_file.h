/* A merged file holds the blocks of many small maps, partition by partition: a head, a table of
 * frames, and their bytes. It never changes. docs/store-format.md gives its bytes. */
#pragma once

#include "store/side_file.h"

/* The low bits of a frame's `partition` there are its map's place among the members. */
enum { SFS_MEMBER_BITS = 8, SFS_MOST_MEMBERS = 1 << SFS_MEMBER_BITS };

struct sfs_member {
    uint64_t attempt, frame_count, stored_bytes;
    struct sfs_digest digest;
    char name[SFS_NAME_SIZE];
};

static inline uint64_t sfs_member_footprint(const struct sfs_member *member)
{
    return member->stored_bytes + member->frame_count * SFS_FRAME_RECORD_SIZE;
}

struct sfs_merged_head {
    uint64_t shuffle, generation, partitions;
    char codec[SFS_PLUGIN_NAME_SIZE];
    struct sfs_member *members; /* in name order, and at least one */
    size_t member_count;
    struct sfs_outline outline;
};

void sfs_merged_head_free(struct sfs_merged_head *head);
/* Its length does not depend on the values of the marks. */
void sfs_merged_head_encode(const struct sfs_merged_head *head, struct sfs_buffer *out);
/* From the file's first SFS_PEEK_SIZE bytes. */
uint64_t sfs_merged_head_length(struct sfs_slice start);
/* EIO if it is damaged; ENOTSUP if it is of a later version. */
int sfs_merged_head_decode(struct sfs_slice bytes, struct sfs_merged_head *head,
                           struct sfs_error *err);

uint64_t sfs_merged_file_length(const struct sfs_merged_head *head);

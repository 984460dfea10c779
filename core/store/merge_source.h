/* One input of a merge, read from front to back: a map's own files, or a merged file that is being
 * rewritten. A failure that proves it damaged marks it so. Not thread-safe. */
#pragma once

#include "store/merged_writer.h"
#include "store/tables.h"

enum { SFS_LEFT_OUT = -1 };

struct sfs_merge_source {
    struct sfs_table *table;
    struct sfs_member *members;
    uint64_t attempt; /* one that is still wanted of it */
    /* The merge sets these before the first copy. */
    const int *places; /* of each member in the new file, or SFS_LEFT_OUT */
    char *buffer;
    size_t buffer_size;

    uint32_t partition; /* none of the frames that are left has an earlier one */
    size_t next_frame;
    struct sfs_page *page;
    uint64_t buffer_start, buffer_end; /* in the file */
};

#define SFS_SOURCE_ENDED UINT32_MAX /* as its `partition` */

int sfs_merge_source_open(struct sfs_merge_source *source, struct sfs_store *store,
                          struct sfs_table_id id, uint64_t attempt, struct sfs_error *err);
void sfs_merge_source_close(struct sfs_merge_source *source);

/* Copies the frames of `source->partition`, and moves that on. Their checksums go with them, so
 * they need no checking here: damage stays that of its own map. */
int sfs_merge_source_copy(struct sfs_merge_source *source, struct sfs_merged_writer *writer,
                          struct sfs_error *err);

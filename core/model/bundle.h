/* A block of format=files is a bundle: a list of files, and then their bytes. The list is padded,
 * so that a first read of a fixed length mostly gets all of it, and nothing else. */
#pragma once

#include "base/wire.h"
#include "model/names.h"

enum {
    SFS_BUNDLE_LIST_STEP = 512, /* the list's length is a multiple of this */
    SFS_MOST_BUNDLED_FILES = 4096,
    SFS_LONGEST_BUNDLED_NAME = NAME_MAX - 7, /* a partition puts the map's number before it */
};

struct sfs_bundled_file {
    char name[SFS_LONGEST_BUNDLED_NAME + 1];
    uint64_t offset, size; /* within the block */
};

/* These three fill an empty buffer with a list. */
void sfs_bundle_list_begin(struct sfs_buffer *list, size_t count);
void sfs_bundle_list_add(struct sfs_buffer *list, const char *name, uint64_t size);
int sfs_bundle_list_end(struct sfs_buffer *list, struct sfs_error *err);

/* From a block's first SFS_BUNDLE_LIST_STEP bytes. EIO unless it is a length that a list can have.
 */
int sfs_bundle_list_length(const char *start, uint64_t block_length, size_t *length,
                           struct sfs_error *err);
/* EIO unless the list is well formed, and its files fill the block. */
int sfs_bundle_list_check(struct sfs_slice list, uint64_t block_length, struct sfs_error *err);

struct sfs_bundle_cursor {
    struct sfs_cursor in;
    uint64_t files_left, offset;
};

struct sfs_bundle_cursor sfs_bundle_start(struct sfs_slice list);
/* False at the end, and at a malformed entry. */
bool sfs_bundle_next(struct sfs_bundle_cursor *cursor, struct sfs_bundled_file *file);

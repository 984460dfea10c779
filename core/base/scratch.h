/* A temporary file that is appended to and read back. It is made at the first write, and can be
 * closed between uses, so that idle writers hold no descriptors. Not thread-safe. */
#pragma once

#include "base/io.h"

struct sfs_scratch {
    int dir_fd, fd;
    char name[32]; /* empty until the file exists */
    uint64_t size;
};

#define SFS_SCRATCH(directory) ((struct sfs_scratch){.dir_fd = (directory), .fd = -1})

int sfs_scratch_append(struct sfs_scratch *file, struct sfs_slice bytes, struct sfs_error *err);
int sfs_scratch_read(struct sfs_scratch *file, void *bytes, size_t length, uint64_t offset,
                     struct sfs_error *err);
int sfs_scratch_close(struct sfs_scratch *file, struct sfs_error *err);
/* It can be written afresh afterwards. */
void sfs_scratch_remove(struct sfs_scratch *file);

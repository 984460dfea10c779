/* A temporary file that only grows. It is made by the first append, and lies in segments, so that
 * it spreads over the disks and can outgrow any one. It holds a descriptor only from a read or an
 * append until sfs_scratch_close, so that any number can exist. Not thread-safe. */
#pragma once

#include "volume/disks.h"

/* Where temporary files go, and who pays for them. */
struct sfs_scratch_space {
    struct sfs_disks *disks;
    /* Is told of bytes before they are added, which it may refuse, and after they are removed. May
     * be NULL. */
    int (*charge)(struct sfs_scratch_space *space, int64_t bytes, struct sfs_error *err);
};

struct sfs_scratch {
    struct sfs_scratch_space *space;
    struct sfs_scratch_segment *segments;
    size_t count, capacity;
    struct sfs_volume_file *open; /* NULL, or that of the segment `open_index` */
    size_t open_index;
    bool open_is_written;
    uint64_t size;
};

#define SFS_SCRATCH(scratch_space) ((struct sfs_scratch){scratch_space})

int sfs_scratch_append(struct sfs_scratch *file, struct sfs_slice bytes, struct sfs_error *err);
int sfs_scratch_read(struct sfs_scratch *file, void *bytes, size_t length, uint64_t offset,
                     struct sfs_error *err);
/* For a file that no longer changes. It keeps no descriptor, and any thread may call it. */
int sfs_scratch_read_shared(const struct sfs_scratch *file, void *bytes, size_t length,
                            uint64_t offset, struct sfs_error *err);
int sfs_scratch_close(struct sfs_scratch *file, struct sfs_error *err);
/* It can be written afresh afterwards. */
void sfs_scratch_remove(struct sfs_scratch *file);

#include "base/scratch.h"

#include <stdatomic.h>
#include <stdio.h>

static int ensure_open(struct sfs_scratch *file, struct sfs_error *err)
{
    static atomic_ulong serial;
    if (file->fd >= 0)
        return 0;
    int flags = file->name[0] ? O_RDWR : O_RDWR | O_CREAT | O_TRUNC;
    if (!file->name[0])
        (void)snprintf(file->name, sizeof file->name, "scratch-%lu", ++serial);
    file->fd = sfs_open(file->dir_fd, file->name, flags, err);
    return file->fd < 0 ? -1 : 0;
}

int sfs_scratch_append(struct sfs_scratch *file, struct sfs_slice bytes, struct sfs_error *err)
{
    SFS_TRY(ensure_open(file, err));
    SFS_TRY(sfs_write_at(file->fd, bytes.bytes, bytes.length, file->size, file->name, err));
    file->size += bytes.length;
    return 0;
}

int sfs_scratch_read(struct sfs_scratch *file, void *bytes, size_t length, uint64_t offset,
                     struct sfs_error *err)
{
    SFS_TRY(ensure_open(file, err));
    return sfs_read_at(file->fd, bytes, length, offset, file->name, err);
}

int sfs_scratch_close(struct sfs_scratch *file, struct sfs_error *err)
{
    return file->fd < 0 ? 0 : sfs_close_written(&file->fd, file->name, err);
}

void sfs_scratch_remove(struct sfs_scratch *file)
{
    sfs_scope_close(&file->fd);
    if (file->name[0])
        sfs_discard(file->dir_fd, file->name);
    *file = SFS_SCRATCH(file->dir_fd);
}

#include "volume/volume.h"

#include "base/log.h"

int sfs_volume_read(struct sfs_volume_file *file, void *bytes, size_t length, uint64_t offset,
                    struct sfs_error *err)
{
    return file->volume->kind->read_at(file, &(struct iovec){bytes, length}, length > 0, offset,
                                       err);
}

int sfs_volume_write(struct sfs_volume_file *file, struct sfs_slice bytes, uint64_t offset,
                     struct sfs_error *err)
{
    struct iovec whole = {(void *)bytes.bytes, bytes.length};
    return file->volume->kind->write_at(file, &whole, bytes.length > 0, offset, err);
}

int sfs_volume_finish(struct sfs_volume_file **file, struct sfs_error *err)
{
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *written = SFS_TAKE(*file);
    return written->volume->kind->finish(written, err);
}

int sfs_volume_read_file(struct sfs_volume *volume, const char *name, size_t limit,
                         struct sfs_buffer *out, struct sfs_error *err)
{
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *file =
        sfs_volume_open(volume, name, SFS_OPEN_READ, err);
    uint64_t size;
    if (!file || sfs_volume_size(file, &size, err) < 0)
        return -1;
    if (size > limit)
        return SFS_FAIL(err, EFBIG, "%s is longer than %zu bytes", name, limit);
    char *room = sfs_buffer_room(out, size);
    if (!room)
        return SFS_FAIL_MEMORY(err);
    SFS_TRY(sfs_volume_read(file, room, size, 0, err));
    out->length += size;
    return 0;
}

int sfs_volume_write_file(struct sfs_volume *volume, const char *name, struct sfs_slice content,
                          struct sfs_error *err)
{
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *file =
        sfs_volume_open(volume, name, SFS_OPEN_REPLACE, err);
    if (!file || sfs_volume_write(file, content, 0, err) < 0)
        return -1;
    return sfs_volume_finish(&file, err);
}

void sfs_volume_discard(struct sfs_volume *volume, const char *name)
{
    struct sfs_error err;
    if (volume->kind->remove(volume, name, NULL, &err) < 0)
        sfs_log("%s", err.message);
}

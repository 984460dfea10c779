#include "store/identity.h"

#include "base/io.h"
#include "base/wire.h"

#include <inttypes.h>

/* The size is fixed and within one sector, so that a write replaces all of it or nothing. */
enum { STORE_FORMAT = 2, FILE_SIZE = 128 };
static const char magic[] = "shufflefs store";

int sfs_identity_load(int store_fd, struct sfs_identity *identity, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer file = {0};
    SFS_TRY(sfs_read_file(store_fd, SFS_IDENTITY_FILE, 64 * SFS_KIB, &file, err));
    struct sfs_cursor in = {sfs_buffer_slice(&file)};
    bool intact = sfs_checksum_strip(&in.rest) && sfs_slice_is(sfs_get_bytes(&in), magic);
    uint64_t format = sfs_get_number(&in);
    if (intact && format > STORE_FORMAT)
        return SFS_FAIL(err, ENOTSUP,
                        "it has format %" PRIu64 ", newer than the %d that this release reads; "
                        "upgrade shufflefs",
                        format, STORE_FORMAT);
    identity->node = sfs_get_number(&in);
    identity->cluster = sfs_get_number(&in);
    identity->seen.run = sfs_get_number(&in);
    identity->seen.run_id = sfs_get_number(&in);
    identity->seen.sequence = sfs_get_number(&in);
    identity->is_further_disk = format > 1 && sfs_get_number(&in);
    if (!intact || in.failed)
        return SFS_FAIL(err, EIO, "its file '%s' is damaged", SFS_IDENTITY_FILE);
    return 0;
}

int sfs_identity_save(int store_fd, const struct sfs_identity *identity, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer file = {0};
    sfs_put_text(&file, magic);
    sfs_put_number(&file, STORE_FORMAT);
    sfs_put_number(&file, identity->node);
    sfs_put_number(&file, identity->cluster);
    sfs_put_number(&file, identity->seen.run);
    sfs_put_number(&file, identity->seen.run_id);
    sfs_put_number(&file, identity->seen.sequence);
    sfs_put_number(&file, identity->is_further_disk);
    while (!file.failed && file.length < FILE_SIZE - SFS_CHECKSUM_SIZE)
        sfs_buffer_put(&file, 0);
    sfs_checksum_append(&file, 0);
    SFS_TRY(sfs_buffer_check(&file, err));
    uint64_t size = 0;
    SFS_AUTO_FD int fd = sfs_open(store_fd, SFS_IDENTITY_FILE, O_WRONLY, err);
    if (fd < 0 ? err->code != ENOENT : sfs_file_size(fd, SFS_IDENTITY_FILE, &size, err) < 0)
        return -1;
    if (size == FILE_SIZE)
        return sfs_write_at(fd, file.bytes, file.length, 0, SFS_IDENTITY_FILE, err);
    return sfs_replace_file(store_fd, SFS_IDENTITY_FILE, sfs_buffer_slice(&file), err);
}

int sfs_identity_sync(int store_fd, struct sfs_error *err)
{
    return sfs_sync_path(store_fd, SFS_IDENTITY_FILE, err);
}

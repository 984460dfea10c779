#include "store/files.h"

#include "base/io.h"
#include "store/paths.h"

#include <inttypes.h>
#include <sys/stat.h>

int sfs_store_read_side_file(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                             struct sfs_side_file *side, struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of_map(shuffle, attempt, "meta");
    SFS_AUTO_BUFFER struct sfs_buffer file = {0};
    SFS_TRY(sfs_read_file(store->shuffles_fd, path.text, 4 * SFS_GIB, &file, err));
    if (sfs_side_file_decode(sfs_buffer_slice(&file), side, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s", path.text);
    if (side->shuffle != shuffle || side->attempt != attempt)
        return SFS_FAIL(err, EIO, "%s describes another map", path.text);
    return 0;
}

int sfs_store_check_index(struct sfs_store *store, const struct sfs_side_file *side,
                          struct sfs_error *err)
{
    if (side->layout != SFS_LAYOUT_JOINED)
        return 0;
    struct sfs_path path = sfs_path_of_map(side->shuffle, side->attempt, "index");
    SFS_AUTO_BUFFER struct sfs_buffer index = {0};
    SFS_TRY(sfs_read_file(store->shuffles_fd, path.text, 8 * (side->partitions + 1), &index, err));
    if (sfs_hash(index.bytes, index.length) != side->index_hash)
        return SFS_FAIL(err, EIO, "%s does not match its checksum", path.text);
    return 0;
}

int sfs_store_check_length(struct sfs_store *store, const struct sfs_side_file *side,
                           const struct sfs_frame *last, struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of_block(side, last->partition);
    struct stat status;
    if (fstatat(store->shuffles_fd, path.text, &status, 0) < 0)
        return SFS_FAIL_ERRNO(err, "cannot examine %s", path.text);
    uint64_t size = (uint64_t)status.st_size, end = last->stored_offset + last->stored_length;
    if (size < end || (size > end && side->layout != SFS_LAYOUT_CONSOLIDATED))
        return SFS_FAIL(err, EIO, "%s has %" PRIu64 " bytes instead of %" PRIu64, path.text, size,
                        end);
    return 0;
}

bool sfs_is_damage(const struct sfs_error *err)
{
    return err->code == EIO || err->code == ENOENT || err->code == EFBIG || err->code == EISDIR ||
           err->code == EBADMSG || err->code == EUCLEAN;
}

struct sfs_cache_key sfs_descriptor_key(const struct sfs_side_file *side, uint32_t partition)
{
    return (struct sfs_cache_key){side->shuffle, side->group ?: side->attempt,
                                  side->layout == SFS_LAYOUT_JOINED ? 0 : partition};
}

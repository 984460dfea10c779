#include "store/files.h"

#include "base/io.h"

#include <inttypes.h>
#include <sys/stat.h>

#define LONGEST_SIDE_FILE (4 * SFS_GIB)

static int check_describes(const struct sfs_side_file *side, uint64_t shuffle, uint64_t attempt,
                           const char *path, struct sfs_error *err)
{
    if (side->shuffle != shuffle || side->attempt != attempt)
        return SFS_FAIL(err, EIO, "%s describes another map", path);
    return 0;
}

int sfs_store_read_side_file(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                             struct sfs_side_file *side, struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of(sfs_file_of_map(shuffle, attempt, SFS_FILE_SIDE));
    SFS_AUTO_BUFFER struct sfs_buffer file = {0};
    SFS_TRY(sfs_read_file(store->shuffles_fd, path.text, LONGEST_SIDE_FILE, &file, err));
    if (sfs_side_file_decode(sfs_buffer_slice(&file), side, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s", path.text);
    return check_describes(side, shuffle, attempt, path.text, err);
}

static int read_up_to(int fd, const char *path, uint64_t length, struct sfs_buffer *out,
                      struct sfs_error *err)
{
    if (length > LONGEST_SIDE_FILE)
        return SFS_FAIL(err, EFBIG, "%s is longer than %zu bytes", path, LONGEST_SIDE_FILE);
    if (length > out->length) {
        char *room = sfs_buffer_room(out, length - out->length);
        if (!room)
            return SFS_FAIL_MEMORY(err);
        SFS_TRY(sfs_read_at(fd, room, length - out->length, out->length, path, err));
    }
    out->length = length;
    return 0;
}

static int read_head(struct sfs_store *store, const char *path,
                     uint64_t (*head_length)(struct sfs_slice start), struct sfs_buffer *head,
                     struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(store->shuffles_fd, path, O_RDONLY, err);
    uint64_t size;
    if (fd < 0 || sfs_file_size(fd, path, &size, err) < 0)
        return -1;
    SFS_TRY(read_up_to(fd, path, MIN(size, SFS_PEEK_SIZE), head, err));
    uint64_t length = head_length(sfs_buffer_slice(head));
    return read_up_to(fd, path, MIN(size, length), head, err);
}

int sfs_store_read_side_head(struct sfs_store *store, struct sfs_table_id id,
                             struct sfs_side_file *side, struct sfs_outline *outline,
                             struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of(sfs_file_of_table(id));
    SFS_AUTO_BUFFER struct sfs_buffer bytes = {0};
    SFS_TRY(read_head(store, path.text, sfs_side_file_head_length, &bytes, err));
    if (sfs_side_file_decode_head(sfs_buffer_slice(&bytes), side, outline, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s", path.text);
    return check_describes(side, id.shuffle, id.attempt, path.text, err);
}

int sfs_store_read_merged_head(struct sfs_store *store, struct sfs_table_id id,
                               struct sfs_merged_head *head, struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of(sfs_file_of_table(id));
    SFS_AUTO_BUFFER struct sfs_buffer bytes = {0};
    SFS_TRY(read_head(store, path.text, sfs_merged_head_length, &bytes, err));
    if (sfs_merged_head_decode(sfs_buffer_slice(&bytes), head, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s", path.text);
    if (head->shuffle != id.shuffle || head->members->attempt != id.attempt ||
        head->generation != id.generation)
        return SFS_FAIL(err, EIO, "%s describes other maps", path.text);
    return 0;
}

int sfs_store_check_index(struct sfs_store *store, const struct sfs_side_file *side,
                          struct sfs_error *err)
{
    if (side->layout != SFS_LAYOUT_JOINED)
        return 0;
    struct sfs_path path =
        sfs_path_of(sfs_file_of_map(side->shuffle, side->attempt, SFS_FILE_INDEX));
    SFS_AUTO_BUFFER struct sfs_buffer index = {0};
    SFS_TRY(sfs_read_file(store->shuffles_fd, path.text, 8 * (side->partitions + 1), &index, err));
    if (sfs_hash(index.bytes, index.length) != side->index_hash)
        return SFS_FAIL(err, EIO, "%s does not match its checksum", path.text);
    return 0;
}

int sfs_store_check_length(struct sfs_store *store, struct sfs_stored_file file, uint64_t length,
                           struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of(file);
    struct stat status;
    if (fstatat(store->shuffles_fd, path.text, &status, 0) < 0)
        return SFS_FAIL_ERRNO(err, "cannot examine %s", path.text);
    uint64_t size = (uint64_t)status.st_size;
    if (size < length || (size > length && file.kind != SFS_FILE_GROUP))
        return SFS_FAIL(err, EIO, "%s has %" PRIu64 " bytes instead of %" PRIu64, path.text, size,
                        length);
    return 0;
}

int sfs_store_check_files(struct sfs_store *store, const struct sfs_side_file *side,
                          struct sfs_error *err)
{
    SFS_TRY(sfs_store_check_index(store, side, err));
    for (size_t first = 0, end; first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        const struct sfs_frame *last = &side->frames[end - 1];
        SFS_TRY(sfs_store_check_length(store, sfs_file_of_block(side, last->partition),
                                       last->stored_offset + last->stored_length, err));
    }
    return 0;
}

bool sfs_is_damage(const struct sfs_error *err)
{
    return err->code == EIO || err->code == ENOENT || err->code == EFBIG || err->code == EISDIR ||
           err->code == EBADMSG || err->code == EUCLEAN;
}

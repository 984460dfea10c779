#include "store/files.h"

#include <inttypes.h>

#define LONGEST_SIDE_FILE (4 * SFS_GIB)

static int check_describes(const struct sfs_side_file *side, struct sfs_table_id id,
                           const char *path, struct sfs_error *err)
{
    if (side->shuffle != id.shuffle || side->attempt != id.attempt)
        return SFS_FAIL(err, EIO, "%s describes another map", path);
    return 0;
}

int sfs_read_side_file(struct sfs_table_id id, struct sfs_side_file *side, struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of(sfs_file_of_table(id));
    SFS_AUTO_BUFFER struct sfs_buffer file = {0};
    SFS_TRY(sfs_volume_read_file(id.volume, path.text, LONGEST_SIDE_FILE, &file, err));
    if (sfs_side_file_decode(sfs_buffer_slice(&file), side, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s", path.text);
    return check_describes(side, id, path.text, err);
}

static int read_up_to(struct sfs_volume_file *file, uint64_t length, struct sfs_buffer *out,
                      struct sfs_error *err)
{
    if (length > LONGEST_SIDE_FILE)
        return SFS_FAIL(err, EFBIG, "%s is longer than %zu bytes", file->name, LONGEST_SIDE_FILE);
    if (length > out->length) {
        char *room = sfs_buffer_room(out, length - out->length);
        if (!room)
            return SFS_FAIL_MEMORY(err);
        SFS_TRY(sfs_volume_read(file, room, length - out->length, out->length, err));
    }
    out->length = length;
    return 0;
}

static int read_head(struct sfs_table_id id, uint64_t (*head_length)(struct sfs_slice start),
                     struct sfs_buffer *head, uint64_t *file_size, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *file =
        sfs_open_stored(sfs_file_of_table(id), wait, err);
    if (!file || sfs_volume_size(file, file_size, err) < 0)
        return -1;
    SFS_TRY(read_up_to(file, MIN(*file_size, SFS_PEEK_SIZE), head, err));
    uint64_t length = head_length(sfs_buffer_slice(head));
    return read_up_to(file, MIN(*file_size, length), head, err);
}

int sfs_read_side_head(struct sfs_table_id id, struct sfs_side_file *side,
                       struct sfs_outline *outline, struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of(sfs_file_of_table(id));
    SFS_AUTO_BUFFER struct sfs_buffer bytes = {0};
    SFS_TRY(read_head(id, sfs_side_file_head_length, &bytes, &(uint64_t){0}, NULL, err));
    if (sfs_side_file_decode_head(sfs_buffer_slice(&bytes), side, outline, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s", path.text);
    return check_describes(side, id, path.text, err);
}

static int check_size(struct sfs_stored_file file, uint64_t size, uint64_t expected,
                      struct sfs_error *err)
{
    if (size < expected || (size > expected && file.kind != SFS_FILE_GROUP))
        return SFS_FAIL(err, EIO, "%s has %" PRIu64 " bytes instead of %" PRIu64,
                        sfs_path_of(file).text, size, expected);
    return 0;
}

int sfs_read_merged_head(struct sfs_table_id id, struct sfs_merged_head *head, bool *is_readable,
                         const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_path path = sfs_path_of(sfs_file_of_table(id));
    SFS_AUTO_BUFFER struct sfs_buffer bytes = {0};
    uint64_t size;
    *is_readable = false;
    SFS_TRY(read_head(id, sfs_merged_head_length, &bytes, &size, wait, err));
    if (sfs_merged_head_decode(sfs_buffer_slice(&bytes), head, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s", path.text);
    if (head->shuffle != id.shuffle || head->members->attempt != id.attempt ||
        head->generation != id.generation)
        return SFS_FAIL(err, EIO, "%s describes other maps", path.text);
    *is_readable = true;
    return check_size(sfs_file_of_table(id), size, sfs_merged_file_length(head), err);
}

int sfs_check_index(struct sfs_volume *volume, const struct sfs_side_file *side,
                    struct sfs_error *err)
{
    if (side->layout != SFS_LAYOUT_JOINED)
        return 0;
    struct sfs_path path = sfs_path_of(sfs_file_of_map(volume, side, SFS_FILE_INDEX));
    SFS_AUTO_BUFFER struct sfs_buffer index = {0};
    SFS_TRY(sfs_volume_read_file(volume, path.text, 8 * (side->partitions + 1), &index, err));
    if (sfs_hash(index.bytes, index.length) != side->index_hash)
        return SFS_FAIL(err, EIO, "%s does not match its checksum", path.text);
    return 0;
}

int sfs_check_length(struct sfs_stored_file stored, uint64_t length, struct sfs_error *err)
{
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *file = sfs_open_stored(stored, NULL, err);
    uint64_t size;
    if (!file || sfs_volume_size(file, &size, err) < 0)
        return -1;
    return check_size(stored, size, length, err);
}

int sfs_check_files(struct sfs_volume *volume, const struct sfs_side_file *side,
                    struct sfs_error *err)
{
    SFS_TRY(sfs_check_index(volume, side, err));
    for (size_t first = 0, end; first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        const struct sfs_frame *last = &side->frames[end - 1];
        SFS_TRY(sfs_check_length(sfs_file_of_block(volume, side, last->partition),
                                 last->stored_offset + last->stored_length, err));
    }
    return 0;
}

struct sfs_volume_file *sfs_open_stored(struct sfs_stored_file file, const struct sfs_wait *wait,
                                        struct sfs_error *err)
{
    return file.volume->kind->open(file.volume, sfs_path_of(file).text,
                                   (struct sfs_open_options){SFS_OPEN_READ, wait}, err);
}

bool sfs_is_damage(const struct sfs_error *err)
{
    return err->code == EIO || err->code == ENOENT || err->code == EFBIG || err->code == EISDIR ||
           err->code == EBADMSG || err->code == EUCLEAN;
}

#include "model/bundle.h"

enum { LENGTH_SIZE = 4, LONGEST_ENTRY = SFS_LONGEST_BUNDLED_NAME + 12 };

void sfs_bundle_list_begin(struct sfs_buffer *list, size_t count)
{
    sfs_buffer_append(list, (char[LENGTH_SIZE]){0}, LENGTH_SIZE);
    sfs_put_number(list, count);
}

void sfs_bundle_list_add(struct sfs_buffer *list, const char *name, uint64_t size)
{
    sfs_put_text(list, name);
    sfs_put_number(list, size);
}

int sfs_bundle_list_end(struct sfs_buffer *list, struct sfs_error *err)
{
    static const char zeros[SFS_BUNDLE_LIST_STEP];
    sfs_buffer_append(list, zeros, roundup(list->length, sizeof zeros) - list->length);
    SFS_TRY(sfs_buffer_check(list, err));
    sfs_store_le32(list->bytes, (uint32_t)list->length);
    return 0;
}

static int fail_malformed(struct sfs_error *err)
{
    return SFS_FAIL(err, EIO, "a block's list of files is malformed");
}

int sfs_bundle_list_length(const char *start, uint64_t block_length, size_t *length,
                           struct sfs_error *err)
{
    *length = sfs_load_le32(start);
    if (*length == 0 || *length % SFS_BUNDLE_LIST_STEP != 0 || *length > block_length ||
        *length > (size_t)SFS_MOST_BUNDLED_FILES * LONGEST_ENTRY + SFS_BUNDLE_LIST_STEP)
        return fail_malformed(err);
    return 0;
}

struct sfs_bundle_cursor sfs_bundle_start(struct sfs_slice list)
{
    struct sfs_bundle_cursor cursor = {{sfs_slice_after(list, LENGTH_SIZE)}, .offset = list.length};
    cursor.files_left = sfs_get_at_most(&cursor.in, SFS_MOST_BUNDLED_FILES);
    return cursor;
}

bool sfs_bundle_next(struct sfs_bundle_cursor *cursor, struct sfs_bundled_file *file)
{
    if (cursor->files_left == 0)
        return false;
    cursor->files_left--;
    sfs_get_text(&cursor->in, file->name, sizeof file->name);
    file->offset = cursor->offset;
    file->size = sfs_get_at_most(&cursor->in, INT64_MAX - cursor->offset);
    cursor->offset += file->size;
    return !cursor->in.failed;
}

int sfs_bundle_list_check(struct sfs_slice list, uint64_t block_length, struct sfs_error *err)
{
    struct sfs_bundle_cursor cursor = sfs_bundle_start(list);
    for (struct sfs_bundled_file file; sfs_bundle_next(&cursor, &file);)
        if (sfs_check_file_name(file.name, err) < 0)
            return fail_malformed(err);
    return cursor.in.failed || cursor.offset != block_length ? fail_malformed(err) : 0;
}

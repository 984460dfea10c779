#include "write/folder_input.h"

#include "codec/codec.h"
#include "model/bundle.h"

#include <inttypes.h>

/* Whole frames, so that a bundled file's frames start at multiples of their size. */
#define PIECE_SIZE ((size_t)4 * SFS_FRAME_SIZE)

struct input {
    struct sfs_writer *writer;
    const struct sfs_settings *settings;
    struct sfs_draft_files *files;
    const struct sfs_wait *wait;
    char *piece;
};

static int fail_in(const struct sfs_draft_item *file, struct sfs_error *err)
{
    return SFS_FAIL_WITHIN(err, "file '%s'", sfs_draft_item_path(file).text);
}

/* Returns whether the file counts. Spark reads a folder such as _day=1, and so would expect it to.
 */
static int counts(const struct sfs_draft_item *file, struct sfs_error *err)
{
    const struct sfs_draft_item *highest_hidden = sfs_draft_item_hidden_by(file);
    if (highest_hidden && highest_hidden->is_folder && highest_hidden->name[0] == '_' &&
        strchr(highest_hidden->name, '='))
        return SFS_FAIL(err, EINVAL,
                        "its folder looks like a partition's, but a name that starts with _ is "
                        "left out; rename the folder or the column");
    if (!highest_hidden && file->write_error) {
        errno = file->write_error;
        sfs_error_from_errno(err, "it must be written again, since a write to it failed");
        return -1;
    }
    return !highest_hidden;
}

static bool is_of_hadoop_task(const struct sfs_draft_item *file)
{
    const struct sfs_draft_item *hidden = sfs_draft_item_hidden_by(file);
    if (!hidden || strcmp(hidden->name, "_temporary") != 0)
        return false;
    for (; file != hidden; file = file->parent)
        if (strncmp(file->name, "task_", 5) == 0 || strncmp(file->name, "attempt_", 8) == 0)
            return true;
    return false;
}

/* Spark keeps its tasks' files in _temporary until the whole write has succeeded. */
static int check_write_has_ended(const struct sfs_draft_files *files, struct sfs_error *err)
{
    const struct sfs_draft_item *unfinished = NULL;
    for (size_t i = 0; i < files->count; i++) {
        if (strcmp(files->each[i]->name, "_SUCCESS") == 0)
            return 0;
        if (is_of_hadoop_task(files->each[i]))
            unfinished = files->each[i];
    }
    if (!unfinished)
        return 0;
    sfs_error_set(err, EINVAL,
                  "the job that wrote it has not finished, and there is no _SUCCESS; run that "
                  "again, or remove _temporary");
    return fail_in(unfinished, err);
}

static int leave_out_hidden(struct sfs_draft_files *files, struct sfs_error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++) {
        int result = counts(files->each[i], err);
        if (result < 0)
            return fail_in(files->each[i], err);
        if (result)
            files->each[kept++] = files->each[i];
    }
    files->count = kept;
    return 0;
}

static void sort(struct sfs_draft_files *files, int (*compare)(const void *a, const void *b))
{
    qsort(files->each, files->count, sizeof(struct sfs_draft_item *), compare);
}

static int read_piece(const struct input *input, const struct sfs_draft_item *file, uint64_t offset,
                      struct sfs_slice *piece, struct sfs_error *err)
{
    if (sfs_wait_cancelled(input->wait))
        return SFS_FAIL(err, EINTR, "the rename was interrupted");
    *piece = (struct sfs_slice){input->piece, MIN(file->size - offset, PIECE_SIZE)};
    return sfs_draft_file_read(input->files->folder, file, offset, piece->length, input->piece,
                               err);
}

/* Records */

static size_t depth_of(const struct sfs_draft_item *item)
{
    size_t depth = 0;
    while ((item = item->parent))
        depth++;
    return depth;
}

static int by_path(const void *a, const void *b)
{
    const struct sfs_draft_item *left = *(const struct sfs_draft_item *const *)a,
                                *right = *(const struct sfs_draft_item *const *)b;
    size_t left_depth = depth_of(left), right_depth = depth_of(right);
    for (; left_depth > right_depth; left_depth--)
        left = left->parent;
    for (; right_depth > left_depth; right_depth--)
        right = right->parent;
    while (left->parent != right->parent) {
        left = left->parent;
        right = right->parent;
    }
    return strverscmp(left->name, right->name);
}

static int write_records_of(const struct input *input, const struct sfs_draft_item *file,
                            struct sfs_error *err)
{
    for (uint64_t offset = 0; offset < file->size; offset += PIECE_SIZE) {
        struct sfs_slice piece;
        SFS_TRY(read_piece(input, file, offset, &piece, err));
        SFS_TRY(sfs_writer_write(input->writer, piece, err));
    }
    return sfs_writer_end_file(input->writer, sfs_draft_item_path(file).text, err);
}

static int write_records(const struct input *input, struct sfs_error *err)
{
    struct sfs_draft_files *files = input->files;
    sort(files, by_path);
    for (size_t i = 0; i < files->count; i++)
        if (write_records_of(input, files->each[i], err) < 0)
            return fail_in(files->each[i], err);
    return 0;
}

/* Bundles */

#define NO_PARTITION UINT64_MAX

/* Deeper folders are refused, since their names hold values that the files lack. */
static uint64_t partition_of(const struct sfs_draft_item *file)
{
    const struct sfs_draft_item *folder = file->parent;
    const char *equals =
        folder->parent && !folder->parent->parent ? strrchr(folder->name, '=') : NULL;
    uint64_t number;
    return equals && sfs_parse_count(sfs_slice_of(equals + 1), &number) ? number : NO_PARTITION;
}

static int check_place(const struct input *input, const struct sfs_draft_item *file,
                       struct sfs_error *err)
{
    uint64_t partition = partition_of(file), partitions = input->settings->partitions;
    if (partition == NO_PARTITION)
        return SFS_FAIL(err, EINVAL,
                        "format=files takes only ANYNAME=R/FILE, where R is a partition's number "
                        "from 0 to %" PRIu64 "; partition by one such column",
                        partitions - 1);
    if (partition >= partitions)
        return SFS_FAIL(err, EINVAL, "partition %" PRIu64 " is not below partitions=%" PRIu64,
                        partition, partitions);
    if (strlen(file->name) > SFS_LONGEST_BUNDLED_NAME)
        return SFS_FAIL(err, ENAMETOOLONG, "with format=files a name has at most %d bytes",
                        SFS_LONGEST_BUNDLED_NAME);
    return 0;
}

static int by_partition(const void *a, const void *b)
{
    const struct sfs_draft_item *left = *(const struct sfs_draft_item *const *)a,
                                *right = *(const struct sfs_draft_item *const *)b;
    uint64_t first = partition_of(left), second = partition_of(right);
    return first != second ? (first > second) - (first < second) : by_path(a, b);
}

static int write_bundled_file(const struct input *input, const struct sfs_draft_item *file,
                              struct sfs_block_part *part, struct sfs_error *err)
{
    for (uint64_t offset = 0; offset < file->size; offset += PIECE_SIZE) {
        *part = (struct sfs_block_part){part->partition, part->offset + part->bytes.length};
        SFS_TRY(read_piece(input, file, offset, &part->bytes, err));
        SFS_TRY(sfs_writer_add_part(input->writer, *part, err));
    }
    return 0;
}

static int write_bundle(const struct input *input, const struct sfs_draft_item **files,
                        size_t count, struct sfs_error *err)
{
    const struct sfs_draft_item *folder = files[0]->parent, *last = files[count - 1]->parent;
    if (last != folder)
        return SFS_FAIL(err, EINVAL, "the folders '%s' and '%s' name the same partition",
                        folder->name, last->name);
    if (count > SFS_MOST_BUNDLED_FILES)
        return SFS_FAIL(err, EINVAL, "the folder '%s' has more than %d files; write larger ones",
                        folder->name, SFS_MOST_BUNDLED_FILES);
    SFS_AUTO_BUFFER struct sfs_buffer list = {0};
    sfs_bundle_list_begin(&list, count);
    for (size_t i = 0; i < count; i++)
        sfs_bundle_list_add(&list, files[i]->name, files[i]->size);
    SFS_TRY(sfs_bundle_list_end(&list, err));
    struct sfs_block_part part = {(uint32_t)partition_of(files[0]), 0, sfs_buffer_slice(&list),
                                  (uint32_t)count};
    SFS_TRY(sfs_writer_add_part(input->writer, part, err));
    for (size_t i = 0; i < count; i++)
        if (write_bundled_file(input, files[i], &part, err) < 0)
            return fail_in(files[i], err);
    return 0;
}

static int write_bundles(const struct input *input, struct sfs_error *err)
{
    struct sfs_draft_files *files = input->files;
    for (size_t i = 0; i < files->count; i++)
        if (check_place(input, files->each[i], err) < 0)
            return fail_in(files->each[i], err);
    sort(files, by_partition);
    for (size_t first = 0, end = 0; first < files->count; first = end) {
        while (end < files->count &&
               partition_of(files->each[end]) == partition_of(files->each[first]))
            end++;
        SFS_TRY(write_bundle(input, files->each + first, end - first, err));
    }
    return 0;
}

int sfs_write_folder(struct sfs_writer *writer, const struct sfs_writer_options *options,
                     struct sfs_draft_files *files, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    SFS_TRY(check_write_has_ended(files, err));
    SFS_TRY(leave_out_hidden(files, err));
    struct sfs_budget *budget = options->store->options.budget;
    if (!sfs_budget_pin(budget, PIECE_SIZE))
        return SFS_FAIL(err, ENOMEM,
                        "open maps and drafts fill this node's memory budget; write fewer at "
                        "once, or mount with more --memory");
    struct input input = {writer, &options->recipe->settings, files, wait,
                          sfs_pages_alloc(budget, PIECE_SIZE, err)};
    int result = !input.piece                          ? -1
                 : input.settings->format == SFS_FILES ? write_bundles(&input, err)
                                                       : write_records(&input, err);
    sfs_pages_free(budget, input.piece, PIECE_SIZE);
    sfs_budget_unpin(budget, PIECE_SIZE);
    return result;
}

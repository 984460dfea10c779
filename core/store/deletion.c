#include "store/deletion.h"

#include "base/io.h"
#include "base/log.h"
#include "store/spans.h"
#include "store/tables.h"

/* Other maps share the file: a pending attempt, which is its last, is cut off, and any other
 * leaves a hole. Where holes cannot be made, the space comes back with the group. */
static void vacate(struct sfs_store *store, const char *path, uint64_t start, uint64_t end,
                   bool pending)
{
    struct sfs_error err;
    SFS_AUTO_FD int fd = sfs_open(store->shuffles_fd, path, O_WRONLY, &err);
    if (fd < 0)
        return;
    if (pending && start == 0) {
        sfs_discard(store->shuffles_fd, path);
    } else if (pending ? ftruncate(fd, (off_t)start) < 0
                       : fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                                   (off_t)(end - start)) < 0) {
        sfs_error_from_errno(&err, "cannot free space in %s", path);
        sfs_log("%s", err.message);
    }
}

static int delete_if_alike(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    const struct sfs_stored_file *wanted = context;
    struct sfs_stored_file file;
    if (sfs_path_parse_file(wanted->shuffle, name, &file) && file.owner == wanted->owner &&
        file.kind == wanted->kind)
        return sfs_remove(dir_fd, name, err);
    return 0;
}

/* The files of this kind and owner, whatever their partition. */
static void delete_by_listing(struct sfs_store *store, struct sfs_stored_file like)
{
    struct sfs_error err;
    if (sfs_list_directory(store->shuffles_fd, sfs_path_of_shuffle(like.shuffle).text,
                           delete_if_alike, &like, &err) < 0)
        sfs_log("%s", err.message);
    sfs_cache_drop_all(store->descriptors, like.shuffle, like.owner);
}

static void delete_file(struct sfs_store *store, struct sfs_stored_file file)
{
    sfs_discard(store->shuffles_fd, sfs_path_of(file).text);
    sfs_store_close_file(store, file);
}

void sfs_delete_table(struct sfs_store *store, struct sfs_table_id id, size_t frame_count)
{
    delete_file(store, sfs_file_of_table(id));
    sfs_table_forget(store, id, frame_count);
}

void sfs_delete_output(struct sfs_store *store, const struct sfs_side_file *side, bool pending)
{
    /* It goes first: without its side file, a restart takes the rest of an output for debris. */
    sfs_delete_table(store, (struct sfs_table_id){side->shuffle, side->attempt}, side->frame_count);
    if (side->layout == SFS_LAYOUT_JOINED) {
        delete_file(store, sfs_file_of_map(side->shuffle, side->attempt, SFS_FILE_INDEX));
        delete_file(store, sfs_file_of_block(side, 0));
        return;
    }
    for (size_t first = 0, end; first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        const struct sfs_frame *frame = &side->frames[first], *last = &side->frames[end - 1];
        struct sfs_stored_file file = sfs_file_of_block(side, frame->partition);
        if (side->layout == SFS_LAYOUT_BLOCK_FILES) {
            delete_file(store, file);
            continue;
        }
        vacate(store, sfs_path_of(file).text, frame->stored_offset,
               last->stored_offset + last->stored_length, pending);
        sfs_store_close_file(store, file);
    }
}

void sfs_delete_undescribed_output(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                                   uint32_t block_files)
{
    struct sfs_side_file side = {
        .shuffle = shuffle, .attempt = attempt, .layout = SFS_LAYOUT_JOINED};
    sfs_delete_output(store, &side, false);
    if (block_files == SFS_UNKNOWN_LAYOUT) {
        delete_by_listing(store, sfs_file_of_map(shuffle, attempt, SFS_FILE_BLOCK));
        return;
    }
    side.layout = SFS_LAYOUT_BLOCK_FILES;
    for (uint32_t partition = 0; partition < block_files; partition++)
        delete_file(store, sfs_file_of_block(&side, partition));
}

void sfs_delete_group(struct sfs_store *store, uint64_t shuffle, uint64_t group)
{
    delete_by_listing(store, (struct sfs_stored_file){shuffle, group, .kind = SFS_FILE_GROUP});
}

#include "store/deletion.h"

#include "base/io.h"
#include "base/log.h"
#include "store/files.h"
#include "store/paths.h"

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

static int delete_if_owned(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    const struct sfs_file_owner *wanted = context;
    struct sfs_file_owner owner;
    if (sfs_path_parse_file(name, &owner) && owner.attempt == wanted->attempt &&
        owner.group == wanted->group)
        return sfs_remove(dir_fd, name, err);
    return 0;
}

static void delete_by_listing(struct sfs_store *store, uint64_t shuffle,
                              struct sfs_file_owner owner)
{
    struct sfs_error err;
    if (sfs_list_directory(store->shuffles_fd, sfs_path_of_shuffle(shuffle).text, delete_if_owned,
                           &owner, &err) < 0)
        sfs_log("%s", err.message);
    sfs_cache_drop_all(store->descriptors, shuffle, owner.group ?: owner.attempt);
}

/* These go first: without its side file, a restart takes the rest of an output for debris. */
static void delete_description(struct sfs_store *store, uint64_t shuffle, uint64_t attempt)
{
    sfs_discard(store->shuffles_fd, sfs_path_of_map(shuffle, attempt, "meta").text);
    sfs_discard(store->shuffles_fd, sfs_path_of_map(shuffle, attempt, "index").text);
    sfs_cache_drop(store->options.memory, (struct sfs_cache_key){shuffle, attempt, SFS_TABLE_PART});
}

static void delete_file_of_block(struct sfs_store *store, const struct sfs_side_file *side,
                                 uint32_t partition)
{
    sfs_discard(store->shuffles_fd, sfs_path_of_block(side, partition).text);
    sfs_cache_drop(store->descriptors, sfs_descriptor_key(side, partition));
}

void sfs_delete_output(struct sfs_store *store, const struct sfs_side_file *side, bool pending)
{
    delete_description(store, side->shuffle, side->attempt);
    if (side->layout == SFS_LAYOUT_JOINED) {
        delete_file_of_block(store, side, 0);
        return;
    }
    for (size_t first = 0, end; first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        const struct sfs_frame *frame = &side->frames[first], *last = &side->frames[end - 1];
        if (side->layout == SFS_LAYOUT_BLOCK_FILES) {
            delete_file_of_block(store, side, frame->partition);
            continue;
        }
        vacate(store, sfs_path_of_block(side, frame->partition).text, frame->stored_offset,
               last->stored_offset + last->stored_length, pending);
        sfs_cache_drop(store->descriptors, sfs_descriptor_key(side, frame->partition));
    }
}

void sfs_delete_undescribed_output(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                                   uint32_t block_files)
{
    struct sfs_side_file side = {
        .shuffle = shuffle, .attempt = attempt, .layout = SFS_LAYOUT_JOINED};
    sfs_delete_output(store, &side, false);
    if (block_files == SFS_UNKNOWN_LAYOUT) {
        delete_by_listing(store, shuffle, (struct sfs_file_owner){.attempt = attempt});
        return;
    }
    side.layout = SFS_LAYOUT_BLOCK_FILES;
    for (uint32_t partition = 0; partition < block_files; partition++)
        delete_file_of_block(store, &side, partition);
}

void sfs_delete_group(struct sfs_store *store, uint64_t shuffle, uint64_t group)
{
    delete_by_listing(store, shuffle, (struct sfs_file_owner){.group = group});
}

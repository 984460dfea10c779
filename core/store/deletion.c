#include "store/deletion.h"

#include "base/log.h"
#include "store/spans.h"
#include "store/tables.h"

/* Other maps share the file: a pending attempt, which is its last, is cut off, and any other
 * leaves a hole. Where holes cannot be made, the space comes back with the group. */
static void vacate(struct sfs_stored_file shared, uint64_t start, uint64_t end, bool pending)
{
    struct sfs_path path = sfs_path_of(shared);
    if (pending && start == 0) {
        sfs_volume_discard(shared.volume, path.text);
        return;
    }
    struct sfs_error err;
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *file =
        sfs_volume_open(shared.volume, path.text, SFS_OPEN_CHANGE, &err);
    if (file && (pending ? sfs_disk_resize(file, start, &err)
                         : sfs_disk_punch_hole(file, start, end, &err)) < 0)
        sfs_log("%s", err.message);
}

static int delete_if_alike(void *context, const char *name, struct sfs_error *err)
{
    const struct sfs_stored_file *wanted = context;
    struct sfs_stored_file file;
    if (sfs_path_parse_file(wanted->volume, wanted->shuffle, name, &file) &&
        file.owner == wanted->owner && file.kind == wanted->kind)
        return sfs_remove_listed(file, name, err);
    return 0;
}

/* The files of this kind and owner, whatever their partition. */
static void delete_by_listing(struct sfs_store *store, struct sfs_stored_file like)
{
    struct sfs_error err;
    if (like.volume->kind->list(like.volume, sfs_path_of_shuffle(like.shuffle).text,
                                delete_if_alike, &like, NULL, &err) < 0)
        sfs_log("%s", err.message);
    sfs_cache_drop_all(store->descriptors, like.shuffle, like.owner);
}

static void delete_file(struct sfs_store *store, struct sfs_stored_file file)
{
    sfs_volume_discard(file.volume, sfs_path_of(file).text);
    sfs_store_close_file(store, file);
}

int sfs_remove_listed(struct sfs_stored_file file, const char *name, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer path = {0};
    sfs_buffer_printf(&path, "%s/%s%c", sfs_path_of_shuffle(file.shuffle).text, name, '\0');
    return sfs_buffer_check(&path, err)
               ?: file.volume->kind->remove(file.volume, path.bytes, NULL, err);
}

void sfs_delete_table(struct sfs_store *store, struct sfs_table_id id, size_t frame_count)
{
    delete_file(store, sfs_file_of_table(id));
    sfs_table_forget(store, id, frame_count);
}

void sfs_delete_output(struct sfs_store *store, struct sfs_volume *disk,
                       const struct sfs_side_file *side, bool pending)
{
    /* It goes first: without its side file, a restart takes the rest of an output for debris. */
    sfs_delete_table(store, (struct sfs_table_id){disk, side->shuffle, side->attempt},
                     side->frame_count);
    if (side->layout == SFS_LAYOUT_JOINED) {
        delete_file(store, sfs_file_of_map(disk, side, SFS_FILE_INDEX));
        delete_file(store, sfs_file_of_block(disk, side, 0));
        return;
    }
    for (size_t first = 0, end; first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        const struct sfs_frame *frame = &side->frames[first], *last = &side->frames[end - 1];
        struct sfs_stored_file file = sfs_file_of_block(disk, side, frame->partition);
        if (side->layout == SFS_LAYOUT_BLOCK_FILES) {
            delete_file(store, file);
            continue;
        }
        vacate(file, frame->stored_offset, last->stored_offset + last->stored_length, pending);
        sfs_store_close_file(store, file);
    }
}

void sfs_delete_undescribed_output(struct sfs_store *store, struct sfs_table_id id,
                                   uint32_t block_files)
{
    struct sfs_side_file side = {
        .shuffle = id.shuffle, .attempt = id.attempt, .layout = SFS_LAYOUT_JOINED};
    sfs_delete_output(store, id.volume, &side, false);
    if (block_files == SFS_UNKNOWN_LAYOUT) {
        delete_by_listing(store, sfs_file_of_map(id.volume, &side, SFS_FILE_BLOCK));
        return;
    }
    side.layout = SFS_LAYOUT_BLOCK_FILES;
    for (uint32_t partition = 0; partition < block_files; partition++)
        delete_file(store, sfs_file_of_block(id.volume, &side, partition));
}

void sfs_delete_group(struct sfs_store *store, struct sfs_volume *disk, uint64_t shuffle,
                      uint64_t group)
{
    delete_by_listing(store,
                      (struct sfs_stored_file){disk, shuffle, group, .kind = SFS_FILE_GROUP});
}

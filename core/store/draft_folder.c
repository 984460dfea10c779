#include "store/draft_folder.h"

#include <inttypes.h>
#include <stdio.h>

/* With the longest name, and for a folder its table of children. */
enum { FILE_MEMORY = 640, FOLDER_MEMORY = 1536 };

struct sfs_draft_folder {
    struct sfs_store *store;
    struct sfs_scratch_space *space;
    uint64_t attempt, last_id;
    struct sfs_draft_item *items;
};

struct scratch_name {
    char text[SFS_VOLUME_NAME_SIZE];
};

static struct scratch_name scratch_name_of(const struct sfs_draft_folder *folder,
                                           const struct sfs_draft_item *file)
{
    struct scratch_name name;
    (void)snprintf(name.text, sizeof name.text, SFS_SCRATCH_DIRECTORY "/draft-%" PRIu64 "-%" PRIu64,
                   folder->attempt, file->id);
    return name;
}

static size_t memory_of(bool is_folder)
{
    return is_folder ? FOLDER_MEMORY : FILE_MEMORY;
}

static void refund(struct sfs_draft_folder *folder, uint64_t bytes)
{
    struct sfs_error never;
    (void)folder->space->charge(folder->space, -(int64_t)bytes, &never);
}

static void destroy(struct sfs_draft_folder *folder, struct sfs_draft_item *item)
{
    if (item->hh.tbl)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the item is in the table
        HASH_DELETE(hh, folder->items, item);
    if (item->disk)
        sfs_volume_discard(&item->disk->volume, scratch_name_of(folder, item).text);
    refund(folder, item->size);
    sfs_budget_unpin(folder->store->options.budget, memory_of(item->is_folder));
    free(item->name);
    free(item);
}

static struct sfs_draft_item *new_item(struct sfs_draft_folder *folder, bool is_folder,
                                       struct sfs_error *err)
{
    struct sfs_draft_item *item = sfs_calloc(1, sizeof *item, err);
    if (!item)
        return NULL;
    if (!sfs_budget_pin(folder->store->options.budget, memory_of(is_folder))) {
        sfs_error_set(err, ENOMEM,
                      "the names in this node's draft folders fill its memory budget; write "
                      "fewer files at once, or mount with more --memory");
        free(item);
        return NULL;
    }
    *item = (struct sfs_draft_item){
        .id = ++folder->last_id, .modified_ns = sfs_wall_ns(), .is_folder = is_folder};
    HASH_ADD(hh, folder->items, id, sizeof item->id, item);
    if (SFS_HASH_ADDED(item))
        return item;
    destroy(folder, item);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

struct sfs_draft_folder *sfs_draft_folder_new(struct sfs_store *store, uint64_t attempt,
                                              struct sfs_scratch_space *space,
                                              struct sfs_error *err)
{
    SFS_AUTO_FREE struct sfs_draft_folder *folder = sfs_calloc(1, sizeof *folder, err);
    if (!folder)
        return NULL;
    *folder = (struct sfs_draft_folder){store, space, attempt, SFS_TOP_ITEM - 1};
    return new_item(folder, true, err) ? SFS_TAKE(folder) : NULL;
}

void sfs_draft_folder_clear(struct sfs_draft_folder *folder)
{
    for (struct sfs_draft_item *item = folder->items; item; item = item->hh.next)
        HASH_CLEAR(by_name, item->children);
    while (folder->items)
        destroy(folder, folder->items);
}

void sfs_draft_folder_free(struct sfs_draft_folder *folder)
{
    if (folder)
        sfs_draft_folder_clear(folder);
    free(folder);
}

struct sfs_draft_item *sfs_draft_item_find(const struct sfs_draft_folder *folder, uint64_t id)
{
    struct sfs_draft_item *item;
    HASH_FIND(hh, folder->items, &id, sizeof id, item);
    return item;
}

struct sfs_draft_item *sfs_draft_item_child(const struct sfs_draft_item *parent, const char *name)
{
    struct sfs_draft_item *child;
    HASH_FIND(by_name, parent->children, name, strlen(name), child);
    return child;
}

/* Takes the name. */
static bool attach(struct sfs_draft_item *item, struct sfs_draft_item *parent, char *name)
{
    free(item->name);
    item->name = name;
    HASH_ADD_KEYPTR(by_name, parent->children, name, strlen(name), item);
    if (!item->by_name.tbl)
        return false;
    item->parent = parent;
    parent->modified_ns = sfs_wall_ns();
    return true;
}

static void detach(struct sfs_draft_item *item)
{
    struct sfs_draft_item *parent = SFS_TAKE(item->parent);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the item is among its children
    HASH_DELETE(by_name, parent->children, item);
    parent->modified_ns = sfs_wall_ns();
}

struct sfs_draft_item *sfs_draft_item_make(struct sfs_draft_folder *folder,
                                           struct sfs_draft_item *parent, const char *name,
                                           bool is_folder, struct sfs_error *err)
{
    if (sfs_check_file_name(name, err) < 0)
        return NULL;
    if (sfs_draft_item_child(parent, name)) {
        sfs_error_set(err, EEXIST, "'%s' exists", name);
        return NULL;
    }
    SFS_AUTO_FREE char *copy = sfs_slice_copy(sfs_slice_of(name), err);
    struct sfs_draft_item *item = copy ? new_item(folder, is_folder, err) : NULL;
    if (!item || attach(item, parent, SFS_TAKE(copy)))
        return item;
    destroy(folder, item);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

int sfs_draft_item_remove(struct sfs_draft_folder *folder, struct sfs_draft_item *item,
                          struct sfs_error *err)
{
    if (item->children)
        return SFS_FAIL(err, ENOTEMPTY, "'%s' is not empty", item->name);
    detach(item);
    if (item->opens == 0)
        destroy(folder, item);
    return 0;
}

static int check_move(const struct sfs_draft_item *item, const struct sfs_draft_item *parent,
                      const struct sfs_draft_item *replaced, struct sfs_error *err)
{
    for (const struct sfs_draft_item *above = parent; above; above = above->parent)
        if (above == item)
            return SFS_FAIL(err, EINVAL, "a folder cannot be moved into itself");
    if (replaced && replaced->is_folder != item->is_folder)
        return SFS_FAIL(err, item->is_folder ? ENOTDIR : EISDIR, "'%s' is of another kind",
                        replaced->name);
    return 0;
}

int sfs_draft_item_move(struct sfs_draft_folder *folder, struct sfs_draft_item *item,
                        struct sfs_draft_item *parent, const char *name, struct sfs_error *err)
{
    SFS_TRY(sfs_check_file_name(name, err));
    struct sfs_draft_item *replaced = sfs_draft_item_child(parent, name);
    if (replaced == item)
        return 0;
    SFS_TRY(check_move(item, parent, replaced, err));
    SFS_AUTO_FREE char *copy = sfs_slice_copy(sfs_slice_of(name), err);
    if (!copy || (replaced && sfs_draft_item_remove(folder, replaced, err) < 0))
        return -1;
    detach(item);
    if (attach(item, parent, SFS_TAKE(copy)))
        return 0;
    /* The item is in no folder now, so what is left must never commit. */
    sfs_draft_folder_clear(folder);
    return SFS_FAIL_MEMORY(err);
}

const struct sfs_draft_item *sfs_draft_item_hidden_by(const struct sfs_draft_item *item)
{
    const struct sfs_draft_item *highest = NULL;
    for (; item->parent; item = item->parent)
        if (item->name[0] == '.' || item->name[0] == '_')
            highest = item;
    return highest;
}

void sfs_draft_file_open(struct sfs_draft_item *file, bool is_mappable)
{
    file->opens++;
    file->mappable_opens += is_mappable;
}

void sfs_draft_file_close(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                          bool is_mappable)
{
    file->mappable_opens -= is_mappable;
    if (--file->opens == 0 && !file->parent)
        destroy(folder, file);
}

const struct sfs_draft_item *sfs_draft_folder_find_mappable(const struct sfs_draft_folder *folder)
{
    for (const struct sfs_draft_item *item = folder->items; item; item = item->hh.next)
        if (item->mappable_opens > 0 && item->parent && !sfs_draft_item_hidden_by(item))
            return item;
    return NULL;
}

int sfs_draft_file_read(const struct sfs_draft_folder *folder, const struct sfs_draft_item *file,
                        uint64_t offset, size_t length, char *out, struct sfs_error *err)
{
    if (length == 0)
        return 0;
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *open = sfs_volume_open(
        &file->disk->volume, scratch_name_of(folder, file).text, SFS_OPEN_READ, err);
    return open ? sfs_volume_read(open, out, length, offset, err) : -1;
}

/* A file stays on the disk where it was made. */
static struct sfs_volume_file *open_to_write(struct sfs_draft_folder *folder,
                                             struct sfs_draft_item *file, struct sfs_disk *disk,
                                             struct sfs_error *err)
{
    struct sfs_volume_file *open =
        sfs_volume_open(&disk->volume, scratch_name_of(folder, file).text,
                        file->disk ? SFS_OPEN_CHANGE : SFS_OPEN_REPLACE, err);
    if (open)
        file->disk = disk;
    return open;
}

void sfs_draft_file_spoil(struct sfs_draft_item *file, const struct sfs_error *why)
{
    file->write_error = why->code;
}

static int try_writing(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                       struct sfs_disk *disk, uint64_t offset, struct sfs_slice bytes,
                       struct sfs_error *err)
{
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *open = open_to_write(folder, file, disk, err);
    if (!open || sfs_volume_write(open, bytes, offset, err) < 0)
        return -1;
    return sfs_volume_finish(&open, err);
}

static int write_charged(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                         uint64_t offset, struct sfs_slice bytes, struct sfs_error *err)
{
    uint64_t growth = MAX(file->size, offset + bytes.length) - file->size;
    SFS_TRY(folder->space->charge(folder->space, (int64_t)growth, err));
    struct sfs_disks *disks = folder->space->disks;
    struct sfs_placing placing = {disks, file->disk ?: sfs_disks_choose(disks, bytes.length)};
    while (try_writing(folder, file, placing.disk, offset, bytes, err) < 0) {
        placing.may_move = !file->disk;
        if (!sfs_placing_retry(&placing, bytes.length, err)) {
            refund(folder, growth);
            return -1;
        }
    }
    file->size += growth;
    return 0;
}

int sfs_draft_file_write(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                         uint64_t offset, struct sfs_slice bytes, struct sfs_error *err)
{
    if (write_charged(folder, file, offset, bytes, err) < 0) {
        sfs_draft_file_spoil(file, err);
        return -1;
    }
    file->modified_ns = sfs_wall_ns();
    return 0;
}

static int resize_stored(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                         uint64_t size, struct sfs_error *err)
{
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *open = open_to_write(
        folder, file, file->disk ?: sfs_disks_choose(folder->space->disks, size), err);
    return open ? sfs_disk_resize(open, size, err) : -1;
}

int sfs_draft_file_resize(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                          uint64_t size, struct sfs_error *err)
{
    uint64_t growth = MAX(size, file->size) - file->size;
    SFS_TRY(folder->space->charge(folder->space, (int64_t)growth, err));
    if ((size > 0 || file->disk) && resize_stored(folder, file, size, err) < 0) {
        refund(folder, growth);
        return -1;
    }
    refund(folder, file->size + growth - size);
    file->size = size;
    file->modified_ns = sfs_wall_ns();
    if (size == 0)
        file->write_error = 0;
    return 0;
}

int sfs_draft_folder_list(const struct sfs_draft_folder *folder, struct sfs_draft_files *files,
                          struct sfs_error *err)
{
    if (!folder->items)
        return SFS_FAIL(err, EIO, "the draft's files have been lost; remove it");
    *files = (struct sfs_draft_files){
        folder, sfs_calloc(HASH_COUNT(folder->items), sizeof(struct sfs_draft_item *), err)};
    if (!files->each)
        return -1;
    for (const struct sfs_draft_item *item = folder->items; item; item = item->hh.next)
        if (!item->is_folder && item->parent)
            files->each[files->count++] = item;
    return 0;
}

struct sfs_item_path sfs_draft_item_path(const struct sfs_draft_item *item)
{
    static const char omitted[] = ".../";
    struct sfs_item_path path = {0};
    char *end = path.text + sizeof path.text, *start = end;
    for (; item->parent; item = item->parent) {
        size_t length = strlen(item->name);
        if ((size_t)(start - path.text) < length + sizeof omitted) {
            start = memcpy(start - (sizeof omitted - 1), omitted, sizeof omitted - 1);
            break;
        }
        start[-1] = start == end ? '\0' : '/';
        start = memcpy(start - 1 - length, item->name, length);
    }
    memmove(path.text, start, (size_t)(end - start));
    return path;
}

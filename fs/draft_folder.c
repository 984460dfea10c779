/* Draft folders, and the files and folders in them. An inode's key holds the draft's id, and in
 * `extra` the item's. The kernel lets a folder have only one parent, so each view of map/ has
 * inodes of its own. */
#include "listing.h"
#include "process.h"

enum { ITEM_BITS = 44 };
enum { RELEASE_WAIT_MS = 1000, RELEASE_POLL_US = 1000 };
#define ITEM_MASK ((UINT64_C(1) << ITEM_BITS) - 1)

static const struct sfs_kind folder_kind, file_kind;

/* An inode's item, while its draft is locked. */
struct held {
    struct sfs_attempt *draft;
    struct sfs_draft_folder *folder;
    struct sfs_draft_item *item;
};

static void let_go(struct held *held)
{
    if (held->folder)
        sfs_attempt_unlock_folder(held->draft);
    sfs_attempt_release_scoped(&held->draft);
}

#define SFS_AUTO_HELD SFS_AUTO(let_go)

static int fail_gone(struct sfs_call *call)
{
    return SFS_FAIL(&call->err, ESTALE, "it has been committed or removed");
}

static int hold(struct sfs_call *call, struct sfs_inode *inode, enum sfs_folder_use use,
                struct held *held)
{
    if (!(held->draft = sfs_inode_attempt(call->fs, inode)))
        return fail_gone(call);
    if (!(held->folder = sfs_attempt_lock_folder(held->draft, use, &call->wait, &call->err)))
        return -1;
    held->item = sfs_draft_item_find(held->folder, inode->key.extra & ITEM_MASK);
    return held->item ? 0 : fail_gone(call);
}

static const struct sfs_kind *kind_of(const struct sfs_draft_item *item)
{
    return item->is_folder ? &folder_kind : &file_kind;
}

static uint64_t in_view_of(const struct sfs_inode *folder, const struct sfs_draft_item *item)
{
    return (folder->key.extra & ~ITEM_MASK) | item->id;
}

static uint64_t top_in(const struct sfs_inode *maps)
{
    return (maps->key.item & ~ITEM_MASK) | SFS_TOP_ITEM;
}

static void describe(const struct sfs_draft_item *item, struct sfs_attributes *attributes)
{
    attributes->size = item->size;
    attributes->time_ns = item->modified_ns;
}

static int examine_item(struct sfs_call *call, struct sfs_place place,
                        struct sfs_attributes *attributes)
{
    SFS_AUTO_HELD struct held held = {0};
    SFS_TRY(hold(call, place.inode, SFS_TO_READ, &held));
    describe(held.item, attributes);
    return 0;
}

static int find_item(struct sfs_call *call, const struct sfs_inode *folder, const struct held *held,
                     const struct sfs_draft_item *item, struct sfs_found *found)
{
    SFS_TRY(sfs_inode_get(call, kind_of(item), folder->shuffle, folder->key.item,
                          in_view_of(folder, item), NULL, found));
    sfs_inode_set_attempt(found->place.inode, held->draft);
    describe(item, &found->attributes);
    return 0;
}

/* Files */

struct item_handle {
    struct sfs_handle handle;
    bool is_mappable;
};

/* An errno cannot say what is wrong. */
static int note_failure(struct sfs_call *call, const struct sfs_inode *inode,
                        const struct held *held)
{
    char name[SFS_NAME_SIZE];
    if (call->err.code != EEXIST && sfs_attempt_name(held->draft, name)) {
        sfs_error_prefix(&call->err, "draft '%s'", name);
        sfs_shuffle_note_error(inode->shuffle, sfs_topic(name), &call->err);
    }
    return -1;
}

static int resize_file(struct sfs_call *call, struct sfs_inode *inode, uint64_t size)
{
    SFS_AUTO_HELD struct held held = {0};
    SFS_TRY(hold(call, inode, SFS_TO_CHANGE, &held));
    if (size > held.item->size)
        SFS_TRY(sfs_attempt_count_bytes(held.draft, size - held.item->size, &call->err));
    return sfs_draft_file_resize(held.folder, held.item, size, &call->err);
}

static int write_file(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                      struct sfs_slice bytes)
{
    SFS_AUTO_HELD struct held held = {0};
    SFS_TRY(hold(call, handle->inode, SFS_TO_CHANGE, &held));
    if (sfs_attempt_count_bytes(held.draft, bytes.length, &call->err) < 0)
        sfs_draft_file_spoil(held.item, &call->err);
    else if (sfs_draft_file_write(held.folder, held.item, offset, bytes, &call->err) == 0)
        return 0;
    return note_failure(call, handle->inode, &held);
}

static int copy_out(struct sfs_call *call, struct sfs_inode *inode, uint64_t offset,
                    struct iovec *out)
{
    SFS_AUTO_HELD struct held held = {0};
    SFS_TRY(hold(call, inode, SFS_TO_READ, &held));
    out->iov_len = MIN(out->iov_len, held.item->size - MIN(offset, held.item->size));
    return sfs_draft_file_read(held.folder, held.item, offset, out->iov_len, out->iov_base,
                               &call->err);
}

static int read_file(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    struct sfs_budget *budget = call->fs->runtime->budget;
    size_t room = roundup(read.length + !read.length, 256 * SFS_KIB);
    struct iovec bytes = {sfs_pages_alloc(budget, room, &call->err), read.length};
    bool succeeded = bytes.iov_base && copy_out(call, handle->inode, read.offset, &bytes) == 0 &&
                     read.deliver(read.context, &bytes, 1, &call->err) == 0;
    sfs_pages_free(budget, bytes.iov_base, room);
    return succeeded ? 0 : -1;
}

static void release_file(struct sfs_call *call, struct sfs_handle *handle)
{
    struct item_handle *open = SFS_CONTAINER(handle, struct item_handle, handle);
    SFS_AUTO_HELD struct held held = {0};
    if (hold(call, handle->inode, SFS_TO_READ, &held) == 0)
        sfs_draft_file_close(held.folder, held.item, open->is_mappable);
    free(open);
}

static struct sfs_handle *open_held(struct sfs_call *call, const struct held *held,
                                    struct sfs_draft_item *file, int flags)
{
    static const struct sfs_handle_kind kind = {.cached = true,
                                                .changes = true,
                                                .read = read_file,
                                                .write = write_file,
                                                .release = release_file};
    struct item_handle *open;
    if (((flags & O_TRUNC) && sfs_draft_file_resize(held->folder, file, 0, &call->err) < 0) ||
        !(open = sfs_calloc(1, sizeof *open, &call->err)))
        return NULL;
    *open = (struct item_handle){{.kind = &kind}, (flags & O_ACCMODE) == O_RDWR};
    sfs_draft_file_open(file, open->is_mappable);
    return &open->handle;
}

static struct sfs_handle *open_file(struct sfs_call *call, struct sfs_place place, int flags)
{
    SFS_AUTO_HELD struct held held = {0};
    if (hold(call, place.inode, flags & O_TRUNC ? SFS_TO_CHANGE : SFS_TO_READ, &held) < 0)
        return NULL;
    sfs_inode_set_attempt(place.inode, held.draft);
    return open_held(call, &held, held.item, flags);
}

static const struct sfs_kind file_kind = {.name = "file in a draft",
                                          .mode = S_IFREG | 0644,
                                          .examine = examine_item,
                                          .open = open_file,
                                          .truncate = resize_file};

/* Folders */

static int look_up_item(struct sfs_call *call, struct sfs_inode *folder, const char *name,
                        struct sfs_found *found)
{
    SFS_AUTO_HELD struct held held = {0};
    SFS_TRY(hold(call, folder, SFS_TO_READ, &held));
    const struct sfs_draft_item *item = sfs_draft_item_child(held.item, name);
    return item ? find_item(call, folder, &held, item, found) : sfs_fail_not_found(call);
}

static int list_items(struct sfs_call *call, struct sfs_inode *folder, struct sfs_listing *listing)
{
    SFS_AUTO_HELD struct held held = {0};
    SFS_TRY(hold(call, folder, SFS_TO_READ, &held));
    for (const struct sfs_draft_item *item = held.item->children; item; item = item->by_name.next) {
        struct sfs_inode_key key = sfs_inode_key(kind_of(item), folder->key.shuffle,
                                                 folder->key.item, in_view_of(folder, item));
        SFS_TRY(sfs_listing_add(listing, item->name, sfs_inode_number(key, 0), kind_of(item)->mode,
                                &call->err));
    }
    return 0;
}

/* Spark's driver makes the outer _temporary before any task starts. A task that finds none is on
 * another node, in a draft that nobody will commit, and its rows would be left out unnoticed. */
static int check_driver_is_here(struct sfs_call *call, const struct sfs_draft_item *parent,
                                const char *name)
{
    if (strcmp(name, "_temporary") != 0)
        return 0;
    for (; parent->parent; parent = parent->parent)
        if (strcmp(parent->name, name) == 0)
            return 0;
    return sfs_process_is_spark_task(call->thread)
               ? SFS_FAIL(&call->err, EPERM,
                          "a Spark task writes here, but its driver has a draft on another node; "
                          "run all tasks of the write on the driver's machine")
               : 0;
}

static struct sfs_draft_item *make_item(struct sfs_call *call, struct sfs_inode *folder,
                                        const char *name, bool is_folder, struct held *held,
                                        struct sfs_found *found)
{
    if (hold(call, folder, SFS_TO_CHANGE, held) < 0)
        return NULL;
    struct sfs_draft_item *item =
        check_driver_is_here(call, held->item, name) < 0
            ? NULL
            : sfs_draft_item_make(held->folder, held->item, name, is_folder, &call->err);
    if (!item)
        (void)note_failure(call, folder, held);
    return item && find_item(call, folder, held, item, found) == 0 ? item : NULL;
}

static struct sfs_handle *create_file(struct sfs_call *call, struct sfs_inode *folder,
                                      const char *name, int flags, struct sfs_found *found)
{
    SFS_AUTO_HELD struct held held = {0};
    struct sfs_draft_item *file = make_item(call, folder, name, false, &held, found);
    struct sfs_handle *handle = file ? open_held(call, &held, file, flags) : NULL;
    if (file && !handle)
        sfs_inode_release(call->fs, found->place.inode);
    return handle;
}

static int make_folder(struct sfs_call *call, struct sfs_inode *folder, const char *name,
                       struct sfs_found *found)
{
    SFS_AUTO_HELD struct held held = {0};
    return make_item(call, folder, name, true, &held, found) ? 0 : -1;
}

static int remove_item(struct sfs_call *call, struct sfs_inode *folder, const char *name)
{
    SFS_AUTO_HELD struct held held = {0};
    SFS_TRY(hold(call, folder, SFS_TO_REMOVE, &held));
    struct sfs_draft_item *item = sfs_draft_item_child(held.item, name);
    return item ? sfs_draft_item_remove(held.folder, item, &call->err) : sfs_fail_not_found(call);
}

static int move_item(struct sfs_call *call, struct sfs_inode *folder, const char *from,
                     struct sfs_inode *destination, const char *to)
{
    if (destination->key.shuffle != folder->key.shuffle ||
        destination->key.item != folder->key.item)
        return SFS_FAIL(&call->err, EXDEV, "the target is in another draft");
    SFS_AUTO_HELD struct held held = {0};
    SFS_TRY(hold(call, folder, SFS_TO_CHANGE, &held));
    struct sfs_draft_item *item = sfs_draft_item_child(held.item, from);
    struct sfs_draft_item *parent =
        sfs_draft_item_find(held.folder, destination->key.extra & ITEM_MASK);
    return item && parent ? sfs_draft_item_move(held.folder, item, parent, to, &call->err)
                          : sfs_fail_not_found(call);
}

static int rename_item(struct sfs_call *call, struct sfs_inode *folder, const char *from,
                       const char *to)
{
    return move_item(call, folder, from, folder, to);
}

static const struct sfs_kind folder_kind = {.name = "folder in a draft",
                                            .mode = S_IFDIR | 0755,
                                            .examine = examine_item,
                                            .look_up = look_up_item,
                                            .list = list_items,
                                            .create = create_file,
                                            .make_directory = make_folder,
                                            .remove = remove_item,
                                            .rename = rename_item,
                                            .move = move_item};

/* The top, as map/ shows it */

struct sfs_inode_key sfs_draft_folder_key(const struct sfs_inode *maps,
                                          const struct sfs_entry *draft)
{
    return sfs_inode_key(&folder_kind, maps->key.shuffle, draft->file_id, top_in(maps));
}

int sfs_find_draft_folder(struct sfs_call *call, const struct sfs_inode *maps,
                          struct sfs_attempt *draft, struct sfs_found *found)
{
    SFS_TRY(sfs_inode_get(call, &folder_kind, maps->shuffle, sfs_attempt_entry(draft)->file_id,
                          top_in(maps), NULL, found));
    sfs_inode_set_attempt(found->place.inode, draft);
    if (examine_item(call, found->place, &found->attributes) < 0)
        found->attributes.time_ns = sfs_attempt_modified_ns(draft); /* it has only just gone */
    return 0;
}

/* The kernel tells of a last close only after it has returned, hence the wait. */
int sfs_check_draft_is_unmapped(struct sfs_call *call, const struct sfs_inode *maps,
                                struct sfs_attempt *draft)
{
    if (!sfs_attempt_entry(draft)->is_folder)
        return 0;
    for (int64_t deadline_ms = sfs_now_ms() + RELEASE_WAIT_MS;; (void)usleep(RELEASE_POLL_US)) {
        SFS_AUTO_HELD struct held held = {sfs_attempt_retain(draft)};
        if (!(held.folder = sfs_attempt_lock_folder(draft, SFS_TO_READ, &call->wait, &call->err)))
            return -1;
        const struct sfs_draft_item *file = sfs_draft_folder_find_mappable(held.folder);
        if (!file)
            return 0;
        if (sfs_now_ms() < deadline_ms)
            continue;
        sfs_error_set(&call->err, EBUSY,
                      "file '%s' is still mapped, or open to read and write; close it first",
                      sfs_draft_item_path(file).text);
        return note_failure(call, maps, &held);
    }
}

int sfs_check_draft_is_empty(struct sfs_call *call, struct sfs_attempt *draft)
{
    if (!sfs_attempt_entry(draft)->is_folder)
        return 0;
    SFS_AUTO_HELD struct held held = {sfs_attempt_retain(draft)};
    if (!(held.folder = sfs_attempt_lock_folder(draft, SFS_TO_READ, &call->wait, &call->err)))
        return -1;
    const struct sfs_draft_item *top = sfs_draft_item_find(held.folder, SFS_TOP_ITEM);
    return top && top->children ? SFS_FAIL(&call->err, ENOTEMPTY, "the draft is not empty") : 0;
}

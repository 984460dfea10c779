/* FUSE requests, turned into calls on the kinds of tree.h. */
#include "fuse_api.h"
#include "listing.h"
#include "loop.h"
#include "process.h"

#include <stdio.h>
#include <sys/statvfs.h>

#define LASTING_SECONDS 86400.0
enum { READ_BLOCK = 128 << 10, WRITE_BLOCK = 256 << 10, MOST_BACKGROUND = 1024, SPACE_UNIT = 4096 };
_Static_assert(SFS_LARGEST_TRANSFER <= SFS_LONGEST_BUNDLED_READ, "any READ can be served");
enum { QUEUED_LOOKUP_MS = 100, QUEUED_LOOKUP_TRY_MS = 25 };

/* Timers and Go's scheduler interrupt requests too, and must fail nothing. */
static bool is_cancelled(void *context)
{
    const struct sfs_call *call = context;
    return call->fs->stopping ||
           (fuse_req_interrupted(call->request) && sfs_process_is_doomed(call->thread));
}

static void begin_quick(struct sfs_call *call, fuse_req_t request)
{
    const struct fuse_ctx *context = fuse_req_ctx(request);
    call->fs = fuse_req_userdata(request);
    call->request = request;
    call->caller = (struct sfs_owner){context->uid, context->gid};
    call->thread = context->pid;
    call->wait = sfs_runtime_wait(call->fs->runtime, NULL);
    call->wait.cancelled = is_cancelled;
    call->wait.context = call;
    call->wait.before_waiting = sfs_loop_may_wait;
    call->inode = NULL;
    call->err.code = 0;
}

static void begin_slow(struct sfs_call *call, fuse_req_t request)
{
    sfs_loop_may_wait();
    begin_quick(call, request);
}

/* False, having replied, if the inode has been dropped. */
static bool begin(struct sfs_call *call, fuse_req_t request, fuse_ino_t node_id,
                  struct sfs_place *place)
{
    begin_slow(call, request);
    *place = sfs_place_get(call->fs, node_id);
    if (!(call->inode = place->inode))
        (void)fuse_reply_err(request, ESTALE);
    return call->inode != NULL;
}

static void end(struct sfs_call *call)
{
    if (call->inode)
        sfs_inode_release(call->fs, call->inode);
}

/* Declares `call` and `place` for a request about an inode. */
#define BEGIN(request, node_id)                                                                    \
    SFS_AUTO(end) struct sfs_call call;                                                            \
    struct sfs_place place;                                                                        \
    if (!begin(&call, request, node_id, &place))                                                   \
    return

static void reply_status(const struct sfs_call *call, int result)
{
    int code = result == 0                                     ? 0
               : call->err.code == EINTR && call->fs->stopping ? EIO
                                                               : call->err.code;
    (void)fuse_reply_err(call->request, code);
}

static int refuse(struct sfs_call *call, int code)
{
    call->err.code = code;
    return -1;
}

static struct sfs_handle *handle_of(const struct fuse_file_info *file)
{
    return (struct sfs_handle *)(uintptr_t)file->fh;
}

static struct stat stat_of(const struct sfs_filesystem *fs, struct sfs_place place,
                           const struct sfs_attributes *attributes)
{
    const struct sfs_inode *inode = place.inode;
    struct sfs_summary summary = inode->shuffle
                                     ? sfs_shuffle_summary(inode->shuffle)
                                     : (struct sfs_summary){.owner = {geteuid(), getegid()}};
    mode_t hidden = summary.is_private && inode->kind == &sfs_kind_shuffle ? S_IRWXG | S_IRWXO : 0;
    struct timespec time = {(time_t)(attributes->time_ns / 1000000000),
                            (long)(attributes->time_ns % 1000000000)};
    bool is_shared_root = inode == fs->root && fs->options.allow_other;
    /* A link count of 1 tells find and fts not to count subdirectories by it. */
    return (struct stat){.st_ino = attributes->number,
                         .st_mode =
                             (inode->kind->mode & ~hidden) | (is_shared_root ? S_ISVTX | 0777 : 0),
                         .st_nlink = 1,
                         .st_uid = summary.owner.user,
                         .st_gid = summary.owner.group,
                         .st_size = (off_t)attributes->size,
                         .st_blksize = inode->kind->mode & S_IWUSR ? WRITE_BLOCK : READ_BLOCK,
                         .st_blocks = (blkcnt_t)((attributes->size + 511) / 512),
                         .st_atim = time,
                         .st_mtim = time,
                         .st_ctim = time};
}

static struct fuse_entry_param entry_of(const struct sfs_filesystem *fs,
                                        const struct sfs_found *found)
{
    return (struct fuse_entry_param){.ino = sfs_node_id(fs, found->place),
                                     .attr = stat_of(fs, found->place, &found->attributes),
                                     .attr_timeout =
                                         found->attributes.lasting ? LASTING_SECONDS : 0,
                                     .entry_timeout = found->name_lasts ? LASTING_SECONDS : 0};
}

static void reply_found(struct sfs_call *call, int result, const struct sfs_found *found)
{
    if (result < 0) {
        reply_status(call, result);
        return;
    }
    struct fuse_entry_param entry = entry_of(call->fs, found);
    sfs_inode_count_lookups(call->fs, entry.ino, 1);
    if (fuse_reply_entry(call->request, &entry) < 0)
        sfs_inode_count_lookups(call->fs, entry.ino, -1);
    sfs_inode_release(call->fs, found->place.inode);
}

static void on_init(void *fs, struct fuse_conn_info *connection)
{
    (void)fs;
    /* Content never changes under an inode, and a listing must not cost a look-up for each name. */
    connection->want &=
        ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS | FUSE_CAP_READDIRPLUS_AUTO |
                    FUSE_CAP_SPLICE_READ | FUSE_CAP_WRITEBACK_CACHE | FUSE_CAP_ASYNC_DIO);
    /* A shuffle is private if its maker says so, whatever the umask. */
    connection->want |= FUSE_CAP_DONT_MASK;
    connection->max_write = SFS_LARGEST_TRANSFER;
    /* With the default of 12, a few stalled reads hold up every RELEASE and all other reads. */
    connection->max_background = connection->congestion_threshold = MOST_BACKGROUND;
}

/* The kernel queues look-ups of one name, and repeats one that fails. Those that follow straight
 * on a time-out have waited it out already, so they get one short try. */
static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    BEGIN(request, parent);
    struct sfs_inode *directory = place.inode;
    int64_t now = sfs_now_ms();
    if (now - call.fs->lookup_failed_ms < QUEUED_LOOKUP_MS && !call.fs->runtime->tracker_answers) {
        call.wait.deadline_ms = now + QUEUED_LOOKUP_TRY_MS;
        call.wait.patient = false;
    }
    struct sfs_found found;
    int result = strlen(name) > NAME_MAX ? refuse(&call, ENAMETOOLONG)
                                         : sfs_check_may_see(&call, directory->shuffle);
    result = result < 0 ? -1 : directory->kind->look_up(&call, directory, name, &found);
    if (result < 0 && call.err.code == EIO)
        call.fs->lookup_failed_ms = sfs_now_ms();
    reply_found(&call, result, &found);
}

static void on_forget(fuse_req_t request, fuse_ino_t node_id, uint64_t count)
{
    sfs_inode_count_lookups(fuse_req_userdata(request), node_id, -(int64_t)count);
    fuse_reply_none(request);
}

static void reply_attributes(struct sfs_call *call, struct sfs_place place)
{
    const struct sfs_kind *kind = place.inode->kind;
    struct sfs_attributes attributes = sfs_default_attributes(call->fs, place);
    if (kind->examine && kind->examine(call, place, &attributes) < 0) {
        reply_status(call, -1);
        return;
    }
    struct stat status = stat_of(call->fs, place, &attributes);
    (void)fuse_reply_attr(call->request, &status, attributes.lasting ? LASTING_SECONDS : 0);
}

static void on_getattr(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    BEGIN(request, node_id);
    /* The kernel finds these two without a look-up, and their sizes tell of the shuffle. */
    bool is_telling =
        place.inode->kind == &sfs_kind_status || place.inode->kind == &sfs_kind_config;
    if (is_telling && !file && sfs_check_may_see(&call, place.inode->shuffle) < 0)
        reply_status(&call, -1);
    else
        reply_attributes(&call, place);
}

static int truncate_file(struct sfs_call *call, struct sfs_inode *inode, struct sfs_handle *handle,
                         uint64_t size)
{
    if (handle && handle->kind->truncate)
        return handle->kind->truncate(call, handle, size);
    return inode->kind->truncate ? inode->kind->truncate(call, inode, size) : refuse(call, EPERM);
}

static bool shuts_others_out(mode_t mode)
{
    return (mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH);
}

/* Owners, times, and modes other than a shuffle's own are accepted and not kept, since copying
 * tools insist on setting them. */
static void on_setattr(fuse_req_t request, fuse_ino_t node_id, struct stat *wanted, int changes,
                       struct fuse_file_info *file)
{
    BEGIN(request, node_id);
    struct sfs_shuffle *shuffle = place.inode->shuffle;
    if ((shuffle && sfs_check_owner(&call, shuffle) < 0) ||
        ((changes & FUSE_SET_ATTR_MODE) && place.inode->kind == &sfs_kind_shuffle &&
         sfs_shuffle_set_privacy(shuffle, shuts_others_out(wanted->st_mode), &call.wait,
                                 &call.err) < 0) ||
        ((changes & FUSE_SET_ATTR_SIZE) &&
         truncate_file(&call, place.inode, file ? handle_of(file) : NULL,
                       (uint64_t)wanted->st_size) < 0)) {
        reply_status(&call, -1);
        return;
    }
    if (shuffle)
        sfs_usage_touch(sfs_shuffle_usage(shuffle));
    reply_attributes(&call, place);
}

/* Read-only files count as writable for the owner, or rm and mv would ask about each. */
static void on_access(fuse_req_t request, fuse_ino_t node_id, int mask)
{
    BEGIN(request, node_id);
    const struct sfs_inode *inode = place.inode;
    if ((mask & X_OK) && !S_ISDIR(inode->kind->mode))
        reply_status(&call, refuse(&call, EACCES));
    else
        reply_status(&call, (mask & W_OK) && inode->shuffle ? sfs_check_owner(&call, inode->shuffle)
                            : mask ? sfs_check_may_see(&call, inode->shuffle)
                                   : 0);
}

static int check_may_change(struct sfs_call *call, const struct sfs_inode *directory,
                            bool supported)
{
    if (!supported)
        return refuse(call, EPERM);
    return directory->shuffle ? sfs_check_owner(call, directory->shuffle) : 0;
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    BEGIN(request, parent);
    call.wants_privacy = shuts_others_out(mode);
    struct sfs_inode *directory = place.inode;
    const struct sfs_kind *kind = directory->kind;
    struct sfs_found found;
    if (check_may_change(&call, directory, kind->make_directory) != 0)
        reply_status(&call, -1);
    else
        reply_found(&call, kind->make_directory(&call, directory, name, &found), &found);
}

static void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    BEGIN(request, parent);
    struct sfs_inode *directory = place.inode;
    const struct sfs_kind *kind = directory->kind;
    reply_status(&call, check_may_change(&call, directory, kind->remove)
                            ?: kind->remove(&call, directory, name));
}

static int move(struct sfs_call *call, struct sfs_inode *directory, const char *from,
                fuse_ino_t new_parent, const char *to)
{
    const struct sfs_kind *kind = directory->kind;
    if (!kind->move)
        return refuse(call, kind->rename ? EXDEV : EPERM);
    struct sfs_inode *destination = sfs_place_get(call->fs, new_parent).inode;
    if (!destination)
        return refuse(call, ESTALE);
    int result = destination->kind != kind ? refuse(call, EXDEV)
        : check_may_change(call, directory, true) ?: kind->move(call, directory, from, destination, to);
    sfs_inode_release(call->fs, destination);
    return result;
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *from,
                      fuse_ino_t new_parent, const char *to, unsigned flags)
{
    BEGIN(request, parent);
    struct sfs_inode *directory = place.inode;
    const struct sfs_kind *kind = directory->kind;
    /* The kernel itself sees to RENAME_NOREPLACE. */
    if (flags & ~(unsigned)RENAME_NOREPLACE)
        reply_status(&call, refuse(&call, EINVAL));
    else if (new_parent != parent)
        reply_status(&call, move(&call, directory, from, new_parent, to));
    else
        reply_status(&call, check_may_change(&call, directory, kind->rename)
                                ?: kind->rename(&call, directory, from, to));
}

static void register_handle(struct sfs_filesystem *fs, struct sfs_handle *handle,
                            struct sfs_inode *inode, struct fuse_file_info *file)
{
    handle->inode = sfs_inode_retain(fs, inode);
    file->fh = (uintptr_t)handle;
    file->keep_cache = handle->kind->cached && !handle->kind->changes;
    file->direct_io = !handle->kind->cached;
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 11)
    /* Such a file is only read, so its close needs no request. */
    file->noflush = file->keep_cache;
#endif
    SFS_LOCKED(&fs->lock);
    DL_APPEND(fs->handles, handle);
}

void sfs_handle_release(struct sfs_call *call, struct sfs_handle *handle)
{
    pthread_mutex_lock(&call->fs->lock);
    DL_DELETE(call->fs->handles, handle);
    pthread_mutex_unlock(&call->fs->lock);
    while (handle->reads > 0)
        (void)usleep(50);
    struct sfs_inode *inode = handle->inode;
    handle->kind->release(call, handle);
    sfs_inode_release(call->fs, inode);
}

/* The kernel sends no RELEASE for an open whose answer it did not take. */
static void abandon(struct sfs_call *call, struct sfs_handle *handle)
{
    call->request = NULL;
    call->wait.cancelled = NULL;
    sfs_handle_release(call, handle);
}

static void reply_open(struct sfs_call *call, struct sfs_handle *handle,
                       struct fuse_file_info *file)
{
    if (!handle) {
        reply_status(call, -1);
        return;
    }
    register_handle(call->fs, handle, call->inode, file);
    if (fuse_reply_open(call->request, file) < 0)
        abandon(call, handle);
}

static void on_open(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    BEGIN(request, node_id);
    struct sfs_shuffle *shuffle = place.inode->shuffle;
    /* Cached pages and names lead nowhere without an open, which always comes here. */
    bool changes =
        shuffle && sfs_opens_to_write(file->flags) && !(place.inode->kind->mode & S_IWOTH);
    bool allowed = (changes ? sfs_check_owner : sfs_check_may_see)(&call, shuffle) == 0;
    reply_open(&call, allowed ? place.inode->kind->open(&call, place, file->flags) : NULL, file);
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    (void)mode;
    BEGIN(request, parent);
    struct sfs_inode *directory = place.inode;
    struct sfs_found found;
    struct sfs_handle *handle = NULL;
    if (check_may_change(&call, directory, directory->kind->create) < 0 ||
        !(handle = directory->kind->create(&call, directory, name, file->flags, &found))) {
        reply_status(&call, -1);
        return;
    }
    register_handle(call.fs, handle, found.place.inode, file);
    struct fuse_entry_param entry = entry_of(call.fs, &found);
    sfs_inode_count_lookups(call.fs, entry.ino, 1);
    if (fuse_reply_create(request, &entry, file) < 0) {
        abandon(&call, handle);
        sfs_inode_count_lookups(call.fs, entry.ino, -1);
    }
    sfs_inode_release(call.fs, found.place.inode);
}

static int reply_bytes(void *request, const struct iovec *parts, int count, struct sfs_error *err)
{
    (void)err;
    (void)fuse_reply_iov(request, parts, count); /* fails only if the reader has gone */
    return 0;
}

static void on_read(fuse_req_t request, fuse_ino_t node_id, size_t length, off_t offset,
                    struct fuse_file_info *file)
{
    (void)node_id;
    struct sfs_call call;
    begin_quick(&call, request);
    struct sfs_handle *handle = handle_of(file);
    struct sfs_read read = {(uint64_t)offset, length, &call.wait, reply_bytes, request};
    handle->reads++;
    int result =
        handle->kind->read ? handle->kind->read(&call, handle, read) : refuse(&call, EBADF);
    handle->reads--;
    if (result < 0)
        reply_status(&call, -1);
}

/* Others are ENOSYS, from which the kernel makes what each caller expects of a plain file. */
static void on_ioctl(fuse_req_t request, fuse_ino_t node_id, unsigned command, void *address,
                     struct fuse_file_info *file, unsigned flags, const void *argument,
                     size_t length, size_t room)
{
    (void)node_id, (void)address, (void)flags, (void)room;
    struct sfs_call call;
    begin_quick(&call, request);
    struct sfs_handle *handle = handle_of(file);
    if ((handle && handle->kind->ioctl
             ? handle->kind->ioctl(&call, handle, command, (struct sfs_slice){argument, length})
             : refuse(&call, ENOSYS)) < 0)
        reply_status(&call, -1);
    else
        (void)fuse_reply_ioctl(request, 0, NULL, 0);
}

static void on_write(fuse_req_t request, fuse_ino_t node_id, const char *bytes, size_t length,
                     off_t offset, struct fuse_file_info *file)
{
    (void)node_id;
    struct sfs_call call;
    begin_quick(&call, request);
    struct sfs_handle *handle = handle_of(file);
    if ((handle->kind->write ? handle->kind->write(&call, handle, (uint64_t)offset,
                                                   (struct sfs_slice){bytes, length})
                             : refuse(&call, EBADF)) < 0)
        reply_status(&call, -1);
    else
        (void)fuse_reply_write(request, length);
}

static void on_flush(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    (void)node_id;
    struct sfs_call call;
    begin_slow(&call, request);
    struct sfs_handle *handle = handle_of(file);
    reply_status(&call, handle->kind->flush ? handle->kind->flush(&call, handle) : 0);
}

static void on_fsync(fuse_req_t request, fuse_ino_t node_id, int only_data,
                     struct fuse_file_info *file)
{
    (void)only_data;
    (void)node_id;
    struct sfs_call call;
    begin_slow(&call, request);
    struct sfs_handle *handle = handle_of(file);
    reply_status(&call, handle->kind->sync ? handle->kind->sync(&call, handle) : 0);
}

static void on_release(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    (void)node_id;
    struct sfs_call call;
    begin_slow(&call, request);
    sfs_handle_release(&call, handle_of(file));
    reply_status(&call, 0);
}

struct open_directory {
    struct sfs_handle handle;
    struct sfs_listing listing;
    bool has_been_read;
};

static void release_directory(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    struct open_directory *directory = SFS_CONTAINER(handle, struct open_directory, handle);
    sfs_listing_clear(&directory->listing);
    free(directory);
}

/* The listing is made here and not in READDIR, during which the kernel locks the directory. */
static void on_opendir(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    static const struct sfs_handle_kind kind = {.release = release_directory};
    BEGIN(request, node_id);
    struct sfs_inode *inode = place.inode;
    struct open_directory *directory = sfs_check_may_see(&call, inode->shuffle) == 0
                                           ? sfs_calloc(1, sizeof *directory, &call.err)
                                           : NULL;
    if (directory) {
        directory->handle.kind = &kind;
        if (inode->kind->list(&call, inode, &directory->listing) < 0)
            release_directory(&call, &SFS_TAKE(directory)->handle);
    }
    reply_open(&call, directory ? &directory->handle : NULL, file);
}

static bool directory_entry(const struct sfs_inode *inode, const struct sfs_listing *listing,
                            size_t index, struct sfs_listed_entry *entry)
{
    if (index >= 2)
        return sfs_listing_get(listing, index - 2, entry);
    sfs_name_copy(entry->name, index == 0 ? "." : "..");
    entry->number = sfs_inode_number(inode->key, (uint32_t)index);
    entry->type = S_IFDIR;
    return true;
}

static void on_readdir(fuse_req_t request, fuse_ino_t node_id, size_t room, off_t offset,
                       struct fuse_file_info *file)
{
    BEGIN(request, node_id);
    struct sfs_inode *inode = place.inode;
    struct open_directory *directory =
        SFS_CONTAINER(handle_of(file), struct open_directory, handle);
    SFS_AUTO_FREE char *reply = sfs_calloc(room, 1, &call.err);
    bool rewound = offset == 0 && directory->has_been_read;
    if (rewound)
        sfs_listing_clear(&directory->listing);
    if (!reply || (rewound && inode->kind->list(&call, inode, &directory->listing) < 0)) {
        reply_status(&call, -1);
        return;
    }
    directory->has_been_read = true;
    size_t used = 0;
    for (struct sfs_listed_entry entry;
         directory_entry(inode, &directory->listing, (size_t)offset, &entry);) {
        struct stat status = {.st_ino = entry.number, .st_mode = entry.type};
        size_t needed =
            fuse_add_direntry(request, reply + used, room - used, entry.name, &status, ++offset);
        if (needed > room - used)
            break;
        used += needed;
    }
    (void)fuse_reply_buf(request, reply, used);
}

static void on_statfs(fuse_req_t request, fuse_ino_t node_id)
{
    (void)node_id;
    struct sfs_call call;
    begin_slow(&call, request);
    struct sfs_space space = sfs_disks_space(&call.fs->runtime->store->disks);
    (void)fuse_reply_statfs(request,
                            &(struct statvfs){.f_bsize = SPACE_UNIT,
                                              .f_frsize = SPACE_UNIT,
                                              .f_blocks = space.size / SPACE_UNIT,
                                              .f_bfree = (space.size - space.used) / SPACE_UNIT,
                                              .f_bavail = space.room / SPACE_UNIT,
                                              .f_namemax = NAME_MAX});
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
    (void)parent, (void)name, (void)mode, (void)device;
    (void)fuse_reply_err(request, EPERM);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    (void)target, (void)parent, (void)name;
    (void)fuse_reply_err(request, EPERM);
}

static void on_link(fuse_req_t request, fuse_ino_t node_id, fuse_ino_t parent, const char *name)
{
    (void)node_id, (void)parent, (void)name;
    (void)fuse_reply_err(request, EPERM);
}

const struct fuse_lowlevel_ops sfs_operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .access = on_access,
    .mkdir = on_mkdir,
    .unlink = on_remove,
    .rmdir = on_remove,
    .rename = on_rename,
    .open = on_open,
    .create = on_create,
    .read = on_read,
    .write = on_write,
    .ioctl = on_ioctl,
    .flush = on_flush,
    .fsync = on_fsync,
    .release = on_release,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .releasedir = on_release,
    .statfs = on_statfs,
    .mknod = on_mknod,
    .symlink = on_symlink,
    .link = on_link,
};

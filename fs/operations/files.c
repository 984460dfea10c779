#include "operations/files.h"

#include "operations/attributes.h"

_Static_assert(SFS_LARGEST_TRANSFER <= SFS_LONGEST_BUNDLED_READ, "any READ can be served");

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

void sfs_reply_open(struct sfs_call *call, struct sfs_handle *handle, struct fuse_file_info *file)
{
    if (!handle) {
        sfs_reply_status(call, -1);
        return;
    }
    register_handle(call->fs, handle, call->inode, file);
    if (fuse_reply_open(call->request, file) < 0)
        abandon(call, handle);
}

void sfs_on_open(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    SFS_BEGIN(request, node_id);
    struct sfs_shuffle *shuffle = place.inode->shuffle;
    /* Cached pages and names lead nowhere without an open, which always comes here. */
    bool changes =
        shuffle && sfs_opens_to_write(file->flags) && !(place.inode->kind->mode & S_IWOTH);
    bool allowed = (changes ? sfs_check_owner : sfs_check_may_see)(&call, shuffle) == 0;
    sfs_reply_open(&call, allowed ? place.inode->kind->open(&call, place, file->flags) : NULL,
                   file);
}

void sfs_on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                   struct fuse_file_info *file)
{
    (void)mode;
    SFS_BEGIN(request, parent);
    struct sfs_inode *directory = place.inode;
    struct sfs_found found;
    struct sfs_handle *handle = NULL;
    if (sfs_check_may_change(&call, directory, directory->kind->create) < 0 ||
        !(handle = directory->kind->create(&call, directory, name, file->flags, &found))) {
        sfs_reply_status(&call, -1);
        return;
    }
    register_handle(call.fs, handle, found.place.inode, file);
    struct fuse_entry_param entry = sfs_entry_of(call.fs, &found);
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

void sfs_on_read(fuse_req_t request, fuse_ino_t node_id, size_t length, off_t offset,
                 struct fuse_file_info *file)
{
    (void)node_id;
    struct sfs_call call;
    sfs_call_begin_quick(&call, request);
    struct sfs_handle *handle = sfs_handle_of(file);
    struct sfs_read read = {(uint64_t)offset, length, &call.wait, reply_bytes, request};
    handle->reads++;
    int result = handle->kind->read ? handle->kind->read(&call, handle, read)
                                    : sfs_call_refuse(&call, EBADF);
    handle->reads--;
    if (result < 0)
        sfs_reply_status(&call, -1);
}

void sfs_on_ioctl(fuse_req_t request, fuse_ino_t node_id, unsigned command, void *address,
                  struct fuse_file_info *file, unsigned flags, const void *argument, size_t length,
                  size_t room)
{
    (void)node_id, (void)address, (void)flags, (void)room;
    struct sfs_call call;
    sfs_call_begin_quick(&call, request);
    struct sfs_handle *handle = sfs_handle_of(file);
    if ((handle && handle->kind->ioctl
             ? handle->kind->ioctl(&call, handle, command, (struct sfs_slice){argument, length})
             : sfs_call_refuse(&call, ENOSYS)) < 0)
        sfs_reply_status(&call, -1);
    else
        (void)fuse_reply_ioctl(request, 0, NULL, 0);
}

void sfs_on_write(fuse_req_t request, fuse_ino_t node_id, const char *bytes, size_t length,
                  off_t offset, struct fuse_file_info *file)
{
    (void)node_id;
    struct sfs_call call;
    sfs_call_begin_quick(&call, request);
    struct sfs_handle *handle = sfs_handle_of(file);
    if ((handle->kind->write ? handle->kind->write(&call, handle, (uint64_t)offset,
                                                   (struct sfs_slice){bytes, length})
                             : sfs_call_refuse(&call, EBADF)) < 0)
        sfs_reply_status(&call, -1);
    else
        (void)fuse_reply_write(request, length);
}

void sfs_on_flush(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    (void)node_id;
    struct sfs_call call;
    sfs_call_begin_slow(&call, request);
    struct sfs_handle *handle = sfs_handle_of(file);
    sfs_reply_status(&call, handle->kind->flush ? handle->kind->flush(&call, handle) : 0);
}

void sfs_on_fsync(fuse_req_t request, fuse_ino_t node_id, int only_data,
                  struct fuse_file_info *file)
{
    (void)only_data;
    (void)node_id;
    struct sfs_call call;
    sfs_call_begin_slow(&call, request);
    struct sfs_handle *handle = sfs_handle_of(file);
    sfs_reply_status(&call, handle->kind->sync ? handle->kind->sync(&call, handle) : 0);
}

void sfs_on_release(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    (void)node_id;
    struct sfs_call call;
    sfs_call_begin_slow(&call, request);
    sfs_handle_release(&call, sfs_handle_of(file));
    sfs_reply_status(&call, 0);
}

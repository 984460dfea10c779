#include "operations/names.h"

#include "operations/attributes.h"

#include <stdio.h>

enum { QUEUED_LOOKUP_MS = 100, QUEUED_LOOKUP_TRY_MS = 25 };

static void reply_found(struct sfs_call *call, int result, const struct sfs_found *found)
{
    if (result < 0) {
        sfs_reply_status(call, result);
        return;
    }
    struct fuse_entry_param entry = sfs_entry_of(call->fs, found);
    sfs_inode_count_lookups(call->fs, entry.ino, 1);
    if (fuse_reply_entry(call->request, &entry) < 0)
        sfs_inode_count_lookups(call->fs, entry.ino, -1);
    sfs_inode_release(call->fs, found->place.inode);
}

void sfs_on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    SFS_BEGIN(request, parent);
    struct sfs_inode *directory = place.inode;
    int64_t now = sfs_now_ms();
    if (now - call.fs->lookup_failed_ms < QUEUED_LOOKUP_MS && !call.fs->runtime->tracker_answers) {
        call.wait.deadline_ms = now + QUEUED_LOOKUP_TRY_MS;
        call.wait.patient = false;
    }
    struct sfs_found found;
    int result = strlen(name) > NAME_MAX ? sfs_call_refuse(&call, ENAMETOOLONG)
                                         : sfs_check_may_see(&call, directory->shuffle);
    result = result < 0 ? -1 : directory->kind->look_up(&call, directory, name, &found);
    if (result < 0 && call.err.code == EIO)
        call.fs->lookup_failed_ms = sfs_now_ms();
    reply_found(&call, result, &found);
}

void sfs_on_forget(fuse_req_t request, fuse_ino_t node_id, uint64_t count)
{
    sfs_inode_count_lookups(fuse_req_userdata(request), node_id, -(int64_t)count);
    fuse_reply_none(request);
}

void sfs_on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    SFS_BEGIN(request, parent);
    call.wants_privacy = sfs_shuts_others_out(mode);
    struct sfs_inode *directory = place.inode;
    const struct sfs_kind *kind = directory->kind;
    struct sfs_found found;
    if (sfs_check_may_change(&call, directory, kind->make_directory) != 0)
        sfs_reply_status(&call, -1);
    else
        reply_found(&call, kind->make_directory(&call, directory, name, &found), &found);
}

void sfs_on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    SFS_BEGIN(request, parent);
    struct sfs_inode *directory = place.inode;
    const struct sfs_kind *kind = directory->kind;
    sfs_reply_status(&call, sfs_check_may_change(&call, directory, kind->remove)
                                ?: kind->remove(&call, directory, name));
}

static int move(struct sfs_call *call, struct sfs_inode *directory, const char *from,
                fuse_ino_t new_parent, const char *to)
{
    const struct sfs_kind *kind = directory->kind;
    if (!kind->move)
        return sfs_call_refuse(call, kind->rename ? EXDEV : EPERM);
    struct sfs_inode *destination = sfs_place_get(call->fs, new_parent).inode;
    if (!destination)
        return sfs_call_refuse(call, ESTALE);
    int result = destination->kind != kind ? sfs_call_refuse(call, EXDEV)
        : sfs_check_may_change(call, directory, true) ?: kind->move(call, directory, from, destination, to);
    sfs_inode_release(call->fs, destination);
    return result;
}

void sfs_on_rename(fuse_req_t request, fuse_ino_t parent, const char *from, fuse_ino_t new_parent,
                   const char *to, unsigned flags)
{
    SFS_BEGIN(request, parent);
    struct sfs_inode *directory = place.inode;
    const struct sfs_kind *kind = directory->kind;
    /* The kernel itself sees to RENAME_NOREPLACE. */
    if (flags & ~(unsigned)RENAME_NOREPLACE)
        sfs_reply_status(&call, sfs_call_refuse(&call, EINVAL));
    else if (new_parent != parent)
        sfs_reply_status(&call, move(&call, directory, from, new_parent, to));
    else
        sfs_reply_status(&call, sfs_check_may_change(&call, directory, kind->rename)
                                    ?: kind->rename(&call, directory, from, to));
}

void sfs_on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                  dev_t device)
{
    (void)parent, (void)name, (void)mode, (void)device;
    (void)fuse_reply_err(request, EPERM);
}

void sfs_on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    (void)target, (void)parent, (void)name;
    (void)fuse_reply_err(request, EPERM);
}

void sfs_on_link(fuse_req_t request, fuse_ino_t node_id, fuse_ino_t parent, const char *name)
{
    (void)node_id, (void)parent, (void)name;
    (void)fuse_reply_err(request, EPERM);
}

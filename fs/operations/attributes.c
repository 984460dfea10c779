#include "operations/attributes.h"

#define LASTING_SECONDS 86400.0
enum { READ_BLOCK = 128 << 10, WRITE_BLOCK = 256 << 10 };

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

struct fuse_entry_param sfs_entry_of(const struct sfs_filesystem *fs, const struct sfs_found *found)
{
    return (struct fuse_entry_param){.ino = sfs_node_id(fs, found->place),
                                     .attr = stat_of(fs, found->place, &found->attributes),
                                     .attr_timeout =
                                         found->attributes.lasting ? LASTING_SECONDS : 0,
                                     .entry_timeout = found->name_lasts ? LASTING_SECONDS : 0};
}

static void reply_attributes(struct sfs_call *call, struct sfs_place place)
{
    const struct sfs_kind *kind = place.inode->kind;
    struct sfs_attributes attributes = sfs_default_attributes(call->fs, place);
    if (kind->examine && kind->examine(call, place, &attributes) < 0) {
        sfs_reply_status(call, -1);
        return;
    }
    struct stat status = stat_of(call->fs, place, &attributes);
    (void)fuse_reply_attr(call->request, &status, attributes.lasting ? LASTING_SECONDS : 0);
}

void sfs_on_getattr(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    SFS_BEGIN(request, node_id);
    /* The kernel finds these two without a look-up, and their sizes tell of the shuffle. */
    bool is_telling =
        place.inode->kind == &sfs_kind_status || place.inode->kind == &sfs_kind_config;
    if (is_telling && !file && sfs_check_may_see(&call, place.inode->shuffle) < 0)
        sfs_reply_status(&call, -1);
    else
        reply_attributes(&call, place);
}

static int truncate_file(struct sfs_call *call, struct sfs_inode *inode, struct sfs_handle *handle,
                         uint64_t size)
{
    if (handle && handle->kind->truncate)
        return handle->kind->truncate(call, handle, size);
    return inode->kind->truncate ? inode->kind->truncate(call, inode, size)
                                 : sfs_call_refuse(call, EPERM);
}

bool sfs_shuts_others_out(mode_t mode)
{
    return (mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH);
}

void sfs_on_setattr(fuse_req_t request, fuse_ino_t node_id, struct stat *wanted, int changes,
                    struct fuse_file_info *file)
{
    SFS_BEGIN(request, node_id);
    struct sfs_shuffle *shuffle = place.inode->shuffle;
    if ((shuffle && sfs_check_owner(&call, shuffle) < 0) ||
        ((changes & FUSE_SET_ATTR_MODE) && place.inode->kind == &sfs_kind_shuffle &&
         sfs_shuffle_set_privacy(shuffle, sfs_shuts_others_out(wanted->st_mode), &call.wait,
                                 &call.err) < 0) ||
        ((changes & FUSE_SET_ATTR_SIZE) &&
         truncate_file(&call, place.inode, file ? sfs_handle_of(file) : NULL,
                       (uint64_t)wanted->st_size) < 0)) {
        sfs_reply_status(&call, -1);
        return;
    }
    if (shuffle)
        sfs_usage_touch(sfs_shuffle_usage(shuffle));
    reply_attributes(&call, place);
}

void sfs_on_access(fuse_req_t request, fuse_ino_t node_id, int mask)
{
    SFS_BEGIN(request, node_id);
    const struct sfs_inode *inode = place.inode;
    if ((mask & X_OK) && !S_ISDIR(inode->kind->mode))
        sfs_reply_status(&call, sfs_call_refuse(&call, EACCES));
    else
        sfs_reply_status(&call, (mask & W_OK) && inode->shuffle
                                    ? sfs_check_owner(&call, inode->shuffle)
                                : mask ? sfs_check_may_see(&call, inode->shuffle)
                                       : 0);
}

/* FUSE requests, turned into calls on the kinds of tree.h. */
#include "operations/attributes.h"
#include "operations/directories.h"
#include "operations/files.h"
#include "operations/names.h"

#include <sys/statvfs.h>

enum { MOST_BACKGROUND = 1024, SPACE_UNIT = 4096 };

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

static void on_statfs(fuse_req_t request, fuse_ino_t node_id)
{
    (void)node_id;
    struct sfs_call call;
    sfs_call_begin_slow(&call, request);
    struct sfs_space space = sfs_disks_space(&call.fs->runtime->store->disks);
    (void)fuse_reply_statfs(request,
                            &(struct statvfs){.f_bsize = SPACE_UNIT,
                                              .f_frsize = SPACE_UNIT,
                                              .f_blocks = space.size / SPACE_UNIT,
                                              .f_bfree = (space.size - space.used) / SPACE_UNIT,
                                              .f_bavail = space.room / SPACE_UNIT,
                                              .f_namemax = NAME_MAX});
}

const struct fuse_lowlevel_ops sfs_operations = {
    .init = on_init,
    .lookup = sfs_on_lookup,
    .forget = sfs_on_forget,
    .getattr = sfs_on_getattr,
    .setattr = sfs_on_setattr,
    .access = sfs_on_access,
    .mkdir = sfs_on_mkdir,
    .unlink = sfs_on_remove,
    .rmdir = sfs_on_remove,
    .rename = sfs_on_rename,
    .open = sfs_on_open,
    .create = sfs_on_create,
    .read = sfs_on_read,
    .write = sfs_on_write,
    .ioctl = sfs_on_ioctl,
    .flush = sfs_on_flush,
    .fsync = sfs_on_fsync,
    .release = sfs_on_release,
    .opendir = sfs_on_opendir,
    .readdir = sfs_on_readdir,
    .releasedir = sfs_on_release,
    .statfs = on_statfs,
    .mknod = sfs_on_mknod,
    .symlink = sfs_on_symlink,
    .link = sfs_on_link,
};

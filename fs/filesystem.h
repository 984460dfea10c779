/* A node, mounted. */
#pragma once

#include "node/node.h"

#define SFS_FILESYSTEM_TYPE "fuse.shufflefs"

struct sfs_mount_options {
    const char *mount_point; /* absolute */
    const char *spark_dir;   /* absolute, or NULL */
    const char *source;      /* for the table of mounts, or NULL */
    unsigned long flags;     /* of mount(2); it is always nosuid, nodev and noatime too */
    bool allow_other;
};

struct sfs_filesystem;

/* Returns when the mount is usable. It borrows the node. */
struct sfs_filesystem *sfs_filesystem_mount(struct sfs_node *node,
                                            const struct sfs_mount_options *options,
                                            struct sfs_error *err);
/* Gives a mount, which another process may serve, these flags in place of its own. */
int sfs_filesystem_remount(const char *mount_point, unsigned long flags, struct sfs_error *err);
/* Becomes readable when somebody else has unmounted it. */
int sfs_filesystem_ended_fd(const struct sfs_filesystem *fs);
/* Lets closed maps commit, fails those still open, and unmounts if need be. Accepts NULL. */
void sfs_filesystem_unmount(struct sfs_filesystem *fs);

/* Requests that find, make, move or remove a name. */
#pragma once

#include "operations/call.h"

/* The kernel queues look-ups of one name, and repeats one that fails. Those that follow straight
 * on a time-out have waited it out already, so they get one short try. */
void sfs_on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
void sfs_on_forget(fuse_req_t request, fuse_ino_t node_id, uint64_t count);
void sfs_on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode);
void sfs_on_remove(fuse_req_t request, fuse_ino_t parent, const char *name);
void sfs_on_rename(fuse_req_t request, fuse_ino_t parent, const char *from, fuse_ino_t new_parent,
                   const char *to, unsigned flags);
void sfs_on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                  dev_t device);
void sfs_on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name);
void sfs_on_link(fuse_req_t request, fuse_ino_t node_id, fuse_ino_t parent, const char *name);

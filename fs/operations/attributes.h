/* Requests about an inode's attributes. */
#pragma once

#include "operations/call.h"

struct fuse_entry_param sfs_entry_of(const struct sfs_filesystem *fs,
                                     const struct sfs_found *found);
void sfs_on_getattr(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file);
bool sfs_shuts_others_out(mode_t mode);
/* Owners, times, and modes other than a shuffle's own are accepted and not kept, since copying
 * tools insist on setting them. */
void sfs_on_setattr(fuse_req_t request, fuse_ino_t node_id, struct stat *wanted, int changes,
                    struct fuse_file_info *file);
/* Read-only files count as writable for the owner, or rm and mv would ask about each. */
void sfs_on_access(fuse_req_t request, fuse_ino_t node_id, int mask);

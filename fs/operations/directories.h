/* Requests that list a directory. */
#pragma once

#include "operations/call.h"

/* The listing is made here and not in READDIR, during which the kernel locks the directory. */
void sfs_on_opendir(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file);
void sfs_on_readdir(fuse_req_t request, fuse_ino_t node_id, size_t room, off_t offset,
                    struct fuse_file_info *file);

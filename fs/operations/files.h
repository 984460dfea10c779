/* Requests that open a file, and those on its handle. */
#pragma once

#include "operations/call.h"

void sfs_reply_open(struct sfs_call *call, struct sfs_handle *handle, struct fuse_file_info *file);
void sfs_on_open(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file);
void sfs_on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                   struct fuse_file_info *file);
void sfs_on_read(fuse_req_t request, fuse_ino_t node_id, size_t length, off_t offset,
                 struct fuse_file_info *file);
/* Others are ENOSYS, from which the kernel makes what each caller expects of a plain file. */
void sfs_on_ioctl(fuse_req_t request, fuse_ino_t node_id, unsigned command, void *address,
                  struct fuse_file_info *file, unsigned flags, const void *argument, size_t length,
                  size_t room);
void sfs_on_write(fuse_req_t request, fuse_ino_t node_id, const char *bytes, size_t length,
                  off_t offset, struct fuse_file_info *file);
void sfs_on_flush(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file);
void sfs_on_fsync(fuse_req_t request, fuse_ino_t node_id, int only_data,
                  struct fuse_file_info *file);
void sfs_on_release(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file);

/* Beginning and answering the call that a FUSE request makes. */
#pragma once

#include "fuse_api.h"
#include "tree.h"

void sfs_call_begin_quick(struct sfs_call *call, fuse_req_t request);
void sfs_call_begin_slow(struct sfs_call *call, fuse_req_t request);
/* False, having replied, if the inode has been dropped. */
bool sfs_call_begin(struct sfs_call *call, fuse_req_t request, fuse_ino_t node_id,
                    struct sfs_place *place);
void sfs_call_end(struct sfs_call *call);
void sfs_reply_status(const struct sfs_call *call, int result);
int sfs_call_refuse(struct sfs_call *call, int code);
int sfs_check_may_change(struct sfs_call *call, const struct sfs_inode *directory, bool supported);

/* Declares `call` and `place` for a request about an inode. */
#define SFS_BEGIN(request, node_id)                                                                \
    SFS_AUTO(sfs_call_end) struct sfs_call call;                                                   \
    struct sfs_place place;                                                                        \
    if (!sfs_call_begin(&call, request, node_id, &place))                                          \
    return

static inline struct sfs_handle *sfs_handle_of(const struct fuse_file_info *file)
{
    return (struct sfs_handle *)(uintptr_t)file->fh;
}

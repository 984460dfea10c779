#include "operations/call.h"

#include "loop.h"
#include "process.h"

/* Timers and Go's scheduler interrupt requests too, and must fail nothing. */
static bool is_cancelled(void *context)
{
    const struct sfs_call *call = context;
    return call->fs->stopping ||
           (fuse_req_interrupted(call->request) && sfs_process_is_doomed(call->thread));
}

void sfs_call_begin_quick(struct sfs_call *call, fuse_req_t request)
{
    const struct fuse_ctx *context = fuse_req_ctx(request);
    call->fs = fuse_req_userdata(request);
    call->request = request;
    call->caller = (struct sfs_owner){context->uid, context->gid};
    call->thread = context->pid;
    call->wait = sfs_runtime_wait(call->fs->runtime, NULL);
    call->wait.cancelled = is_cancelled;
    call->wait.context = call;
    call->wait.before_waiting = sfs_loop_may_wait;
    call->inode = NULL;
    call->err.code = 0;
}

void sfs_call_begin_slow(struct sfs_call *call, fuse_req_t request)
{
    sfs_loop_may_wait();
    sfs_call_begin_quick(call, request);
}

bool sfs_call_begin(struct sfs_call *call, fuse_req_t request, fuse_ino_t node_id,
                    struct sfs_place *place)
{
    sfs_call_begin_slow(call, request);
    *place = sfs_place_get(call->fs, node_id);
    if (!(call->inode = place->inode))
        (void)fuse_reply_err(request, ESTALE);
    return call->inode != NULL;
}

void sfs_call_end(struct sfs_call *call)
{
    if (call->inode)
        sfs_inode_release(call->fs, call->inode);
}

void sfs_reply_status(const struct sfs_call *call, int result)
{
    int code = result == 0                                     ? 0
               : call->err.code == EINTR && call->fs->stopping ? EIO
                                                               : call->err.code;
    (void)fuse_reply_err(call->request, code);
}

int sfs_call_refuse(struct sfs_call *call, int code)
{
    call->err.code = code;
    return -1;
}

int sfs_check_may_change(struct sfs_call *call, const struct sfs_inode *directory, bool supported)
{
    if (!supported)
        return sfs_call_refuse(call, EPERM);
    return directory->shuffle ? sfs_check_owner(call, directory->shuffle) : 0;
}

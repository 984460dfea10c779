/* What drafts and unfinished maps have in common. */
#include "tree.h"

#include <inttypes.h>

struct sfs_attempt *sfs_begin_attempt(struct sfs_call *call, struct sfs_job *job, const char *name)
{
    struct sfs_wait wait = sfs_node_wait_again(call->fs->node, &call->wait);
    struct sfs_attempt *attempt = sfs_attempt_begin(job, name, false, &wait, &call->err);
    /* An errno cannot say which setting is at fault. */
    if (!attempt && call->err.code != EEXIST && call->err.code != EROFS)
        sfs_job_note_error(job, &call->err);
    return attempt;
}

void sfs_inode_set_attempt(struct sfs_inode *inode, struct sfs_attempt *attempt)
{
    SFS_LOCKED(&inode->lock);
    if (inode->attempt && inode->attempt->id >= attempt->id)
        return;
    sfs_attempt_release_scoped(&inode->attempt);
    inode->attempt = sfs_attempt_retain(attempt);
}

struct sfs_attempt *sfs_inode_attempt(struct sfs_inode *inode)
{
    SFS_LOCKED(&inode->lock);
    return inode->attempt ? sfs_attempt_retain(inode->attempt) : NULL;
}

int sfs_examine_attempt(struct sfs_call *call, struct sfs_place place,
                        struct sfs_attributes *attributes)
{
    (void)call;
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_inode_attempt(place.inode);
    if (attempt) {
        attributes->size = attempt->size;
        attributes->time_ns = attempt->modified_ns;
    }
    return 0;
}

int sfs_fail_truncation(struct sfs_call *call, struct sfs_attempt *attempt, uint64_t size)
{
    sfs_error_set(&call->err, EINVAL,
                  "it was truncated to %" PRIu64 " of %" PRIu64
                  " bytes; maps are written in sequence",
                  size, (uint64_t)attempt->size);
    sfs_attempt_fail(attempt, NULL, &call->err, &call->wait);
    return -1;
}

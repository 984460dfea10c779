/* What drafts and unfinished maps have in common. */
#include "tree.h"

#include <inttypes.h>

struct sfs_attempt *sfs_begin_attempt(struct sfs_call *call, struct sfs_shuffle *shuffle,
                                      struct sfs_attempt_options options)
{
    struct sfs_attempt *attempt =
        sfs_attempt_begin(call->fs->attempts, shuffle, options, &call->wait, &call->err);
    /* An errno cannot say which setting is at fault. */
    if (attempt)
        sfs_shuffle_withdraw_error(shuffle, sfs_topic(SFS_TOPIC_BEGIN));
    else if (call->err.code != EEXIST && call->err.code != EROFS)
        sfs_shuffle_note_error(shuffle, sfs_topic(SFS_TOPIC_BEGIN), &call->err);
    return attempt;
}

int sfs_await_own_closes(struct sfs_call *call, struct sfs_shuffle *shuffle, const char *map)
{
    struct sfs_close_filter filter = {sfs_shuffle_id(shuffle), map, .skips_empty = true};
    SFS_TRY(sfs_attempts_settle(call->fs->attempts, filter, &call->wait, &call->err));
    call->wait = sfs_runtime_wait(call->fs->runtime, &call->wait);
    return 0;
}

void sfs_inode_set_attempt(struct sfs_inode *inode, struct sfs_attempt *attempt)
{
    SFS_LOCKED(&inode->lock);
    if (inode->attempt &&
        sfs_attempt_entry(inode->attempt)->serial >= sfs_attempt_entry(attempt)->serial)
        return;
    sfs_attempt_release_scoped(&inode->attempt);
    inode->attempt = sfs_attempt_retain(attempt);
}

struct sfs_attempt *sfs_inode_attempt(struct sfs_filesystem *fs, struct sfs_inode *inode)
{
    SFS_LOCKED(&inode->lock);
    if (inode->attempt)
        return sfs_attempt_retain(inode->attempt);
    /* A draft's inode has no name, since a draft can be renamed. */
    struct sfs_entry_filter filter = {inode->key.shuffle, inode->name[0] ? inode->name : NULL,
                                      .file_id = inode->name[0] ? 0 : inode->key.item};
    return sfs_attempts_find(fs->attempts, filter);
}

int sfs_examine_attempt(struct sfs_call *call, struct sfs_place place,
                        struct sfs_attributes *attributes)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_inode_attempt(call->fs, place.inode);
    if (attempt) {
        attributes->size = sfs_attempt_size(attempt);
        attributes->time_ns = sfs_attempt_modified_ns(attempt);
    }
    return 0;
}

int sfs_fail_truncation(struct sfs_call *call, struct sfs_attempt *attempt, uint64_t size)
{
    sfs_error_set(&call->err, EINVAL,
                  "it was truncated to %" PRIu64 " of %" PRIu64
                  " bytes; maps are written in sequence",
                  size, sfs_attempt_size(attempt));
    sfs_attempt_fail(attempt, &call->err, &call->wait);
    return -1;
}

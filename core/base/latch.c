#include "base/latch.h"

#include "base/scope.h"

void sfs_latch_init(struct sfs_latch *latch)
{
    *latch =
        (struct sfs_latch){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

void sfs_latch_destroy(struct sfs_latch *latch)
{
    free(latch->failure);
}

void sfs_latch_finish(struct sfs_latch *latch, const struct sfs_error *failure)
{
    SFS_LOCKED(&latch->lock);
    latch->failed = failure != NULL;
    if (failure && (latch->failure = malloc(sizeof *failure)))
        *latch->failure = *failure;
    latch->finished = true;
    pthread_cond_broadcast(&latch->changed);
}

int sfs_latch_await(struct sfs_latch *latch, const struct sfs_wait *wait, struct sfs_error *err)
{
    while (!latch->finished) {
        if (sfs_wait_cancelled(wait))
            return SFS_FAIL(err, EINTR, "interrupted");
        SFS_LOCKED(&latch->lock);
        if (!latch->finished)
            sfs_cond_wait_ms(&latch->changed, &latch->lock, SFS_WAIT_SLICE_MS);
    }
    if (!latch->failed)
        return 0;
    if (!latch->failure)
        return SFS_FAIL_MEMORY(err);
    if (latch->failure->code == EINTR && !sfs_wait_cancelled(wait))
        return 1;
    *err = *latch->failure;
    return -1;
}

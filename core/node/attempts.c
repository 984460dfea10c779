#include "node/attempts.h"

int sfs_attempts_init(struct sfs_attempts *attempts, struct sfs_runtime *runtime,
                      struct sfs_link *link, struct sfs_error *err)
{
    uint64_t first_id;
    SFS_TRY(sfs_random_id(&first_id, err));
    *attempts = (struct sfs_attempts){
        runtime,       link,     SFS_NO_ENTRIES,
        SFS_NO_CLOSES, first_id, .uploader = {runtime, link, PTHREAD_MUTEX_INITIALIZER}};
    return 0;
}

void sfs_attempts_review(struct sfs_attempts *attempts, const Sfs__News *news,
                         Sfs__Heartbeat *heartbeat, struct sfs_region *region)
{
    sfs_uploader_review(&attempts->uploader, news, heartbeat, region);
    sfs_closes_doubt(&attempts->closes, NULL);
    for (size_t i = 0; i < news->n_attempts; i++) {
        const Sfs__News__OpenAttempt *open = news->attempts[i];
        Sfs__Closing reopened = {0};
        /* If it has committed since the news was made, ending it changes nothing. */
        if (!sfs_registry_has_registered(&attempts->registry, open->id))
            SFS_PUSH(region, heartbeat->abandoned, heartbeat->n_abandoned, open->id);
        else if (open->may_commit)
            sfs_closes_review(&attempts->closes, open, &reopened);
        if (reopened.sequence)
            SFS_PUSH(region, heartbeat->reopened, heartbeat->n_reopened,
                     SFS_KEEP(region, reopened));
    }
}

int sfs_attempts_settle(struct sfs_attempts *attempts, struct sfs_close_filter filter,
                        const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_wait wait = sfs_wait_renewed(caller, sfs_runtime_longest_wait_ms(attempts->runtime));
    return sfs_closes_await(&attempts->closes, filter, &wait, err);
}

#include "node/drain.h"

#include "base/io.h"

#define MARK "draining"

void sfs_drain_init(struct sfs_drain *drain, struct sfs_attempts *attempts)
{
    *drain = (struct sfs_drain){attempts, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    const struct sfs_disks *disks = &attempts->runtime->store->disks;
    for (size_t i = 0; i < disks->count; i++)
        if (sfs_disk_has(disks->each[i], MARK))
            attempts->runtime->duty = SFS__DUTY__DRAINING;
}

static int set_mark(void *context, struct sfs_disk *disk, struct sfs_error *err)
{
    (void)context;
    SFS_AUTO_FD int mark = sfs_open(disk->fd, MARK, O_WRONLY | O_CREAT, err);
    return mark < 0 ? -1 : sfs_sync(disk->fd, "the store", err);
}

static int remove_mark(void *context, struct sfs_disk *disk, struct sfs_error *err)
{
    (void)context;
    return sfs_remove(disk->fd, MARK, err) ?: sfs_sync(disk->fd, "the store", err);
}

/* Needs the lock. */
static void set_duty(struct sfs_drain *drain, Sfs__Duty duty)
{
    drain->attempts->runtime->duty = duty;
    drain->changes++;
    drain->progress.tracker_knows = drain->progress.has_left = false;
    drain->progress.obstacle.code = 0;
}

int sfs_drain_begin(struct sfs_drain *drain, struct sfs_error *err)
{
    SFS_LOCKED(&drain->lock);
    SFS_TRY(sfs_disks_write_any(&drain->attempts->runtime->store->disks, set_mark, NULL, err));
    set_duty(drain, SFS__DUTY__DRAINING);
    return 0;
}

int sfs_drain_cancel(struct sfs_drain *drain, struct sfs_error *err)
{
    SFS_LOCKED(&drain->lock);
    SFS_TRY(sfs_disks_write_all(&drain->attempts->runtime->store->disks, remove_mark, NULL, err));
    set_duty(drain, SFS__DUTY__SERVING);
    return 0;
}

static int count_writer(void *count, const struct sfs_entry *entry, const char *name,
                        const char *failure, struct sfs_error *err)
{
    (void)entry, (void)name, (void)err;
    *(uint64_t *)count += !failure;
    return 0;
}

/* An attempt is listed before it looks at the duty, so none can start unseen. */
struct sfs_drain_moment sfs_drain_before_heartbeat(struct sfs_drain *drain)
{
    SFS_LOCKED(&drain->lock);
    struct sfs_drain_moment moment = {drain->attempts->runtime->duty, drain->changes};
    struct sfs_error never;
    if (moment.duty == SFS__DUTY__DRAINING)
        (void)sfs_registry_list(&drain->attempts->registry, 0, count_writer, &moment.writers,
                                &never);
    return moment;
}

void sfs_drain_take_news(struct sfs_drain *drain, struct sfs_drain_moment sent,
                         const Sfs__News *news)
{
    SFS_LOCKED(&drain->lock);
    struct sfs_drain_progress *progress = &drain->progress;
    progress->copies = news->copies;
    progress->copies_wanted = news->copies_wanted;
    progress->writers = MAX(sent.writers, news->n_attempts);
    if (sent.changes == drain->changes && sent.duty != SFS__DUTY__SERVING) {
        bool is_empty = progress->copies == 0 && progress->writers == 0;
        drain->attempts->runtime->duty = is_empty ? SFS__DUTY__DRAINED : SFS__DUTY__DRAINING;
        progress->tracker_knows = true;
        progress->has_left = is_empty && sent.duty == SFS__DUTY__DRAINED;
    }
    pthread_cond_broadcast(&drain->changed);
}

void sfs_drain_note_obstacle(struct sfs_drain *drain, const struct sfs_error *obstacle)
{
    SFS_LOCKED(&drain->lock);
    drain->progress.obstacle = obstacle ? *obstacle : (struct sfs_error){0};
}

struct sfs_drain_progress sfs_drain_await_news(struct sfs_drain *drain, int64_t milliseconds)
{
    SFS_LOCKED(&drain->lock);
    sfs_cond_wait_ms(&drain->changed, &drain->lock, milliseconds);
    return drain->progress;
}

void sfs_drain_wake(struct sfs_drain *drain)
{
    SFS_LOCKED(&drain->lock);
    pthread_cond_broadcast(&drain->changed);
}

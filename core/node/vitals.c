#include "node/vitals.h"

#include <stdio.h>

/* These keep a heartbeat small however busy the node is. */
enum {
    LEAST_PAUSE_MS = 500,
    MOST_SHUFFLES = 64,
    MOST_TASKS = 64,
    MOST_TASKS_EACH = 16,
    MOST_FAILURES = 8,
    MOST_FAILURES_EACH = 2,
    FAILURE_SIZE = 300
};

struct survey {
    Sfs__Vitals *told;
    struct sfs_region *region;
    size_t tasks, failures;
};

void sfs_vitals_measure_disks(struct sfs_vitals *vitals)
{
    const struct sfs_disks *disks = &vitals->attempts->runtime->store->disks;
    for (size_t i = 0; i < disks->count; i++) {
        struct sfs_disk *disk = disks->each[i];
        struct sfs_disk_vitals measured = {disk->state, sfs_disk_space(disk)};
        if (measured.state != SFS_DISK_SOUND)
            (void)snprintf(measured.trouble, sizeof measured.trouble, "%.80s: %.110s", disk->path,
                           sfs_disk_trouble(disk).message);
        SFS_LOCKED(&vitals->lock);
        vitals->disks[i] = measured;
    }
}

static void add_disks(struct sfs_vitals *vitals, Sfs__Vitals *told, struct sfs_region *region)
{
    SFS_LOCKED(&vitals->lock);
    for (size_t i = 0; i < vitals->attempts->runtime->store->disks.count; i++) {
        const struct sfs_disk_vitals *measured = &vitals->disks[i];
        Sfs__Vitals__Disk disk = {SFS_IS(vitals__disk), .state = measured->state,
                                  .size = measured->space.size, .free = measured->space.room,
                                  .trouble = sfs_region_text(region, measured->trouble)};
        SFS_PUSH(region, told->disks, told->n_disks, SFS_KEEP(region, disk));
    }
}

/* NULL if there are too many, or memory is short. */
static Sfs__Vitals__Work *work_for(struct survey *survey, uint64_t shuffle)
{
    Sfs__Vitals *told = survey->told;
    for (size_t i = 0; i < told->n_work; i++)
        if (told->work[i]->shuffle == shuffle)
            return told->work[i];
    Sfs__Vitals__Work empty = {SFS_IS(vitals__work), .shuffle = shuffle};
    Sfs__Vitals__Work *work = told->n_work < MOST_SHUFFLES ? SFS_KEEP(survey->region, empty) : NULL;
    if (work)
        SFS_PUSH(survey->region, told->work, told->n_work, work);
    return work;
}

static void add_failure(struct survey *survey, Sfs__Vitals__Work *work, const char *draft,
                        const char *failure)
{
    work->failed_drafts++;
    if (work->n_failures == MOST_FAILURES_EACH || survey->failures == MOST_FAILURES)
        return;
    survey->failures++;
    char start[FAILURE_SIZE];
    (void)snprintf(start, sizeof start, "%s", failure);
    Sfs__Note note = {SFS_IS(note), .map = sfs_region_text(survey->region, draft),
                      .text = sfs_region_text(survey->region, start)};
    SFS_PUSH(survey->region, work->failures, work->n_failures, SFS_KEEP(survey->region, note));
}

static void add_task(void *context, const struct sfs_entry *entry, const char *name,
                     const char *failure, struct sfs_pace pace)
{
    struct survey *survey = context;
    Sfs__Vitals__Work *work = work_for(survey, sfs_shuffle_id(entry->shuffle));
    /* The tracker hears of any other failure by itself. */
    if (work && failure && entry->kind == SFS_DRAFT)
        add_failure(survey, work, name, failure);
    if (!work || failure)
        return;
    bool is_draft = entry->kind == SFS_DRAFT && !entry->is_registered;
    work->drafts += is_draft;
    /* Every shuffle's oldest task is told, whatever the others have. */
    if (work->n_tasks == MOST_TASKS_EACH || (work->n_tasks > 0 && survey->tasks >= MOST_TASKS))
        return;
    survey->tasks++;
    Sfs__Task task = {SFS_IS(task),
                      .attempt = entry->id,
                      .name = is_draft ? sfs_region_text(survey->region, name) : NULL,
                      .age_ms = pace.age_ms,
                      .idle_ms = pace.idle_ms,
                      .bytes = entry->size,
                      .rate = pace.rate};
    SFS_PUSH(survey->region, work->tasks, work->n_tasks, SFS_KEEP(survey->region, task));
}

static uint64_t rate_of(uint64_t *before, uint64_t now, int64_t milliseconds)
{
    uint64_t gained = now - *before;
    *before = now;
    return gained * 1000 / (uint64_t)milliseconds;
}

Sfs__Vitals *sfs_vitals_tell(struct sfs_vitals *vitals, struct sfs_region *region)
{
    const struct sfs_runtime *runtime = vitals->attempts->runtime;
    int64_t since_ms = sfs_now_ms() - vitals->told_ms;
    if (since_ms < LEAST_PAUSE_MS)
        return NULL;
    vitals->told_ms += since_ms;
    Sfs__Vitals told = {SFS_IS(vitals),
                        .memory_budget = sfs_budget_limit(runtime->budget),
                        .memory_used = sfs_budget_used(runtime->budget),
                        .stored_bytes = sfs_quotas_total(runtime->store->quotas),
                        .written_rate = rate_of(&vitals->written, runtime->written_bytes, since_ms),
                        .fetched_rate = rate_of(&vitals->fetched, *vitals->fetched_bytes, since_ms),
                        .served_rate = rate_of(&vitals->served, *vitals->served_bytes, since_ms)};
    add_disks(vitals, &told, region);
    sfs_registry_clock(&vitals->attempts->registry, add_task, &(struct survey){&told, region});
    return SFS_KEEP(region, told);
}

/* A job's tasks: one writes a map from an input file, and one writes a part from a partition.
 * Either leaves nothing behind unless it is whole, so it may be done again, here or on another
 * host. Thread-safe. */
#pragma once

#include "progress.h"
#include "site.h"
#include "sources.h"

/* All is borrowed. */
struct sfs_job {
    struct sfs_site *site;
    const struct sfs_settings *settings;
    const char *encoding, *map_command, *reduce_command; /* each may be NULL */
    const char *output, *drafts; /* where parts go, and where they are written */
};

struct sfs_job_task {
    const struct sfs_source *source; /* NULL for a part */
    uint32_t partition;
    bool is_done;
};

struct sfs_job_tasks {
    struct sfs_job_task *tasks;
    size_t count;
};

static inline void sfs_job_tasks_free(struct sfs_job_tasks *list)
{
    free(list->tasks);
}

int sfs_job_list_maps(const struct sfs_sources *sources, struct sfs_job_tasks *list,
                      struct sfs_error *err);
/* ENODATA unless the shuffle is complete and has lost no map. */
int sfs_job_list_parts(const struct sfs_job *job, struct sfs_job_tasks *list,
                       struct sfs_error *err);

/* Looks, and sets `is_done`. */
int sfs_job_examine(const struct sfs_job *job, struct sfs_job_task *task, struct sfs_error *err);
/* The same for all. Returns how many are not done. */
ssize_t sfs_job_examine_all(const struct sfs_job *job, struct sfs_job_tasks *list,
                            struct sfs_error *err);
/* Whether parts cannot be written until a map has been written again. */
bool sfs_job_lacks_maps(const struct sfs_job *job);

/* Does the task, and tries again so many times while that may help. It prints each failure, and
 * the end of the command's standard error. */
bool sfs_job_perform(const struct sfs_job *job, const struct sfs_job_task *task, uint64_t retries,
                     struct sfs_progress *progress);
/* Gives the sink what the source's map is made of, and prints as that does. */
bool sfs_job_rehearse(const struct sfs_job *job, const struct sfs_source *source,
                      struct sfs_sink sink, struct sfs_progress *progress);

/* For messages: its input's path, or its part's name. */
const char *sfs_job_task_name(const struct sfs_job *job, const struct sfs_job_task *task,
                              char room[SFS_NAME_SIZE]);
/* The bytes of its input, or of its part once that is there. */
uint64_t sfs_job_task_size(const struct sfs_job *job, const struct sfs_job_task *task);
/* Sets what the progress of those that are not done counts towards. */
void sfs_job_size_up(const struct sfs_job_tasks *list, struct sfs_progress *progress);
/* Does those that are not done, so many at a time. After a failure it starts no more. */
int sfs_job_perform_all(const struct sfs_job *job, const struct sfs_job_tasks *list, size_t threads,
                        uint64_t retries, struct sfs_error *err);

/* Has a launcher, such as GNU parallel, do a job's tasks. */
#pragma once

#include "job.h"

/* Gives the launcher a line for each task that is not done, and repeats that until none is left,
 * or so many repeats have got no further. What it exits with does not count: only the results do.
 */
int sfs_via_perform_all(const struct sfs_job *job, struct sfs_job_tasks *list, const char *launcher,
                        const char *mount_point, uint64_t retries, struct sfs_error *err);

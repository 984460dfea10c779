/* A task as a line for a shell on another host, which `shufflefs task` does. */
#pragma once

#include "job.h"

/* Appends what all lines of this job start with. */
int sfs_task_line_start(const struct sfs_job *job, const char *mount_point, struct sfs_buffer *out,
                        struct sfs_error *err);
/* Appends the rest of one. */
void sfs_task_line_end(const struct sfs_job *job, const struct sfs_job_task *task,
                       struct sfs_buffer *out);

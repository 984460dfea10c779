/* The texts of .node, JOB/status and JOB/config. Each appends to `out`. */
#pragma once

#include "base/text.h"
#include "node/job.h"

int sfs_node_report(struct sfs_node *node, struct sfs_buffer *out, struct sfs_error *err);
/* Settle the job first. */
int sfs_job_report(struct sfs_job *job, struct sfs_buffer *out, const struct sfs_wait *wait,
                   struct sfs_error *err);
int sfs_job_print_settings(struct sfs_job *job, struct sfs_buffer *out, struct sfs_error *err);

/* Takes an object, and appends it with the member `partitions` added. That list can have a
 * million entries, which would take jansson half a gigabyte. */
int sfs_status_dump(json_t *object, const struct sfs_sizes *sizes, uint64_t partitions,
                    struct sfs_buffer *out, struct sfs_error *err);

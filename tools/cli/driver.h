/* Takes a job from wherever an earlier start left it to its end. */
#pragma once

#include "job.h"

struct sfs_driver {
    struct sfs_job job; /* without its site and its drafts */
    const struct sfs_sources *sources;
    struct sfs_settings *settings; /* the job's; they get the bounds, if those are sampled */
    const char *mount_point;       /* NULL for a node of its own */
    struct sfs_node_options *node; /* of that; with no store, it gets one in the output folder */
    const char *launcher;          /* NULL to do the tasks here */
    uint64_t threads, retries;
};

static inline bool sfs_lacks_bounds(const struct sfs_settings *settings)
{
    return strcmp(settings->partitioner, "range") == 0 && settings->bound_count == 0 &&
           settings->partitions > 1;
}

int sfs_drive(struct sfs_driver *driver, struct sfs_error *err);

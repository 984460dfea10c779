/* A complete shuffle in a mount, as `cat` and `export` read it. */
#pragma once

#include "job.h"

#include "record/recipe.h"

struct sfs_result {
    const char *path;
    struct sfs_settings settings;
    struct sfs_job job;
    struct sfs_job_tasks parts;
    uint64_t version; /* of its content */
};

/* Zero-initialise it. ENODATA unless the shuffle is complete and has lost no map. */
int sfs_result_open(struct sfs_result *result, const char *path, struct sfs_error *err);
void sfs_result_close(struct sfs_result *result);
/* That all partitions so far have come from the same maps. */
int sfs_result_check_unchanged(const struct sfs_result *result, struct sfs_error *err);

static inline bool sfs_result_has_header(const struct sfs_result *result)
{
    return result->settings.header && result->settings.output_header;
}

/* One that finds these fields in its partitions, as SFS_STREAM_STORED. It needs no plug-in. */
struct sfs_recipe *sfs_result_recipe(const struct sfs_result *result, const char *key,
                                     bool has_header, struct sfs_error *err);

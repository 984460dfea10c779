/* What a job was begun with, kept as text in its output folder, so that a later start can tell how
 * much of the work still holds:
 *
 *     shuffle=run-5c0f3a9e12d4b678
 *     place=mount /mnt/s
 *     reduce=sort
 *     map=
 *     encoding=
 *     plugin=41d2c0e97b6a3f58          the stamp of each
 *     input=a.csv 8e1c07a2b3d4f596     a line for each map, with its file's stamp
 *     partitions=4                     the settings
 */
#pragma once

#include "job.h"

enum sfs_job_plan_change {
    SFS_JOB_SAME,
    SFS_JOB_EDITED, /* the maps of unchanged files hold, and the parts do not */
    SFS_JOB_OTHER,  /* nothing holds */
};

struct sfs_job_plan_comparison {
    enum sfs_job_plan_change change;
    bool has_moved; /* the shuffle is to be elsewhere, which a finished result does not mind */
    char shuffle[SFS_NAME_SIZE]; /* that of the earlier plan */
    const char *extension;       /* of the earlier plan's parts */
    struct sfs_error difference; /* the weightiest, in words */
    bool *is_stale;              /* for each source; the caller gives the room */
};

/* Appends all but the first line, since that depends on how the rest compares. */
void sfs_job_plan_print(const struct sfs_job *job, const struct sfs_sources *sources,
                        const char *place, const struct sfs_node_options *node,
                        struct sfs_buffer *out);
/* ENOENT if the folder has none. */
int sfs_job_plan_compare(int work_fd, struct sfs_slice plan,
                         struct sfs_job_plan_comparison *comparison, struct sfs_error *err);
int sfs_job_plan_save(int work_fd, const char *shuffle, struct sfs_slice plan,
                      struct sfs_error *err);

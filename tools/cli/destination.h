/* The folder that a result goes to.
 *
 *     part-00000.csv ...      each renamed into place when it is whole
 *     _SUCCESS                made last
 *     .shufflefs/lock
 *     .shufflefs/plan         which job this is; see plan.h
 *     .shufflefs/parts        how many parts the finished result has
 *     .shufflefs/store/       of the command's own node
 *     .shufflefs/drafts/ID/   what is being written
 *
 * Each start has another ID and removes the earlier ones, so that a task which has outlived its
 * command can add nothing. */
#pragma once

#include "base/io.h"
#include "model/names.h"
#include "model/settings.h"

#define SFS_WORK_FOLDER ".shufflefs"

struct sfs_destination {
    const char *path;      /* borrowed */
    const char *extension; /* of its parts */
    int fd, work_fd, lock_fd;
    char *drafts;       /* the path of this start's */
    bool has_leftovers; /* whether an earlier start did not get to clean up */
};

#define SFS_NO_DESTINATION ((struct sfs_destination){.fd = -1, .work_fd = -1, .lock_fd = -1})

/* Makes the folder if need be, and locks it. It must be empty or, if `may_resume`, have a plan. */
int sfs_destination_open(struct sfs_destination *output, const char *path,
                         const struct sfs_settings *settings, bool may_resume,
                         struct sfs_error *err);
void sfs_destination_close(struct sfs_destination *output);
int sfs_destination_make_drafts(struct sfs_destination *output, struct sfs_error *err);

/* Whether a job was begun in that folder, and has not finished. */
bool sfs_destination_is_unfinished(const char *path);
/* 1 if it has _SUCCESS and all of its parts, else 0. */
int sfs_destination_is_whole(const struct sfs_destination *output, struct sfs_error *err);
bool sfs_destination_has_succeeded(const struct sfs_destination *output);
/* Fails if a part is gone and a file such as part-00000.csv.gz stands in its place: with the part
 * written again, a reader of the folder would get its records twice. */
int sfs_destination_check_none_is_packed(const struct sfs_destination *output,
                                         struct sfs_error *err);
/* Removes _SUCCESS and an earlier start's parts, which have that extension, and nothing else. Fails
 * if another file would then pass for a part. */
int sfs_destination_clear(const struct sfs_destination *output, const char *extension,
                          struct sfs_error *err);
/* Moves all that lies among the drafts into the folder. */
int sfs_destination_publish_drafts(const struct sfs_destination *output, struct sfs_error *err);
/* Makes _SUCCESS. */
int sfs_destination_succeed(const struct sfs_destination *output, struct sfs_error *err);
/* Removes the store and the drafts. */
int sfs_destination_clean(const struct sfs_destination *output, struct sfs_error *err);

/* As reduce/ names it. */
void sfs_part_name(const struct sfs_settings *settings, uint32_t partition,
                   char name[SFS_NAME_SIZE]);
/* A new file that others may read, as the umask allows. EEXIST if there is one. */
int sfs_create_file(int dir_fd, const char *name, struct sfs_error *err);

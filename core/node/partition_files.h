/* The files in a partition of format=files, each named NNNNN-FILE after its map's place. ENODATA
 * if the shuffle is not complete, and ESTALE if its maps have changed. Thread-safe. */
#pragma once

#include "node/file.h"

typedef int sfs_file_name_fn(void *context, const char *name, struct sfs_error *err);
int sfs_partition_list_files(struct sfs_read_context *reading, const struct sfs_content *partition,
                             sfs_file_name_fn *visit, void *context, const struct sfs_wait *wait,
                             struct sfs_error *err);

/* Whether a partition could have a file of this name. */
bool sfs_is_partition_file_name(const char *name);
/* Narrows the partition to that file. ENOENT if it has none. */
int sfs_partition_find_file(struct sfs_read_context *reading, struct sfs_content *partition,
                            const char *name, const struct sfs_wait *wait, struct sfs_error *err);

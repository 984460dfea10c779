/* Deleting the files of outputs, and what is cached of them. It needs no free space on the disk.
 * Failures are only logged, since the next start removes what is left. */
#pragma once

#include "store/handle.h"
#include "store/paths.h"

/* A merged file, or a side file alone. */
void sfs_delete_table(struct sfs_store *store, struct sfs_table_id id, size_t frame_count);

/* `side` lists the frames, unless its layout is the joined one. An output that is `pending` is the
 * last in any file that it shares. */
void sfs_delete_output(struct sfs_store *store, struct sfs_volume *disk,
                       const struct sfs_side_file *side, bool pending);

#define SFS_UNKNOWN_LAYOUT UINT32_MAX

/* For an output whose side file cannot be read. `block_files` is how many files of single blocks
 * it may have; with SFS_UNKNOWN_LAYOUT, the shuffle's whole directory is searched for them. */
void sfs_delete_undescribed_output(struct sfs_store *store, struct sfs_table_id id,
                                   uint32_t block_files);

/* The consolidated files that a group's outputs shared. */
void sfs_delete_group(struct sfs_store *store, struct sfs_volume *disk, uint64_t shuffle,
                      uint64_t group);

/* By the name that a listing of its directory gave, which need not be the one that it would get. */
int sfs_remove_listed(struct sfs_stored_file file, const char *name, struct sfs_error *err);

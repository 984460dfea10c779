/* Reading and checking the files that describe outputs. Nothing is cached or marked. */
#pragma once

#include "store/handle.h"
#include "store/merged_file.h"
#include "store/paths.h"

int sfs_store_read_side_file(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                             struct sfs_side_file *side, struct sfs_error *err);
/* As sfs_side_file_decode_head. */
int sfs_store_read_side_head(struct sfs_store *store, struct sfs_table_id id,
                             struct sfs_side_file *side, struct sfs_outline *outline,
                             struct sfs_error *err);
/* The caller frees the head, also after a failure. */
int sfs_store_read_merged_head(struct sfs_store *store, struct sfs_table_id id,
                               struct sfs_merged_head *head, struct sfs_error *err);

int sfs_store_check_index(struct sfs_store *store, const struct sfs_side_file *side,
                          struct sfs_error *err);
/* A consolidated file may also be longer. */
int sfs_store_check_length(struct sfs_store *store, struct sfs_stored_file file, uint64_t length,
                           struct sfs_error *err);
/* The index, and the length of each file of blocks. `side` lists the frames. */
int sfs_store_check_files(struct sfs_store *store, const struct sfs_side_file *side,
                          struct sfs_error *err);

/* Whether the files are at fault, and not a lack of memory or descriptors. */
bool sfs_is_damage(const struct sfs_error *err);

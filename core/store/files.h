/* Reading and checking the files that describe outputs. Nothing is cached or marked. Here and in
 * the other headers of the store, a wait is for a bucket, and may be NULL. */
#pragma once

#include "store/handle.h"
#include "store/merged_file.h"
#include "store/paths.h"

struct sfs_volume_file *sfs_open_stored(struct sfs_stored_file file, const struct sfs_wait *wait,
                                        struct sfs_error *err);

int sfs_read_side_file(struct sfs_table_id id, struct sfs_side_file *side, struct sfs_error *err);
/* As sfs_side_file_decode_head. */
int sfs_read_side_head(struct sfs_table_id id, struct sfs_side_file *side,
                       struct sfs_outline *outline, struct sfs_error *err);
/* It also checks the file's length, so the head can be readable after a failure. The caller frees
 * it in any case. */
int sfs_read_merged_head(struct sfs_table_id id, struct sfs_merged_head *head, bool *is_readable,
                         const struct sfs_wait *wait, struct sfs_error *err);

int sfs_check_index(struct sfs_volume *volume, const struct sfs_side_file *side,
                    struct sfs_error *err);
/* A consolidated file may also be longer. */
int sfs_check_length(struct sfs_stored_file stored, uint64_t length, struct sfs_error *err);
/* The index, and the length of each file of blocks. `side` lists the frames. */
int sfs_check_files(struct sfs_volume *volume, const struct sfs_side_file *side,
                    struct sfs_error *err);

/* Whether the files are at fault, and not a lack of memory or descriptors, or an outage. */
bool sfs_is_damage(const struct sfs_error *err);

/* Reading and checking the files that describe one output. Nothing is cached or marked. */
#pragma once

#include "store/handle.h"
#include "store/side_file.h"

int sfs_store_read_side_file(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                             struct sfs_side_file *side, struct sfs_error *err);
int sfs_store_check_index(struct sfs_store *store, const struct sfs_side_file *side,
                          struct sfs_error *err);
/* Checks the length of a file of blocks. `last` is the last frame that the map has in it. */
int sfs_store_check_length(struct sfs_store *store, const struct sfs_side_file *side,
                           const struct sfs_frame *last, struct sfs_error *err);

/* Whether the files are at fault, and not a lack of memory or descriptors. */
bool sfs_is_damage(const struct sfs_error *err);

/* The key of the descriptor that is cached for the file of this block. */
struct sfs_cache_key sfs_descriptor_key(const struct sfs_side_file *side, uint32_t partition);

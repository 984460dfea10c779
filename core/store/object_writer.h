/* Puts a copy of one of the store's outputs on a bucket: one object, in the format of a merged file
 * with one member. Thread-safe. */
#pragma once

#include "store/handle.h"
#include "store/paths.h"

/* Every frame is checked on the way, so a damaged output is marked so, and makes no object. ESTALE
 * if the store does not hold the attempt. */
int sfs_store_write_object(struct sfs_store *store, uint64_t attempt, struct sfs_table_id object,
                           const struct sfs_wait *wait, struct sfs_error *err);

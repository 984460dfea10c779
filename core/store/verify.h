/* Checking every byte of an output, past the caches, which would hide what has become of its files.
 * Thread-safe. */
#pragma once

#include "model/names.h"
#include "store/handle.h"
#include "store/paths.h"

/* Marks it damaged (EIO) or sound. ESTALE if the store does not hold it. `name` may be NULL; it
 * gets the map's name if the files still tell that. */
int sfs_store_verify(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                     char name[SFS_NAME_SIZE], struct sfs_error *err);
/* The same for an object, which is not marked. */
int sfs_store_verify_object(struct sfs_store *store, struct sfs_table_id object,
                            const struct sfs_wait *wait, struct sfs_error *err);

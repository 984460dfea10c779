/* Rewriting many small maps as one merged file, in which a partition is one read.
 *
 * The file is written under a temporary name, synced if its maps were, and renamed. Only then do
 * readers move to it, and only after that are the old files deleted. So a crash leaves the old
 * files, the new one or both, and a reader that finds a file gone just looks again.
 *
 * For one thread at a time, beside any other use of the store. */
#pragma once

#include "store/handle.h"

/* Does one merge if any is due, and returns whether it did. After a failure the maps are as they
 * were, and it is tried again later. The wait's deadline is not used. */
int sfs_store_merge(struct sfs_store *store, const struct sfs_wait *wait, struct sfs_error *err);

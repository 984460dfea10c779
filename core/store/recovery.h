#pragma once

#include "store/handle.h"

/* Lists what the store holds, and marks outputs whose files are missing, cut or at odds with
 * their side file. Unless the store is read-only, removes what unfinished attempts and merges left.
 */
int sfs_store_recover(struct sfs_store *store, struct sfs_disk *disk, struct sfs_error *err);

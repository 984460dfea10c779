/* Makes one store of the directories that it is given. Each has an identity, which says whose it is
 * and whether it is the home, so their order and their paths do not matter. */
#pragma once

#include "store/handle.h"

/* Opens, locks and prepares the disks, puts the home first, and sets the store's identity. A
 * further disk that cannot be used is marked so if the last mount had it, and is an error
 * otherwise. */
int sfs_store_assemble(struct sfs_store *store, struct sfs_error *err);

/* A node's directory of map outputs. The store does not know which of them count: the tracker
 * does, and the node drops the others. Thread-safe. */
#pragma once

#include "store/handle.h"

/* Makes the store if need be, and locks it: EBUSY if another process has. Unless it is
 * read-only, it also removes the debris of a crash. */
struct sfs_store *sfs_store_open(const struct sfs_store_options *options, struct sfs_error *err);
/* Accepts NULL. */
void sfs_store_close(struct sfs_store *store);

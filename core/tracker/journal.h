/* The tracker's storage in a file of its store: a snapshot, then the changes since. The lock on
 * the store is what keeps a second tracker out. */
#pragma once

#include "tracker/storage.h"

/* Borrows the descriptor. With `read_only` it can only load, and changes nothing. */
struct sfs_storage *sfs_journal_new(int store_fd, bool read_only, struct sfs_error *err);

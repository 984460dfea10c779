/* A node's map outputs, on one disk or several. The store does not know which of them count: the
 * tracker does, and the node drops the others. Thread-safe. */
#pragma once

#include "store/handle.h"

/* Makes the store if need be, and locks it: EBUSY if another process has. Unless it is
 * read-only, it also removes the debris of a crash. */
struct sfs_store *sfs_store_open(const struct sfs_store_options *options, struct sfs_error *err);
/* Accepts NULL. */
void sfs_store_close(struct sfs_store *store);

/* Call it every second or so. Returns whether a disk has failed or come back, at which its outputs
 * have been marked as damaged, or as worth verifying again. */
bool sfs_store_examine_disks(struct sfs_store *store);

/* To every sound disk, so that any can stand for the node. See sfs_identity_save. */
int sfs_store_save_identity(struct sfs_store *store, struct sfs_identity identity,
                            struct sfs_error *err);
int sfs_store_sync_identity(struct sfs_store *store, struct sfs_error *err);

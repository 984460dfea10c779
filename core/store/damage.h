/* Deciding what a failure to read an output means. Thread-safe. */
#pragma once

#include "store/handle.h"
#include "store/paths.h"

enum sfs_fault {
    SFS_FAULT_IN_FRAMES, /* of this map alone */
    SFS_FAULT_IN_TABLE,  /* which all members of a merged file need */
};

/* For the failure in `err`, met while reading the attempt where `tried` lists it. Returns 1 if a
 * merge has moved it meanwhile, so that the caller should look for it again. Otherwise it returns
 * -1: with ESTALE if the attempt has been dropped, and with EIO if it is now marked as damaged. */
int sfs_blame(struct sfs_store *store, struct sfs_table_id tried, uint64_t attempt,
              enum sfs_fault fault, struct sfs_error *err);

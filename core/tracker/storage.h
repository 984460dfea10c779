/* Where the tracker keeps its changes, packed. Storage sees to it that only one tracker writes.
 * One call at a time, but `sync` may run beside `append` and `wants_snapshot`. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

typedef int sfs_change_fn(void *context, struct sfs_slice change, struct sfs_error *err);
/* Calls `emit` with each change of a snapshot. */
typedef int sfs_snapshot_fn(void *source, sfs_change_fn *emit, void *context,
                            struct sfs_error *err);

struct sfs_storage {
    /* Gives every change in order. ENOENT if nothing was ever stored; EIO if it is damaged. */
    int (*load)(struct sfs_storage *storage, sfs_change_fn *visit, void *context,
                struct sfs_error *err);
    /* Some space is held back, so that things can still fail and be removed on a full disk. */
    int (*append)(struct sfs_storage *storage, struct sfs_slice change, bool may_use_reserve,
                  struct sfs_error *err);
    /* Makes durable all that was appended before the call. */
    int (*sync)(struct sfs_storage *storage, struct sfs_error *err);
    /* Replaces everything, atomically and durably. */
    int (*snapshot)(struct sfs_storage *storage, sfs_snapshot_fn *produce, void *source,
                    struct sfs_error *err);
    bool (*wants_snapshot)(struct sfs_storage *storage);
    void (*close)(struct sfs_storage *storage);

    /* Only storage that is shared has this: another tracker may take that over at any moment, and
     * would know nothing that has not been synced. Its `snapshot` merely takes a copy. After a
     * sync, this puts the copy in place, and may run beside `append` and `sync`. */
    int (*publish)(struct sfs_storage *storage, struct sfs_error *err);
};

/* Batches of bytes, under consecutively numbered keys in one folder. A batch that is too long for
 * one value takes several, and counts only once the last is there. Not thread-safe. */
#pragma once

#include "etcd/election.h"

#define SFS_SERIES_LONGEST_PIECE (256 * SFS_KIB)
#define SFS_SERIES_NO_END UINT64_MAX

struct sfs_series {
    struct sfs_etcd *etcd;
    struct sfs_term *term;
    const char *folder;
    uint64_t next; /* the number of the key that is read or written next */
};

struct sfs_series_key {
    char name[48];
};

struct sfs_series_key sfs_series_key(const struct sfs_series *series, uint64_t number);

/* It overwrites what an earlier term has left of a batch that it did not finish. */
int sfs_series_append(struct sfs_series *series, struct sfs_slice batch, struct sfs_error *err);

typedef int sfs_batch_fn(void *context, struct sfs_slice batch, struct sfs_error *err);
/* Gives each whole batch before the key `end`, and moves `next` past them. EIO at a gap. */
int sfs_series_read(struct sfs_series *series, uint64_t end, sfs_batch_fn *visit, void *context,
                    struct sfs_error *err);

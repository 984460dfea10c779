/* Neighbouring partitions are neighbours in every object, and are often read in turn. Once reads of
 * an object follow each other closely, they are served from larger chunks, which saves requests,
 * and the next chunk travels while this one is read. Thread-safe. */
#pragma once

#include "base/cache.h"
#include "base/pool.h"
#include "bucket/s3.h"

struct sfs_read_ahead {
    struct sfs_s3 *s3;
    struct sfs_budget *budget;
    int64_t timeout_ms;
    struct sfs_cache *cache;
    struct sfs_pool *prefetchers;
    _Atomic uint64_t prefetching; /* bytes */
    atomic_bool is_closing;
};

/* The owner has set the first three fields. */
int sfs_read_ahead_open(struct sfs_read_ahead *ahead, struct sfs_error *err);
void sfs_read_ahead_close(struct sfs_read_ahead *ahead);

/* Fills the whole vector, and uses it up. EIO if the object ends early. */
int sfs_read_ahead_read(struct sfs_read_ahead *ahead, const char *key, struct iovec *vector,
                        int count, uint64_t offset, const struct sfs_wait *wait,
                        struct sfs_error *err);
/* For after a wrong checksum, so that the next try asks the object store again. */
void sfs_read_ahead_forget(struct sfs_read_ahead *ahead);

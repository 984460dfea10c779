/* Neighbouring partitions are neighbours in every object, and are often read in turn. Once reads of
 * an object follow each other closely, they are served from larger chunks, which saves requests.
 * Thread-safe. */
#pragma once

#include "base/cache.h"
#include "bucket/s3.h"

struct sfs_read_ahead {
    struct sfs_s3 *s3;
    struct sfs_budget *budget;
    struct sfs_cache *cache;
};

/* The owner has set `s3` and `budget`. */
int sfs_read_ahead_open(struct sfs_read_ahead *ahead, struct sfs_error *err);
void sfs_read_ahead_close(struct sfs_read_ahead *ahead);

/* Fills the whole vector, and uses it up. EIO if the object ends early. */
int sfs_read_ahead_read(struct sfs_read_ahead *ahead, const char *key, struct iovec *vector,
                        int count, uint64_t offset, const struct sfs_wait *wait,
                        struct sfs_error *err);
/* For after a wrong checksum, so that the next try asks the object store again. */
void sfs_read_ahead_forget(struct sfs_read_ahead *ahead);

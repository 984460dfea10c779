/* An object store, as a volume. A cluster keeps to a folder of its own there, so that it can delete
 * whatever it finds and does not know. Thread-safe. */
#pragma once

#include "bucket/read_ahead.h"
#include "bucket/upload.h"
#include "volume/volume.h"

struct sfs_bucket {
    struct sfs_volume volume;
    uint64_t id; /* that stands for a node in a map's list of copies */
    struct sfs_bucket_location location;
    struct sfs_s3 *s3;
    struct sfs_upload_pool uploads;
    struct sfs_read_ahead ahead;
    _Atomic uint64_t cluster; /* the owner sets it before any use but sfs_bucket_check */
};

struct sfs_bucket *sfs_bucket_new(const struct sfs_bucket_options *options,
                                  struct sfs_budget *budget, int64_t timeout_ms,
                                  struct sfs_error *err);
/* Accepts NULL. */
void sfs_bucket_free(struct sfs_bucket *bucket);

/* One small request. Its failure is final if the bucket or the credentials are wrong. */
int sfs_bucket_check(struct sfs_bucket *bucket, const struct sfs_wait *wait, struct sfs_error *err);

enum { SFS_MOST_REMOVED_AT_ONCE = 1000 };
/* `names` is so many at most, each ending with a NUL. */
int sfs_bucket_remove_all(struct sfs_bucket *bucket, struct sfs_slice names,
                          const struct sfs_wait *wait, struct sfs_error *err);

/* Multipart uploads that have been neither completed nor aborted. */
typedef int sfs_unfinished_fn(void *context, const char *name, const char *upload,
                              struct sfs_error *err);
int sfs_bucket_list_unfinished(struct sfs_bucket *bucket, sfs_unfinished_fn *visit, void *context,
                               const struct sfs_wait *wait, struct sfs_error *err);
int sfs_bucket_abort(struct sfs_bucket *bucket, const char *name, const char *upload,
                     const struct sfs_wait *wait, struct sfs_error *err);

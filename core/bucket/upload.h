/* Writes one object from front to back: in one request if it is small, and otherwise in parts. A
 * part waits in memory, so that it can be sent again. Not thread-safe. */
#pragma once

#include "base/budget.h"
#include "bucket/s3.h"

/* What a bucket's uploads share. They take turns, so that their parts fit the budget. */
struct sfs_upload_pool {
    struct sfs_s3 *s3;
    struct sfs_budget *budget;
    int64_t timeout_ms;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t buffered;
    uint64_t progress; /* rises with each part that any upload has sent */
};

struct sfs_upload;

/* Borrows the key and the wait, which may be NULL. Each request has the whole time-out. */
struct sfs_upload *sfs_upload_new(struct sfs_upload_pool *pool, const char *key, uint64_t size,
                                  const struct sfs_wait *wait, struct sfs_error *err);
int sfs_upload_append(struct sfs_upload *upload, struct sfs_slice bytes, struct sfs_error *err);
/* Returns once the service has acknowledged the whole object. */
int sfs_upload_finish(struct sfs_upload *upload, struct sfs_error *err);
/* The parts of one that is not finished stay until they are swept away. Accepts NULL. */
void sfs_upload_free(struct sfs_upload *upload);

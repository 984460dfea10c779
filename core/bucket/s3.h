/* Signed requests to one bucket of an S3 service. Each is tried again, with back-off, until its
 * deadline, unless the refusal is final. Thread-safe. */
#pragma once

#include "base/wait.h"
#include "bucket/location.h"
#include "bucket/xml.h"

#include <stdatomic.h>
#include <sys/uio.h>

/* Bytes of an object, and where they are wanted. */
struct sfs_s3_range {
    uint64_t offset;
    const struct iovec *vector;
    int count;
    uint64_t received, object_size; /* results; fewer bytes come if the object ends */
};

struct sfs_s3_request {
    const char *method;
    const char *key;          /* NULL for the bucket itself */
    const char *const *query; /* names and values in turn, sorted by name; may be NULL */
    struct sfs_slice body;
    bool needs_md5;
    struct sfs_s3_range *range; /* may be NULL */
    /* If set, the answer must be XML with this root, and `visit`, unless it is NULL, is given that.
     */
    const char *root;
    sfs_element_fn *visit;
    void *context;
    char etag[128]; /* a result */
};

struct sfs_s3_counts {
    _Atomic uint64_t requests, fetched_bytes, sent_bytes;
};

struct sfs_s3;

/* Takes the credentials from the environment, and asks nothing yet. Borrows the location. */
struct sfs_s3 *sfs_s3_new(const struct sfs_bucket_location *location, int64_t timeout_ms,
                          struct sfs_error *err);
/* Accepts NULL. */
void sfs_s3_free(struct sfs_s3 *s3);

/* ENOENT if there is no such object or upload, EIO if a range starts past the end, and otherwise
 * EHOSTUNREACH, which says nothing of the object. With a NULL wait it has the time-out. */
int sfs_s3_ask(struct sfs_s3 *s3, struct sfs_s3_request *request, const struct sfs_wait *wait,
               struct sfs_error *err);

const struct sfs_s3_counts *sfs_s3_counts(const struct sfs_s3 *s3);
/* Why the last request failed. Its code is 0 if that one was answered. */
struct sfs_error sfs_s3_trouble(struct sfs_s3 *s3);

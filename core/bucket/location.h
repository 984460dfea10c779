/* What --object-store and --s3-endpoint say. */
#pragma once

#include "model/names.h"

struct sfs_bucket_options {
    char *location, *endpoint; /* both NULL without an object store */
};

struct sfs_bucket_location {
    char text[SFS_ADDRESS_SIZE]; /* s3://BUCKET/PREFIX, without a last slash */
    char bucket[64];
    char prefix[SFS_ADDRESS_SIZE]; /* empty, or with a last slash */
    char address[SFS_ADDRESS_SIZE];
    bool uses_tls;
};

int sfs_bucket_location_parse(const struct sfs_bucket_options *options,
                              struct sfs_bucket_location *location, struct sfs_error *err);

/* The algorithms of Spark's shuffle_<S>_<M>_0.checksum.<ALGORITHM> files. */
#pragma once

#include "base/bytes.h"

struct sfs_spark_checksum {
    const char *name;
    uint32_t of_nothing;
    uint32_t (*extend)(uint32_t sum, struct sfs_slice bytes);
};

/* NULL if it is unknown. */
const struct sfs_spark_checksum *sfs_spark_checksum_named(const char *name);

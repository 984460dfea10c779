/* One map's output as Spark left it: an index, a data file and perhaps a checksum file. */
#pragma once

#include "base/cache.h"
#include "spark/block.h"
#include "spark/catalog.h"

/* What is known of one version of the files. It is cached, and shared by threads. */
struct sfs_spark_layout {
    struct sfs_cached cached;
    uint64_t version; /* differs whenever the index or the data may */
    uint64_t time_ns;
    uint32_t partitions;
    enum sfs_spark_encoding encoding;
    atomic_bool damaged; /* a block has failed its checks */
    struct {
        uint64_t start;
        _Atomic uint64_t size; /* decoded, plus one; 0 until it is measured */
    } blocks[];                /* and one more, for the end */
};

/* The open files, for one thread. */
struct sfs_spark_output {
    struct sfs_spark_paths paths;
    int data_fd, checksums_fd;
    struct sfs_spark_layout *layout;
    struct sfs_budget *budget;
};

#define SFS_SPARK_NO_OUTPUT ((struct sfs_spark_output){.data_fd = -1, .checksums_fd = -1})
#define SFS_AUTO_SPARK_OUTPUT SFS_AUTO(sfs_spark_output_close)

/* Opens what output->paths names; `budget` is set too. ENOENT if Spark is just committing or
 * removing the map, EIO if it is damaged. Close it either way; it can then be opened again. */
int sfs_spark_output_open(struct sfs_spark_output *output, struct sfs_cache *layouts,
                          struct sfs_error *err);
void sfs_spark_output_close(struct sfs_spark_output *output);

/* For the caller to release; NULL if it is not in the cache. */
struct sfs_spark_layout *sfs_spark_layout_find(struct sfs_cache *layouts, uint64_t version);

int sfs_spark_output_measure(struct sfs_spark_output *output, uint32_t partition, uint64_t *size,
                             const struct sfs_wait *wait, struct sfs_error *err);
/* Fills an empty scratch file with a block, which has passed every check if this succeeds. */
int sfs_spark_output_decode(struct sfs_spark_output *output, uint32_t partition,
                            struct sfs_scratch *out, const struct sfs_wait *wait,
                            struct sfs_error *err);

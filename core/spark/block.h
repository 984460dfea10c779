/* One block of a Spark data file, decoded from start to end in a small, fixed working set. */
#pragma once

#include "base/budget.h"
#include "base/wait.h"
#include "spark/checksum.h"
#include "volume/scratch.h"

enum sfs_spark_encoding { SFS_SPARK_OTHER, SFS_SPARK_LZ4, SFS_SPARK_ZSTD };

struct sfs_spark_block {
    int fd;
    const char *name; /* of the file */
    uint64_t start, end;
    enum sfs_spark_encoding encoding;
    const struct sfs_spark_checksum *algorithm; /* NULL if nothing is to be compared */
    uint64_t checksum;                          /* of the stored bytes */
    struct sfs_budget *budget;
    const struct sfs_wait *wait; /* only its cancellation counts */
};

/* Nothing on disk names the codec, so this goes by the first bytes. */
int sfs_spark_block_recognise(const struct sfs_spark_block *block,
                              enum sfs_spark_encoding *encoding, struct sfs_error *err);

/* The decoded size. Only zstd has to be decoded for it, so other damage may go unnoticed. */
int sfs_spark_block_measure(const struct sfs_spark_block *block, uint64_t *size,
                            struct sfs_error *err);
/* Appends the decoded bytes, which are right only if this succeeds. Damage is EIO. */
int sfs_spark_block_decode(const struct sfs_spark_block *block, struct sfs_scratch *out,
                           struct sfs_error *err);

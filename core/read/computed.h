/* Combined and ordered partitions. Each is made once, however many ask for it, and kept as a file
 * in the disk cache. Thread-safe. */
#pragma once

#include "base/stream.h"
#include "read/reader.h"
#include "record/recipe.h"

struct sfs_computation {
    struct sfs_locator *locator;
    const struct sfs_recipe *recipe;
    struct sfs_reader *blocks; /* the partition's, without a header */
    struct sfs_slice input_header, output_header;
    uint64_t file_id;
    _Atomic uint64_t *spills; /* is added to */
};

/* Makes the partition for one sink alone, and keeps no file. The work holds its memory until
 * the last byte is taken, so the sink must be prompt. */
int sfs_computed_pour(const struct sfs_computation *computation, struct sfs_sink sink,
                      const struct sfs_wait *wait, struct sfs_error *err);

struct sfs_computed;

/* The caller does the work, unless another thread has or is. */
struct sfs_computed *sfs_computed_get(const struct sfs_computation *computation,
                                      const struct sfs_wait *wait, struct sfs_error *err);
struct sfs_computed *sfs_computed_retain(struct sfs_computed *computed);
void sfs_computed_release(struct sfs_computed *computed);

uint64_t sfs_computed_size(const struct sfs_computed *computed);
/* A damaged file is EIO, and leaves the cache, so that the next sfs_computed_get makes it anew. */
int sfs_computed_read(struct sfs_computed *computed, struct sfs_read read, struct sfs_error *err);

/* Forgets the cached copy. */
void sfs_computed_drop(struct sfs_locator *locator, uint64_t file_id);

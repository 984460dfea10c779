/* Full tables, written to disk unsorted. They are read back by ranges of hashes, so that all the
 * rows of a key come close together and can be added up. Each key is then sorted once, where sorted
 * runs would sort and merge it once for each time that memory filled. Not thread-safe. */
#pragma once

#include "sort/adder/table.h"
#include "volume/scratch.h"

enum { SFS_DUMP_RANGES = 64 };

/* Zero-initialise all but `file`. */
struct sfs_dumps {
    struct sfs_scratch file;
    struct sfs_dump_block {
        uint64_t offset, length, hash;
    } * newest; /* of each range; a block starts by naming the one before it. NULL if none */
};

/* All tables must have one seed. It holds no descriptor afterwards. */
int sfs_dumps_add(struct sfs_dumps *dumps, const struct sfs_row_table *table,
                  struct sfs_error *err);

/* Is given up to a batch of rows. */
typedef int sfs_rows_fn(void *context, const uint64_t *rows, size_t count, struct sfs_error *err);
int sfs_dumps_replay(struct sfs_dumps *dumps, struct sfs_claim *claim, size_t words,
                     sfs_rows_fn *visit, void *context, struct sfs_error *err);

/* Removes the file. */
void sfs_dumps_clear(struct sfs_dumps *dumps);

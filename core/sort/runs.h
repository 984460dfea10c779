/* Sorted runs on disk, all in one scratch file, and their merge. Not thread-safe. */
#pragma once

#include "sort/entry.h"
#include "volume/scratch.h"

struct sfs_runs_options {
    struct sfs_claim *claim;
    struct sfs_scratch_space *scratch;
    bool compress;
    size_t fan_in;
};

/* Gives entries to `emit` in order. */
typedef int sfs_source_fn(void *source, sfs_entry_fn *emit, void *context, struct sfs_error *err);

struct sfs_runs {
    struct sfs_runs_options options;
    struct sfs_scratch file;
    struct sfs_extent *each;
    size_t count, capacity;
    size_t largest_block;
};

void sfs_runs_init(struct sfs_runs *runs, const struct sfs_runs_options *options);
/* Removes the file. */
void sfs_runs_clear(struct sfs_runs *runs);

/* Writes one run. It holds no memory or descriptor afterwards. */
int sfs_runs_add(struct sfs_runs *runs, sfs_source_fn *produce, void *source,
                 struct sfs_error *err);

/* Makes the last run count as the earliest. */
void sfs_runs_move_last_to_front(struct sfs_runs *runs);

/* Emits all entries in order; of equal ones, those of earlier runs first. With more runs than
 * the fan-in, neighbours are first merged into longer runs. The caller holds the turn for a record
 * as long as `largest_block`. */
int sfs_runs_merge(struct sfs_runs *runs, sfs_entry_fn *emit, void *context, struct sfs_error *err);

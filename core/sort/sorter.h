/* An external sort of records, which can combine them too. It keeps records in memory until the
 * budget refuses more, spills them as a sorted run, and at the end merges the runs.
 * Records that compare equal keep their order. Not thread-safe. */
#pragma once

#include "record/recipe.h"
#include "sort/entry.h"

enum sfs_sort_mode {
    SFS_SORT_BY_PARTITION,
    SFS_SORT_BY_KEY,      /* within each partition, as `order`, `order_by` and `top:N` say */
    SFS_SORT_COMBINING,   /* by key, one record for each */
    SFS_SORT_RECOMBINING, /* the same, of records that have been combined before */
};

enum sfs_sort_partitions {
    SFS_PARTITIONS_GIVEN,  /* batches come with theirs set */
    SFS_PARTITIONS_WANTED, /* the sorter asks the recipe's partitioner, as seldom as it can */
    SFS_PARTITIONS_NONE,   /* all records are of partition 0 */
};

struct sfs_sorter_options {
    const struct sfs_recipe *recipe;
    enum sfs_sort_mode mode;
    struct sfs_claim *claim;
    struct sfs_scratch_space *scratch;
    enum sfs_sort_partitions partitions;
    bool finishes; /* combined records come out with results, and cannot be combined again */
};

struct sfs_sorter;

struct sfs_sorter *sfs_sorter_new(const struct sfs_sorter_options *options, struct sfs_error *err);
void sfs_sorter_free(struct sfs_sorter *sorter);

/* The batch is of no use afterwards. ENOMEM at the budget if spill=false. */
int sfs_sorter_add(struct sfs_sorter *sorter, struct sfs_batch *batch, struct sfs_error *err);
/* Gives up memory for another claim's sake, if spilling is allowed. */
int sfs_sorter_shrink(struct sfs_sorter *sorter, struct sfs_error *err);
/* Emits every record as an entry's body, once. */
int sfs_sorter_drain(struct sfs_sorter *sorter, sfs_entry_fn *emit, void *context,
                     struct sfs_error *err);

uint64_t sfs_sorter_spills(const struct sfs_sorter *sorter);

/* The fast path for the commonest combining: counts and sums of delimited records, under one key of
 * up to 15 bytes. It takes the records that fit a row and leaves the rest to the groups, with whose
 * result the sorter merges its own. Private to the sorter. Not thread-safe. */
#pragma once

#include "record/recipe_parts.h"
#include "sort/runs.h"

struct sfs_adder;

struct sfs_position {
    uint32_t partition;
    struct sfs_slice key;
};

bool sfs_adder_suits(const struct sfs_recipe *recipe);

struct sfs_adder_options {
    const struct sfs_recipe *recipe;
    bool combined; /* records hold printed totals */
    uint32_t partitions;
    /* Records come as of partition 0, and the partitioner's assign_keys is to place their keys. A
     * key in the table is then placed once, however many records it has. */
    bool places_keys;
    struct sfs_runs *runs; /* borrowed; the adder puts its own before all others */
};

struct sfs_adder *sfs_adder_new(const struct sfs_adder_options *options, struct sfs_error *err);
/* Accepts NULL. */
void sfs_adder_free(struct sfs_adder *adder);

/* Takes what it can out of a batch that has partitions. Returns 0 if it must then be spilled before
 * it is given more, else 1. */
int sfs_adder_add(struct sfs_adder *adder, struct sfs_batch *batch, struct sfs_error *err);
/* Whether it has nothing in memory. */
bool sfs_adder_is_empty(const struct sfs_adder *adder);
/* Writes what is in memory to disk. Without `release`, it may keep the memory to use again. */
int sfs_adder_spill(struct sfs_adder *adder, bool release, struct sfs_error *err);

/* At the end, either: leaves everything in the runs. */
int sfs_adder_finish_in_runs(struct sfs_adder *adder, struct sfs_error *err);
/* Or, if it has not spilled: emits one record for each key in order, stopping before `limit` unless
 * that is NULL. Returns 1 if the next key is the limit's own. */
int sfs_adder_emit(struct sfs_adder *adder, const struct sfs_position *limit, sfs_entry_fn *emit,
                   void *context, struct sfs_error *err);
/* Emits that key. */
int sfs_adder_emit_one(struct sfs_adder *adder, sfs_entry_fn *emit, void *context,
                       struct sfs_error *err);

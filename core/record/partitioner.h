/* Partitioners. Their results are part of the contract: they never change between releases. */
#pragma once

#include "record/recipe_parts.h"

struct sfs_partitioner {
    const char *name;
    bool takes_field;
    bool takes_lots; /* the caller of `assign` draws batch->lots */
    /* Checks and completes the recipe. May be NULL. */
    int (*prepare)(struct sfs_recipe *recipe, struct sfs_error *err);
    /* Fills batch->partitions. */
    int (*assign)(const struct sfs_recipe *recipe, struct sfs_batch *batch, struct sfs_error *err);
    /* The same for up to a batch of keys of one field, apart from their records. May be NULL. */
    void (*assign_keys)(const struct sfs_recipe *recipe, const struct sfs_slice *keys, size_t count,
                        uint32_t *partitions);
};

const struct sfs_partitioner *sfs_partitioner_find(struct sfs_slice name);

/* Calls the recipe's plugin_partitioner. */
extern const struct sfs_partitioner sfs_partitioner_of_plugin;

/* Spark SQL's hash() of a string. */
int32_t sfs_spark_hash(struct sfs_slice text, int32_t seed);

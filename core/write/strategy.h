/* The ways in which a map writer groups records into blocks. Each embeds a `struct sfs_grouping`
 * and is used by one thread at a time. */
#pragma once

#include "codec/encoder.h"
#include "record/recipe.h"
#include "store/output.h"

/* What the map writer lends its strategy. */
struct sfs_workbench {
    const struct sfs_recipe *recipe;
    struct sfs_claim *claim;
    struct sfs_pool *workers;
    struct sfs_output *output;
};

struct sfs_grouping {
    const struct sfs_workbench *bench;
    struct sfs_encoder *encoder;
    uint64_t spills;
};

struct sfs_strategy {
    /* The size of the strategy's own structure, which the writer allocates and zeroes. */
    size_t size;
    int (*start)(struct sfs_grouping *grouping, struct sfs_error *err);
    /* The batch's partitions are set, unless maps combine. */
    int (*add)(struct sfs_grouping *grouping, struct sfs_batch *batch, struct sfs_error *err);
    /* Gives up what memory it can. May be NULL. */
    int (*shrink)(struct sfs_grouping *grouping, struct sfs_error *err);
    /* Leaves every frame in the output. */
    int (*finish)(struct sfs_grouping *grouping, struct sfs_error *err);
    /* Also after a failed start. */
    void (*stop)(struct sfs_grouping *grouping);
};

extern const struct sfs_strategy sfs_strategy_sort;    /* sorts, and may combine */
extern const struct sfs_strategy sfs_strategy_streams; /* a buffer for each partition */
extern const struct sfs_strategy sfs_strategy_in_order;
extern const struct sfs_strategy sfs_strategy_plugin;

/* Whether buffers for all partitions fit in the claim's share of the budget. */
bool sfs_streams_fit(const struct sfs_workbench *bench);

/* Sets grouping->encoder. With a NULL sink, frames go straight to the output. */
int sfs_grouping_start_encoder(struct sfs_grouping *grouping, sfs_frames_fn *sink,
                               struct sfs_error *err);

/* Combiners fold the records of one key into a state, which starts as zero bytes. A state is
 * printed to spill or store it, and a printed state can be folded in again. */
#pragma once

#include "base/arena.h"
#include "record/batch.h"
#include "record/recipe_parts.h"

struct sfs_fold {
    const struct sfs_recipe *recipe;
    struct sfs_arena *arena; /* for states that outgrow their place */
    bool printed;            /* whether the input is a printed state */
    struct sfs_buffer scratch;
};

enum sfs_combiner_input { SFS_READS_NOTHING, SFS_READS_FIELD, SFS_READS_RECORD };

struct sfs_combiner {
    const char *name;
    enum sfs_combiner_input input;
    size_t state_size; /* a multiple of 8 */
    int (*add)(struct sfs_fold *fold, void *state, const struct sfs_field *input,
               struct sfs_error *err);
    void (*print)(const void *state, struct sfs_buffer *out);
    /* Refuses the input that `add` would. May be NULL. */
    int (*check)(struct sfs_slice value, struct sfs_error *err);
    /* Does as `add` for records from `first` on, until one is not of the common kind, and returns
     * that one's index. Record i's state is at states[i] + offset. May be NULL. */
    size_t (*add_quickly)(const struct sfs_batch *batch, size_t column, size_t first,
                          char *const *states, size_t offset);
};

const struct sfs_combiner *sfs_combiner_find(struct sfs_slice name);

/* The record that the state of a combiner of whole records holds. */
struct sfs_slice sfs_combiner_record(const void *state);

/* Calls the recipe's plugin_combiner. */
extern const struct sfs_combiner sfs_combiner_of_plugin;

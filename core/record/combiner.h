/* Combiners fold the records of one key into a state, which starts as zero bytes. A state is
 * saved as text to spill or store it, and merged into another later. Only a partition shows it
 * finished. */
#pragma once

#include "base/arena.h"
#include "record/batch.h"
#include "record/recipe_parts.h"

struct sfs_fold {
    const struct sfs_recipe *recipe;
    struct sfs_arena *arena; /* for states that outgrow their place */
    struct sfs_buffer scratch;
};

enum sfs_combiner_input { SFS_READS_NOTHING, SFS_READS_NUMBER, SFS_READS_TEXT, SFS_READS_RECORD };

typedef int sfs_fold_fn(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                        struct sfs_error *err);
/* Appends a field as the shuffle's format spells it, or nothing for no value. */
typedef void sfs_print_fn(struct sfs_fold *fold, const void *state, struct sfs_buffer *out);

struct sfs_combiner {
    const char *name;
    enum sfs_combiner_input input;
    size_t state_size;    /* a multiple of 8 */
    sfs_fold_fn *update;  /* takes a record's input */
    sfs_fold_fn *merge;   /* takes the saved state of later records */
    sfs_print_fn *save;   /* Blocks hold this, so it never changes between releases. */
    sfs_print_fn *finish; /* NULL if the saved state is the result */
    /* Refuses the input that `update` would. May be NULL. */
    int (*check)(struct sfs_slice value, struct sfs_error *err);
    /* Does as both `update` and `merge` for records from `first` on, until one is not of the common
     * kind, and returns that one's index. Record i's state is at states[i] + offset. May be NULL.
     */
    size_t (*add_quickly)(const struct sfs_batch *batch, size_t column, size_t first,
                          char *const *states, size_t offset);
};

const struct sfs_combiner *sfs_combiner_find(struct sfs_slice name, enum sfs_combiner_input input);

/* The record that the state of a combiner of whole records holds. */
struct sfs_slice sfs_combiner_record(const void *state);

/* Calls the recipe's plugin_combiner. */
extern const struct sfs_combiner sfs_combiner_of_plugin;

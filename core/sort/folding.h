/* Folds records into the states of a recipe's combiners, and prints those as a record. */
#pragma once

#include "record/combiner.h"
#include "sort/entry.h"

struct sfs_folding {
    struct sfs_fold fold;
    struct sfs_arena overflow;
    size_t state_size; /* of all combiners together */
    bool merges;       /* whether records hold saved states */
    bool finishes;     /* whether to print results in place of saved states */
    struct sfs_buffer values, record;
};

void sfs_folding_init(struct sfs_folding *folding, const struct sfs_recipe *recipe,
                      struct sfs_claim *claim);
void sfs_folding_free(struct sfs_folding *folding);

/* Folds record i of the batch into states[i]. */
int sfs_folding_add(struct sfs_folding *folding, const struct sfs_batch *batch, char *const *states,
                    struct sfs_error *err);
/* *record is valid until the next call. */
int sfs_folding_print(struct sfs_folding *folding, const char *states, struct sfs_slice label,
                      struct sfs_slice *record, struct sfs_error *err);

/* Sits between a merge of runs and its sink, and makes one record of those with the same key.
 * With `finishes`, that holds results and not saved states. */
struct sfs_refolder;

struct sfs_refolder *sfs_refolder_new(const struct sfs_recipe *recipe, struct sfs_claim *claim,
                                      bool finishes, sfs_entry_fn *emit, void *context,
                                      struct sfs_error *err);
void sfs_refolder_free(struct sfs_refolder *refolder);
SFS_DEFINE_SCOPED(sfs_refolder, sfs_refolder_free)
#define SFS_AUTO_REFOLDER SFS_AUTO(sfs_refolder_free_scoped)

sfs_entry_fn sfs_refolder_add;
int sfs_refolder_finish(struct sfs_refolder *refolder, struct sfs_error *err);

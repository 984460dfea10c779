/* Who hears of changes to the state, and what they are told. */
#pragma once

#include "tracker/state.h"

/* What a change does to the summaries and maps that nodes remember. */
enum sfs_outdating {
    SFS_MISLEADS, /* they point to a worse copy, or lack a header: nodes should hear soon */
    SFS_FALSIFIES /* they show what is no longer there: nobody may hear until all nodes have */
};

/* Hears of effects as they are applied. Either function may be NULL. */
struct sfs_observer {
    void (*outdated)(void *context, const struct sfs_shuffle_state *shuffle,
                     enum sfs_outdating how);
    void (*applied)(void *context, const Sfs__Effect *effect, uint64_t clock);
    void *context;
};

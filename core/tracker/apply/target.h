/* What an effect acts on, and the count of the memory that it takes. */
#pragma once

#include "tracker/observer.h"

struct sfs_target {
    struct sfs_state *state;
    struct sfs_shuffle_state *shuffle;
    const struct sfs_observer *observer;
    struct sfs_error *err;
};

int sfs_target_fail_misfit(const struct sfs_target *at);
void sfs_target_outdate(const struct sfs_target *at, const struct sfs_shuffle_state *shuffle,
                        enum sfs_outdating how);
void *sfs_target_allocate(const struct sfs_target *at, size_t size);
void sfs_state_deallocate(struct sfs_state *state, void *memory, size_t size);

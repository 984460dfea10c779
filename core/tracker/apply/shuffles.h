/* Effects on a shuffle. */
#pragma once

#include "tracker/apply/target.h"

int sfs_apply_made(const struct sfs_target *at, uint64_t id, const Sfs__Shuffle *made);
void sfs_state_free_shuffle(struct sfs_state *state, struct sfs_shuffle_state *shuffle);
int sfs_apply_to_shuffle(const struct sfs_target *at, const Sfs__Effect *effect);

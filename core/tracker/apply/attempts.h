/* Effects on open attempts and their staged copies. */
#pragma once

#include "tracker/apply/target.h"

/* A power cut may have taken them, and only copies that count are checked at a start. */
void sfs_state_release_staged_on(const struct sfs_state *state, uint64_t node);
/* It takes the place of one on the same node, or else of the oldest if there are enough. */
int sfs_apply_staged(const struct sfs_target *at, const Sfs__StagedCopy *given);
void sfs_state_free_attempt(struct sfs_state *state, struct sfs_open_attempt *attempt);
int sfs_apply_attempt(const struct sfs_target *at, const Sfs__Attempt *given);

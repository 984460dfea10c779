/* Effects on the sizes of a shuffle's partitions. */
#pragma once

#include "tracker/apply/target.h"

/* Leaves the totals of no maps. */
void sfs_state_clear_totals(struct sfs_state *state, struct sfs_totals_state *totals);
int sfs_apply_totals(const struct sfs_target *at, const Sfs__Totals *given);
int sfs_apply_totals_added(const struct sfs_target *at, const Sfs__Totals *added);

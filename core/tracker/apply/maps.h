/* Effects on committed maps, and the counts that follow from them. */
#pragma once

#include "tracker/apply/target.h"

/* Adds maps to the counts that depend on their nodes, or with a `step` of -1 takes them off: those
 * of one shuffle, or of every shuffle that has a copy on the node. */
void sfs_count_placements(struct sfs_state *state, struct sfs_shuffle_state *shuffle, int step);
void sfs_count_placements_on(const struct sfs_target *at, uint64_t node, int step);
int sfs_apply_map(const struct sfs_target *at, const Sfs__Map *given);
int sfs_apply_map_removed(const struct sfs_target *at, const char *name);

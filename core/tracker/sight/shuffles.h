/* The list of shuffles, and their groups. Both need sfs_sight_count_tasks first. */
#pragma once

#include "tracker/sight/sight.h"

Sfs__Sight__Row *sfs_sight_row(const struct sfs_shuffle_state *shuffle, struct sfs_region *region);
void sfs_sight_add_shuffles(const struct sfs_lookout *from, const Sfs__Watch *watch,
                            Sfs__Sight *sight);

/* One shuffle: what holds it up, and how its partitions compare. */
#pragma once

#include "tracker/sight/sight.h"

/* Needs sfs_sight_count_tasks first. */
Sfs__Sight__Detail *sfs_sight_detail(const struct sfs_lookout *from,
                                     const struct sfs_shuffle_state *shuffle);

/* The nodes, and the cluster in numbers. */
#pragma once

#include "tracker/sight/sight.h"

Sfs__Sight__Census *sfs_sight_census(const struct sfs_lookout *from);
void sfs_sight_add_nodes(const struct sfs_lookout *from, size_t offset, Sfs__Sight *sight);

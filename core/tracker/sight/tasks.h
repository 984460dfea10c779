/* Running tasks: the attempts that the tracker has open, and the drafts that only their nodes know
 * of, with what the nodes have told of both. */
#pragma once

#include "tracker/sight/sight.h"

/* Sets `running`, `failed_drafts` and `longest_idle_ms` of every shuffle. */
void sfs_sight_count_tasks(const struct sfs_lookout *from);
/* Those that have stalled come first, and then the oldest. Drafts that have failed go among the
 * failures, until there are SFS_MOST_NOTES. */
void sfs_sight_add_tasks(const struct sfs_lookout *from, const struct sfs_shuffle_state *shuffle,
                         Sfs__Sight__Detail *detail);

/* Has copies made of those committed maps that the tracker says want another from this node:
 * because a node is silent, a copy is damaged, or this node is being drained. Not thread-safe. */
#pragma once

#include "node/mover.h"

/* Goes through them once, a copy at a time, and counts those that were made. It fails if any could
 * not be, and says why the last could not. */
int sfs_repair(struct sfs_mover *mover, const struct sfs_wait *wait, uint64_t *made,
               struct sfs_error *err);

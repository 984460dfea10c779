/* Fills a reply from the state. All that it puts there is copied into the region, which the caller
 * checks, so the reply outlasts the lock on the state. */
#pragma once

#include "tracker/state.h"

/* The members that have changed since the version that the node has. */
void sfs_answer_members(const struct sfs_state *state, const Sfs__Request *request,
                        Sfs__Reply *reply, struct sfs_region *region);
void sfs_answer_summary(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                        const Sfs__Request *request, Sfs__Reply *reply, struct sfs_region *region);
/* The answer that the operation calls for, heartbeats aside. `shuffle` is its subject, or NULL. */
void sfs_answer(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                const Sfs__Request *request, Sfs__Reply *reply, struct sfs_region *region);

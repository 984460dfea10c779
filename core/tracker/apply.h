/* Turns effects into state. It judges nothing, so a log opens whatever the rules have become. */
#pragma once

#include "tracker/observer.h"

/* A change with sequence 0 is one that is not logged. `observer` may be NULL. It fails for lack of
 * memory, or with EPROTO if the change does not fit the state; part of it may then be applied. */
int sfs_state_apply(struct sfs_state *state, const Sfs__Change *change,
                    const struct sfs_observer *observer, struct sfs_error *err);

/* Drops the members that have left, once there are many. They are kept so that nodes hear of it. */
void sfs_state_forget_departed(struct sfs_state *state);

void sfs_state_clear(struct sfs_state *state);

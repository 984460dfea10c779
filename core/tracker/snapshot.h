/* The whole state, as the changes that would build it from nothing. */
#pragma once

#include "tracker/state.h"
#include "tracker/storage.h"

/* An sfs_snapshot_fn. The changes are small, so that a large state needs no large buffer. */
int sfs_snapshot(void *state, sfs_change_fn *emit, void *context, struct sfs_error *err);

/* An sfs_change_fn that applies a packed change to the state that is its context. */
int sfs_replay(void *state, struct sfs_slice change, struct sfs_error *err);

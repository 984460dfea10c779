/* Restarts a tracker in thought: loads its state again, and compares that with the live one. */
#pragma once

#include "tracker/state.h"
#include "tracker/storage.h"

/* Each fails, saying what differs, unless it gets back all that a restart must keep. */
int check_recovery_from_log(const struct sfs_state *live, struct sfs_storage *storage,
                            struct sfs_error *err);
int check_recovery_from_snapshot(const struct sfs_state *live, struct sfs_error *err);

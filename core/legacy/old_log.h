/* A tracker.log of format 1. */
#pragma once

#include "tracker/state.h"

/* Fills an empty state from it and returns 1, or returns 0 if the log has another format or there
 * is none. It changes nothing on disk. */
int sfs_old_log_read(int store_fd, struct sfs_state *state, struct sfs_error *err);
/* Atomically replaces it, if there is one, with a log of today's format. */
int sfs_old_log_upgrade(int store_fd, struct sfs_error *err);

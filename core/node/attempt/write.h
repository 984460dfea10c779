/* Writing to an attempt, and closing it. */
#pragma once

#include "node/attempt/state.h"

/* The tracker has the last word, but by then the writer's `close` has returned. */
int sfs_attempt_check_header(struct sfs_shuffle *shuffle, uint64_t fingerprint,
                             const struct sfs_wait *caller, struct sfs_error *err);

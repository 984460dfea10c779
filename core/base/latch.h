/* The outcome of work that one thread does and others wait for. Thread-safe. */
#pragma once

#include "base/wait.h"

#include <stdatomic.h>

struct sfs_latch {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool finished;
    struct sfs_error *failure;
    bool failed;
};

void sfs_latch_init(struct sfs_latch *latch);
void sfs_latch_destroy(struct sfs_latch *latch);

/* `failure` is NULL for success. */
void sfs_latch_finish(struct sfs_latch *latch, const struct sfs_error *failure);

/* Has no deadline of its own, since the work has one. 0 if the work succeeded; 1 if the one who
 * did it was cancelled, so that it is up to the caller now. */
int sfs_latch_await(struct sfs_latch *latch, const struct sfs_wait *wait, struct sfs_error *err);

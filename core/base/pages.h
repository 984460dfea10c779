/* Anonymous mappings, and a stock of freed ones. Private to the budget. Thread-safe. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stddef.h>

struct sfs_spares {
    pthread_mutex_t lock;
    struct sfs_spare *list; /* most recently freed first */
    size_t bytes;
};

#define SFS_SPARES_INITIALIZER                                                                     \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                          \
    }

void *sfs_pages_map(size_t size, struct sfs_error *err);

/* NULL if none fits. */
void *sfs_spares_take(struct sfs_spares *spares, size_t size);
void sfs_spares_give(struct sfs_spares *spares, void *pages, size_t size);
/* Unmaps the oldest until at most `limit` bytes remain. */
void sfs_spares_trim(struct sfs_spares *spares, size_t limit);
/* Unmaps those that were already here at the previous call. */
void sfs_spares_age(struct sfs_spares *spares);

/* A line of progress on standard error, if that is a terminal. One shows at a time. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Set the first group before the start, and zero the rest. Any thread may add to the counters. */
struct sfs_progress {
    const char *stage; /* may be NULL */
    const char *unit;
    size_t count;
    uint64_t total_bytes;           /* 0 if unknown */
    void (*refresh)(void *context); /* called before each showing; may be NULL */
    void *context;

    atomic_size_t done;
    _Atomic uint64_t bytes;

    int64_t began_ms;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool is_running, has_ended;
};

void sfs_progress_start(struct sfs_progress *progress);
void sfs_progress_end(struct sfs_progress *progress);

/* What to print before any other line, so that it does not run into this one. */
const char *sfs_progress_eraser(void);

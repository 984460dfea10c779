/* Worker threads, started on demand up to a limit and ended when idle. Thread-safe. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Embed one in the work's own structure. The pool lets go of it before it calls `run`. */
struct sfs_task {
    void (*run)(struct sfs_task *task);
    struct sfs_task *prev, *next;
};

#define SFS_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct sfs_pool;

struct sfs_pool *sfs_pool_new(unsigned max_threads, struct sfs_error *err);
/* Waits for all tasks. Accepts NULL. */
void sfs_pool_free(struct sfs_pool *pool);

/* Runs the task on the caller's thread if the pool has none and cannot start one. */
void sfs_pool_submit(struct sfs_pool *pool, struct sfs_task *task);
/* Takes back a task that no thread has started; false if it is too late. */
bool sfs_pool_withdraw(struct sfs_pool *pool, struct sfs_task *task);

/* Starts a thread with all signals blocked. Detached if `thread` is NULL. */
int sfs_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                     struct sfs_error *err);

/* The processors that this process may use. */
unsigned sfs_core_count(void);

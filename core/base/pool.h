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

/* Of threads that come and go, the last to leave. Each joins the one before it, and their owner the
 * last. Otherwise the process could exit while one still frees its thread-local state in a library
 * that is being shut down. Zero-initialise it. */
struct sfs_leaver {
    pthread_t thread;
    bool exists;
};

/* For a joinable thread, under its owner's lock. Returns the one to join once that is dropped. */
struct sfs_leaver sfs_leaver_succeed(struct sfs_leaver *last);
void sfs_leaver_join(struct sfs_leaver leaver);

/* The processors that this process may use. */
unsigned sfs_core_count(void);

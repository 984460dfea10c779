/* Deadlines. Every wait is cut into short slices, so that it also notices a cancelled caller. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { SFS_WAIT_SLICE_MS = 50 };

struct sfs_wait {
    int64_t deadline_ms;              /* on the clock of sfs_now_ms */
    bool (*cancelled)(void *context); /* may be NULL */
    void *context;
    bool patient; /* whether to try a failing peer again until the deadline */
    /* Called before each request to another node, on the thread that makes it. May be NULL. */
    void (*before_waiting)(void);
};

/* Milliseconds that never go back, and that go on while the machine is suspended. */
int64_t sfs_now_ms(void);
/* Nanoseconds since 1970. */
uint64_t sfs_wall_ns(void);

/* A patient wait that nobody cancels. */
struct sfs_wait sfs_wait_for(int64_t milliseconds);

/* How long to give the tracker or a peer where there is another way on. */
enum { SFS_BRIEF_WAIT_MS = 2000 };

/* One such short try. `caller` may be NULL. */
struct sfs_wait sfs_brief_wait(const struct sfs_wait *caller);

/* The same wait, with its deadline this far from now. */
struct sfs_wait sfs_wait_renewed(const struct sfs_wait *wait, int64_t milliseconds);

/* EINTR if the caller is gone; EIO, naming `what`, past the deadline. */
int sfs_wait_check(const struct sfs_wait *wait, const char *what, struct sfs_error *err);
bool sfs_wait_cancelled(const struct sfs_wait *wait);

/* Sleeps before another try, doubling *delay_ms (start it at 0). Returns false, at once, when
 * there should be no other try. */
bool sfs_wait_back_off(const struct sfs_wait *wait, int *delay_ms);

/* pthread_cond_wait for at most this long. */
void sfs_cond_wait_ms(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t milliseconds);

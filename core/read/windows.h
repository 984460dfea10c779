/* A file's decoded bytes in pieces of about equal size, held in the memory cache, where all its
 * readers share them. Windows start where frames do, so no frame is fetched twice. Thread-safe. */
#pragma once

#include "base/latch.h"
#include "read/plan.h"

/* The step from one window to the next, before it is moved back to the start of a frame. A
 * bundled file has a window for each frame instead. */
#define SFS_WINDOW_STEP (448 * SFS_KIB)

struct sfs_window {
    struct sfs_cached cached;
    struct sfs_latch loaded;
    struct sfs_budget *budget;
    size_t room;
    uint64_t start;
    size_t length;
    atomic_size_t served;
    char *bytes;
};

/* One open file's way to its windows. */
struct sfs_windows {
    const struct sfs_plan *plan;
    uint64_t file_id; /* equal for equal content */
    struct sfs_fetcher fetcher;
    atomic_bool closing;
    size_t loading; /* read-ahead tasks, under the fetcher's lock */
};

/* Cancels read-ahead, and waits for it to stop. */
void sfs_windows_close(struct sfs_windows *windows);

uint64_t sfs_window_index(const struct sfs_plan *plan, uint64_t offset);

/* The most windows that either call below takes. */
enum { SFS_MOST_WINDOWS = 18 };

/* Gives `count` loaded windows from `first` on, each for the caller to release. */
int sfs_windows_get(struct sfs_windows *windows, uint64_t first, size_t count,
                    struct sfs_window **out, const struct sfs_wait *wait, struct sfs_error *err);
/* Starts to load them in the background. False if memory is too busy. */
bool sfs_windows_prefetch(struct sfs_windows *windows, uint64_t first, size_t count);

/* A window goes once all of it has been served, since the kernel then has it. */
void sfs_window_release(struct sfs_window *window, size_t served);

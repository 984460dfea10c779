/* How long something has taken, each time. Zero-initialise it. Thread-safe. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { SFS_HISTOGRAM_BOUNDS = 15 };
extern const uint64_t sfs_histogram_bounds_us[SFS_HISTOGRAM_BOUNDS];

struct sfs_histogram {
    _Atomic uint64_t counts[SFS_HISTOGRAM_BOUNDS + 1]; /* up to each bound, from the one before */
    _Atomic uint64_t sum_us;
};

/* Gives what sfs_histogram_stop takes. */
uint64_t sfs_histogram_start(void);
void sfs_histogram_stop(struct sfs_histogram *histogram, uint64_t started_us);

#include "base/histogram.h"

#include <time.h>

const uint64_t sfs_histogram_bounds_us[SFS_HISTOGRAM_BOUNDS] = {
    1000,   2500,    5000,    10000,   25000,    50000,    100000,   250000,
    500000, 1000000, 2500000, 5000000, 10000000, 30000000, 120000000};

uint64_t sfs_histogram_start(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now); /* fails only for a clock that does not exist */
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void sfs_histogram_stop(struct sfs_histogram *histogram, uint64_t started_us)
{
    uint64_t taken_us = sfs_histogram_start() - started_us;
    int bucket = 0;
    while (bucket < SFS_HISTOGRAM_BOUNDS && taken_us > sfs_histogram_bounds_us[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_us += taken_us;
}

#include "base/wait.h"

#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_BACK_OFF_MS = 400 };

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};
    (void)clock_gettime(clock, &now); /* fails only for an unknown clock */
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int64_t sfs_now_ms(void)
{
    return (int64_t)(read_clock(CLOCK_BOOTTIME) / 1000000);
}

uint64_t sfs_wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct sfs_wait sfs_wait_for(int64_t milliseconds)
{
    return (struct sfs_wait){.deadline_ms = sfs_now_ms() + milliseconds, .patient = true};
}

struct sfs_wait sfs_wait_renewed(const struct sfs_wait *wait, int64_t milliseconds)
{
    struct sfs_wait renewed = *wait;
    renewed.deadline_ms = sfs_now_ms() + milliseconds;
    return renewed;
}

struct sfs_wait sfs_brief_wait(const struct sfs_wait *caller)
{
    struct sfs_wait wait = sfs_wait_renewed(caller ?: &(struct sfs_wait){0}, SFS_BRIEF_WAIT_MS);
    wait.patient = false;
    return wait;
}

bool sfs_wait_cancelled(const struct sfs_wait *wait)
{
    return wait->cancelled && wait->cancelled(wait->context);
}

int sfs_wait_check(const struct sfs_wait *wait, const char *what, struct sfs_error *err)
{
    if (sfs_wait_cancelled(wait))
        return SFS_FAIL(err, EINTR, "interrupted while waiting for %s", what);
    if (sfs_now_ms() >= wait->deadline_ms)
        return SFS_FAIL(err, EIO, "timed out waiting for %s", what);
    return 0;
}

bool sfs_wait_back_off(const struct sfs_wait *wait, int *delay_ms)
{
    *delay_ms = MIN(MAX(*delay_ms * 2, 10), LONGEST_BACK_OFF_MS);
    int64_t until = sfs_now_ms() + *delay_ms;
    if (!wait->patient || until >= wait->deadline_ms)
        return false;
    for (int64_t left = *delay_ms; left > 0; left = until - sfs_now_ms()) {
        if (sfs_wait_cancelled(wait))
            return false;
        (void)usleep((useconds_t)MIN(left, SFS_WAIT_SLICE_MS) * 1000);
    }
    return true;
}

void sfs_cond_wait_ms(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t milliseconds)
{
    uint64_t at = read_clock(CLOCK_MONOTONIC) + (uint64_t)MAX(milliseconds, 0) * 1000000;
    struct timespec until = {(time_t)(at / 1000000000), (long)(at % 1000000000)};
    (void)pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until);
}

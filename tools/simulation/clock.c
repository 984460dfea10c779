#include "simulation/clock.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { MILLION = 1000000, BILLION = 1000000000 };

static _Atomic int64_t now_ns = INT64_C(1000) * BILLION;

int real_clock_gettime(clockid_t clock, struct timespec *time) __asm__("__real_clock_gettime");
int fake_clock_gettime(clockid_t clock, struct timespec *time) __asm__("__wrap_clock_gettime");
int fake_usleep(useconds_t microseconds) __asm__("__wrap_usleep");

void pass_time(int64_t milliseconds)
{
    now_ns += milliseconds * MILLION;
}

/* The monotonic clock stays real, since the kernel measures waits for conditions against it. */
int fake_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_BOOTTIME)
        return real_clock_gettime(clock, time);
    int64_t now = now_ns;
    *time = (struct timespec){now / BILLION, now % BILLION};
    return 0;
}

int fake_usleep(useconds_t microseconds)
{
    now_ns += (int64_t)microseconds * 1000;
    return 0;
}

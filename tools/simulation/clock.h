/* In a program that links this, time stands still until it is told to pass or a thread sleeps.
 * So leases and time-outs end exactly when it says, however slow the machine is. */
#pragma once

#include <stdint.h>

void pass_time(int64_t milliseconds);

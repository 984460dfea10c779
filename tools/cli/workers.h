#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { SFS_MOST_WORKERS = 1024 };

/* Calls `work` with each index below `count`, on up to so many threads at once. Once a call has
 * returned false, no other starts. */
void sfs_work_through(size_t count, size_t threads, bool (*work)(void *context, size_t index),
                      void *context);

/* Commands that do not outlive an interruption of this process. Each has a session of its own, so
 * that a whole pipeline can be ended, and none waits unseen for the terminal. Thread-safe. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct sfs_child {
    pid_t pid;
    struct sfs_child *prev, *next;
};

/* From now on SIGINT, SIGTERM, SIGHUP and SIGQUIT end the children, print the farewell, and then
 * take their usual course. Call it before any thread starts. */
int sfs_children_guard(const char *farewell, struct sfs_error *err);

/* `streams` become its standard input, output and error. */
int sfs_child_start(struct sfs_child *child, char *const *words, char *const *environment,
                    const int streams[3], struct sfs_error *err);
/* Kills it and all that it has started. It must not have been reaped. */
void sfs_child_kill(const struct sfs_child *child);
/* Waits for its end, and leaves it to be reaped. */
void sfs_child_await(const struct sfs_child *child);
/* EIO unless it exited with 0. During an interruption this never returns, since a command that
 * catches the signal and exits 0 has still not finished its work. */
int sfs_child_reap(struct sfs_child *child, struct sfs_error *err);

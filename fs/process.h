/* What /proc tells about the process behind a request. A request's pid is a thread's id. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The thread's process, or the thread itself if that cannot be read. */
pid_t sfs_process_of(pid_t thread);

/* During its FLUSH: whether it is dying of a signal, exiting non-zero, or cannot be seen not to
 * be. If so, `why` says which. */
bool sfs_process_has_failed(pid_t thread, uid_t user, struct sfs_error *why);

/* Whether a signal is pending that will end it. */
bool sfs_process_is_doomed(pid_t thread);

/* Whether it is one in which Spark runs tasks. False where /proc won't say. */
bool sfs_process_is_spark_task(pid_t thread);

/* During its LOOKUP: whether that is for an unlink, or by rm. `if_unknown` where /proc won't say.
 */
bool sfs_process_is_removing(pid_t thread, bool if_unknown);

/* During its LOOKUP, of any part of the path: whether that is for an open with O_CREAT and write
 * access. False where /proc won't say. */
bool sfs_process_is_creating(pid_t thread);

/* During its LOOKUP: whether that is for a rename. False where /proc won't say. */
bool sfs_process_is_renaming(pid_t thread);

/* Whether this one has the file open: at all, or as its standard output. */
bool sfs_process_holds(pid_t thread, dev_t device, uint64_t inode);
bool sfs_process_prints_to(pid_t thread, dev_t device, uint64_t inode);

/* Whether any process has this file open; `likely` is tried first. It sends no FUSE request. */
bool sfs_file_is_open(dev_t device, uint64_t inode, pid_t likely);

/* The threads that serve a FUSE session. libfuse's own loop has one limit for all of them; but
 * each that takes a WRITE keeps a megabyte resident, and each that waits for a peer must leave
 * somebody listening. So a few threads do the work, and one that may wait is replaced. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct fuse_session;
struct sfs_loop;

struct sfs_loop *sfs_loop_start(struct fuse_session *session, unsigned workers,
                                struct sfs_error *err);
/* Becomes readable when the kernel ends the session. */
int sfs_loop_ended_fd(const struct sfs_loop *loop);
/* Takes no more requests. False if some are still being served after this long. */
bool sfs_loop_stop(struct sfs_loop *loop, int64_t patience_ms);
/* After sfs_loop_stop has returned true. */
void sfs_loop_free(struct sfs_loop *loop);

/* A handler calls this before anything that may wait long, and not while it needs a WRITE's bytes.
 */
void sfs_loop_may_wait(void);

/* The kernel's first request, INIT. */
#pragma once

#include "base/error.h"

struct fuse_session;

/* Has libfuse answer it, and adds that look-ups in one directory may run side by side. Call it
 * after mounting, before any other thread uses the session. */
int sfs_handshake(struct fuse_session *session, struct sfs_error *err);

/* What a secret file holds: one secret, or while that is being changed two, a line each. */
#pragma once

#include "base/buffer.h"

struct sfs_secret {
    struct sfs_buffer text; /* the file without its final line ends; empty if there is none */
    struct sfs_slice first, second; /* within it; the second may be empty */
};

int sfs_secret_read(const char *path, struct sfs_secret *secret, struct sfs_error *err);
void sfs_secret_free(struct sfs_secret *secret);

/* Either line, or the whole text, which release 0.1 sends. It takes as long for any wrong guess of
 * a given length. */
bool sfs_secret_accepts(const struct sfs_secret *secret, struct sfs_slice offered);

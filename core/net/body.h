#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* A body that is produced as it is sent. */
struct sfs_body {
    uint64_t length;
    /* Fills all of `out` with the next bytes. */
    int (*produce)(struct sfs_body *stream, char *out, size_t length, struct sfs_error *err);
    void (*free)(struct sfs_body *stream);
};

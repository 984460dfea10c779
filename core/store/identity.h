/* The file that says what a store is: its format, its node, and the tracker that it follows. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define SFS_IDENTITY_FILE "identity"

/* A point in a tracker's history. */
struct sfs_moment {
    uint64_t run;      /* how many times the tracker had started */
    uint64_t run_id;   /* random, for that start */
    uint64_t sequence; /* the last change that was durable */
};

struct sfs_identity {
    uint64_t node;
    uint64_t cluster; /* its id; 0 until the node has joined one or become one */
    struct sfs_moment seen;
    bool is_further_disk; /* of that node, and not its home */
};

/* ENOENT if there is none. */
int sfs_identity_load(int store_fd, struct sfs_identity *identity, struct sfs_error *err);
/* Once the file has today's format it is overwritten in place, which needs no free space, and
 * which outlasts the process at once and a power cut after sfs_identity_sync. */
int sfs_identity_save(int store_fd, const struct sfs_identity *identity, struct sfs_error *err);
int sfs_identity_sync(int store_fd, struct sfs_error *err);

/* Has other nodes make copies of this node's outputs: it chooses them, orders each to fetch the
 * output, and waits. They tell the tracker themselves. Thread-safe. */
#pragma once

#include "net/remote.h"
#include "node/membership.h"
#include "node/original.h"
#include "node/runtime.h"

struct sfs_replicator {
    struct sfs_runtime *runtime;
    struct sfs_membership *membership;
    struct sfs_remote *remote;
};

/* For an attempt that is about to commit. If nodes that are alive fail it, it tries again until the
 * deadline; if too few are alive, it fails at once. */
int sfs_replicate_for_commit(const struct sfs_replicator *replicator, struct sfs_original original,
                             size_t replicas, const struct sfs_wait *wait, struct sfs_error *err);

/* One more copy of a committed map, on a node that has no sound one. Each is tried once. */
int sfs_replicate_map(const struct sfs_replicator *replicator, struct sfs_original original,
                      const struct sfs_map *map, const struct sfs_wait *wait,
                      struct sfs_error *err);

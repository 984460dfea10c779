/* What a node's attempts share. Thread-safe. */
#pragma once

#include "node/closes.h"
#include "node/registry.h"
#include "node/replicator.h"
#include "node/uploader.h"

struct sfs_attempts {
    struct sfs_runtime *runtime;
    struct sfs_link *link;
    struct sfs_registry registry;
    struct sfs_closes closes;
    _Atomic uint64_t last_id;
    _Atomic uint64_t releases; /* rises when the tracker has let go of something on this node */
    atomic_bool has_new_marks; /* of drafts, which are not durable yet */
    const struct sfs_replicator *replicator; /* the owner sets it, if shuffles may have replicas */
    struct sfs_uploader uploader;
    atomic_uint committing; /* attempts whose files are finished */
};

int sfs_attempts_init(struct sfs_attempts *attempts, struct sfs_runtime *runtime,
                      struct sfs_link *link, struct sfs_error *err);

/* Says what the next heartbeat has to tell about the attempts that this news lists. */
void sfs_attempts_review(struct sfs_attempts *attempts, const Sfs__News *news,
                         Sfs__Heartbeat *heartbeat, struct sfs_region *region);

/* Waits for the outcome of this node's closes that have returned. */
int sfs_attempts_settle(struct sfs_attempts *attempts, struct sfs_close_filter filter,
                        const struct sfs_wait *caller, struct sfs_error *err);

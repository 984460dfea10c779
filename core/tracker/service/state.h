/* What the parts of the service share. */
#pragma once

#include "tracker/leases.h"
#include "tracker/service.h"

/* So much of the state is not charged to the budget. Beyond it, it may take half of that. */
#define SFS_FREE_STATE_BYTES (32 * SFS_MIB)

struct sfs_service {
    struct sfs_tracker interface;
    struct sfs_service_options options;
    uint64_t cluster;
    int64_t heartbeat_ms, lease_ms;
    _Atomic uint64_t requests, heartbeats;
    struct sfs_claim claim;
    size_t claimed; /* only sfs_service_tidy uses it */

    struct sfs_ledger ledger; /* whose lock covers the rest */
    struct sfs_leases leases;
    size_t holders_of_old_leases;
    int64_t old_leases_end_ms, ticked_ms;
    uint64_t clock_at_start;
    bool stopping;
    pthread_cond_t attempts_changed, readiness_changed, node_heard;
    void (*follower)(void *context, const Sfs__Effect *effect, uint64_t clock);
    void *follower_context;
};

/* The node's standing question to the tracker. The tracker holds each heartbeat until it has news
 * or the next is due, so they are sent one after another. Not thread-safe. */
#pragma once

#include "node/drain.h"
#include "node/vitals.h"

/* Set the first six, and zero the rest. */
struct sfs_heart {
    struct sfs_catalog *catalog;
    struct sfs_attempts *attempts;
    const char *address;
    uint64_t home;             /* see Member in state.proto */
    struct sfs_drain *drain;   /* may be NULL */
    struct sfs_vitals *vitals; /* so may this */

    uint64_t run, clock; /* of the last news */
    uint64_t shuffles_removed, copies_released;
    _Atomic uint64_t sweep; /* see News in tracker.proto; any thread may read it */
    int64_t interval_ms;
    bool asks_what_is_gone;
    Sfs__Heartbeat next; /* what the last news calls for */
    struct sfs_region region;
};

void sfs_heart_clear(struct sfs_heart *heart);
/* The first one joins the cluster. */
int sfs_heart_beat(struct sfs_heart *heart, const struct sfs_wait *wait, struct sfs_error *err);
/* Gives up the node's leases, and its membership if it holds nothing. */
int sfs_heart_leave(struct sfs_heart *heart, const struct sfs_wait *wait, struct sfs_error *err);

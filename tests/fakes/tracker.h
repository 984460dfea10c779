/* The real service on storage in memory, behind a network that fails when it is told to. It holds
 * no request: where the service would wait, the answer is PENDING and some time passes. */
#pragma once

#include "fakes/memory_storage.h"
#include "tracker/service.h"

enum { FAKE_CLUSTER = 100, FAKE_TIMEOUT_MS = 5000, FAKE_HEARTBEAT_MS = 1000, FAKE_LEASE_MS = 3000 };

/* What happens to the next requests of one operation. */
struct mishap {
    Sfs__Request__OperationCase operation;
    unsigned times;
    bool loses_request, loses_reply;
    Sfs__RefusalKind refusal;
    void (*before_reply)(void); /* may be NULL */
};

struct fake_tracker {
    struct sfs_tracker interface;
    struct memory_storage memory;
    struct sfs_budget *budget;
    struct sfs_service *service;
    struct mishap mishap;
    void (*while_pending)(void); /* may be NULL */
    _Atomic unsigned requests;   /* through the interface, heartbeats aside */
    struct sfs_buffer last_lost; /* request */
};

int fake_tracker_open(struct fake_tracker *tracker, struct sfs_error *err);
void fake_tracker_close(struct fake_tracker *tracker);
/* As after a kill, with no last snapshot. */
int fake_tracker_restart(struct fake_tracker *tracker, struct sfs_error *err);
/* Has the last request that was lost arrive after all. */
int fake_tracker_deliver_late(struct fake_tracker *tracker, struct sfs_error *err);
/* Passes the time with a tick for each heartbeat, and calls `each_tick`, which may be NULL. */
void fake_tracker_run(struct fake_tracker *tracker, int64_t milliseconds, void (*each_tick)(void));

/* Only while no other thread uses the service. */
const struct sfs_state *fake_tracker_state(struct fake_tracker *tracker);
/* See recovery.h. */
int fake_tracker_check_recovery(struct fake_tracker *tracker, struct sfs_error *err);

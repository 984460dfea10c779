/* Who the tracker is now: this node, the one that --join names, or the one that was elected in
 * etcd. It runs the tracker while that is here, and takes each call to wherever it is.
 * Thread-safe. */
#pragma once

#include "net/http_client.h"
#include "net/routes.h"
#include "node/options.h"
#include "node/runtime.h"
#include "tracker/service.h"

struct sfs_seat;

/* Borrows everything. `address` is empty if the node does not listen. With etcd it returns once
 * it has seen that the store belongs there; a tracker may be elected only later. */
struct sfs_seat *sfs_seat_new(const struct sfs_node_options *options, struct sfs_runtime *runtime,
                              struct sfs_http_client *client, struct sfs_keyring *keyring,
                              const char *address, struct sfs_error *err);
/* The node is stopping: from now on it holds no request, and does not seek to be elected. */
void sfs_seat_stop_holding(struct sfs_seat *seat);
/* Hands over to another node, if this one was elected, and ends the calls that it passes on.
 * Accepts NULL. */
void sfs_seat_leave(struct sfs_seat *seat);
/* After sfs_seat_leave. Accepts NULL. */
void sfs_seat_free(struct sfs_seat *seat);

/* For this node's own calls. */
struct sfs_tracker *sfs_seat_tracker(struct sfs_seat *seat);
/* Whether the tracker is in this process for as long as that runs. */
bool sfs_seat_is_local(const struct sfs_seat *seat);
/* For a drain: a tracker that is here gives the other nodes a chance to be elected. */
void sfs_seat_yield(struct sfs_seat *seat);
/* Fills in those that its server needs. */
void sfs_seat_add_routes(struct sfs_seat *seat, struct sfs_server_options *server);

/* sfs_service_tick and sfs_service_tidy, if the tracker is here. */
void sfs_seat_tick(struct sfs_seat *seat);
void sfs_seat_tidy(struct sfs_seat *seat);

struct sfs_seat_status {
    bool is_here;
    uint64_t node;                    /* 0 if there is none, and with --join, which names no id */
    char address[SFS_ADDRESS_SIZE];   /* empty if there is none, or it does not listen */
    struct sfs_service_counts counts; /* 0 unless it is here */
    struct sfs_error trouble;         /* with etcd; its code is 0 if there is none */
    uint64_t failovers;               /* elections that this node has seen, after the first */
};

void sfs_seat_describe(struct sfs_seat *seat, struct sfs_seat_status *status);

/* Serves this node's blocks, and the tracker if it is here. */
#pragma once

#include "model/tracker.h"
#include "net/address.h"
#include "net/protocol.h"
#include "store/store.h"

/* Where a named map is. */
struct sfs_map_place {
    uint64_t shuffle, attempt, partitions;
    char elsewhere[SFS_ADDRESS_SIZE]; /* its owner, or empty if that is this node */
};

struct sfs_server_options {
    const struct sfs_access *access;
    bool thread_per_connection;
    struct sfs_store *store;
    struct sfs_tracker *tracker; /* NULL on other nodes */
    int (*find_map)(void *context, const char *shuffle, const char *map,
                    struct sfs_map_place *place, struct sfs_error *err);
    void (*print_metrics)(void *context, struct sfs_buffer *out);
    void *context;
    struct sfs_server_counters *counters;
};

struct sfs_server_counters {
    _Atomic uint64_t bytes, requests; /* of block data */
    _Atomic uint64_t largest_reply;
    _Atomic uint64_t refused;
};

struct sfs_server;

/* Takes the listener's socket, also on failure. */
struct sfs_server *sfs_server_start(const struct sfs_server_options *options,
                                    const struct sfs_listener *listener, struct sfs_error *err);
/* Accepts NULL. */
void sfs_server_stop(struct sfs_server *server);

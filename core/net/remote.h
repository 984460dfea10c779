/* The tracker and the block source, over HTTP. Thread-safe. */
#pragma once

#include "base/histogram.h"
#include "model/names.h"
#include "net/http_client.h"

#include <stdatomic.h>

struct sfs_remote_tracker {
    struct sfs_http_client *client;
    const char *address, *path;
    bool (*is_deposed)(void *context); /* asked now and then while nothing arrives; may be NULL */
    void *context;
};

/* As sfs_tracker's call. */
int sfs_remote_tracker_call(const struct sfs_remote_tracker *tracker, struct sfs_slice request,
                            struct sfs_buffer *reply, const struct sfs_wait *wait,
                            struct sfs_error *err);

struct sfs_remote {
    struct sfs_block_source blocks;
    /* The owner sets these three. */
    struct sfs_http_client *client;
    /* Copies the node's address; false if it is silent or unknown. */
    bool (*find_peer)(void *context, uint64_t node, char address[SFS_ADDRESS_SIZE]);
    void *context;

    _Atomic uint64_t fetched_bytes, fetch_requests;
    struct sfs_histogram fetch_times; /* of those requests, also if they failed */
};

/* Fills in the interface. */
void sfs_remote_init(struct sfs_remote *remote);

/* One try. It sends a packed CopyOrder, and appends the packed CopyOutcome. */
int sfs_remote_order_copy(struct sfs_remote *remote, uint64_t node, struct sfs_slice order,
                          struct sfs_buffer *outcome, const struct sfs_wait *wait,
                          struct sfs_error *err);

/* One moment of a node, from which .node and /metrics are both made. */
#pragma once

#include "node/membership.h"
#include "node/seat.h"

struct sfs_node_status {
    uint64_t id, incarnation, cluster;
    const char *address; /* empty if it does not listen */
    struct sfs_store *store;
    struct sfs_bucket *bucket; /* may be NULL */
    const char *zone;
    Sfs__Duty duty;
    struct sfs_seat_status tracker;
    bool tracker_answers;
    struct sfs_peer *members; /* this node among them */
    size_t member_count;

    uint64_t memory_budget, memory_used, cache_bytes;
    uint64_t written_bytes, commits, copies_made, maps_moved, failed_attempts;
    uint64_t fetched_bytes, fetch_requests, fetch_retries;
    uint64_t served_bytes, served_requests, served_largest_reply, refused_requests;
};

void sfs_node_status_free(struct sfs_node_status *status);
#define SFS_AUTO_NODE_STATUS SFS_AUTO(sfs_node_status_free)

int sfs_node_status_print_json(const struct sfs_node_status *status, struct sfs_buffer *out,
                               struct sfs_error *err);
/* Prometheus's text format. No label holds a user's text. */
void sfs_node_status_print_metrics(const struct sfs_node_status *status, struct sfs_buffer *out);

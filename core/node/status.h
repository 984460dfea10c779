/* One moment of a node, from which .node, /metrics and /healthz are made. */
#pragma once

#include "base/text.h"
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
    const struct sfs_histogram *commit_times, *fetch_times; /* these go on counting */
};

void sfs_node_status_free(struct sfs_node_status *status);
#define SFS_AUTO_NODE_STATUS SFS_AUTO(sfs_node_status_free)

int sfs_node_status_print_json(const struct sfs_node_status *status, struct sfs_buffer *out,
                               struct sfs_error *err);

/* How .node and /v1/status both spell things. */
json_t *sfs_json_id(uint64_t id);
json_t *sfs_json_text_or_null(const char *text);
const char *sfs_node_state_text(Sfs__Duty duty, bool is_silent);
const char *sfs_disk_state_text(unsigned state);

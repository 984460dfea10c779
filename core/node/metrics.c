/* Prometheus's text format. No label holds a user's text. */
#include "node/internal.h"

#include <inttypes.h>

struct metric {
    const char *name, *help;
    uint64_t value;
};

void sfs_node_print_metrics(void *context, struct sfs_buffer *out)
{
    struct sfs_node *node = context;
    uint64_t peers[2] = {0};
    pthread_mutex_lock(&node->lock);
    for (const struct sfs_member *peer = node->members.table; peer; peer = peer->hh.next)
        peers[peer->silent] += peer->id != node->reading.self;
    bool tracker_answers = node->tracker_answers;
    pthread_mutex_unlock(&node->lock);

    const struct sfs_read_context *reading = &node->reading;
    const struct metric metrics[] = {
        {"memory_budget_bytes", "The memory budget.", sfs_budget_limit(reading->budget)},
        {"memory_used_bytes", "What is claimed of it.", sfs_budget_used(reading->budget)},
        {"cache_bytes", "Disk taken by computed partitions.", sfs_cache_cost(reading->disk)},
        {"peers_alive", "Other nodes that the tracker hears from.", peers[false]},
        {"peers_silent", "Other nodes past the time-out.", peers[true]},
        {"tracker_up", "Whether the tracker answered the last heartbeat.", tracker_answers},
        {"tracker_requests_total", "Requests that the tracker on this node has answered.",
         node->local_tracker ? sfs_local_tracker_requests(node->local_tracker) : 0},
        {"written_bytes_total", "Bytes written to maps.", node->written_bytes},
        {"commits_total", "Attempts that committed.", node->commits},
        {"failed_attempts_total", "Attempts that failed.", node->failures},
        {"fetched_bytes_total", "Block bytes received from peers.", node->remote.fetched_bytes},
        {"fetch_requests_total", "Requests to peers for block bytes.", node->remote.fetch_requests},
        {"fetch_retries_total", "Times that a fetch was tried again.", reading->retries},
        {"served_bytes_total", "Block bytes sent to peers.", node->served.bytes},
        {"served_requests_total", "Requests from peers for block bytes.", node->served.requests},
        {"served_largest_reply_bytes", "The largest reply to such a request.",
         node->served.largest_reply},
        {"refused_requests_total", "HTTP requests answered with an error.", node->served.refused},
    };
    for (const struct metric *metric = metrics; metric < metrics + SFS_COUNT(metrics); metric++)
        sfs_buffer_printf(
            out, "# HELP shufflefs_%s %s\n# TYPE shufflefs_%s %s\nshufflefs_%s %" PRIu64 "\n",
            metric->name, metric->help, metric->name,
            strstr(metric->name, "_total") ? "counter" : "gauge", metric->name, metric->value);
}

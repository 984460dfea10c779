#include "node/watch/metrics.h"

#include "node/watch/verdicts.h"

#include <inttypes.h>

struct metric {
    const char *name, *help;
    uint64_t value;
};

static void print_heading(const char *name, const char *help, const char *type,
                          struct sfs_buffer *out)
{
    sfs_buffer_printf(out, "# HELP shufflefs_%s %s\n# TYPE shufflefs_%s %s\n", name, help, name,
                      type);
}

static void print_numbers(const struct sfs_node_status *status, struct sfs_buffer *out)
{
    uint64_t alive = 0, silent = 0;
    for (size_t i = 0; i < status->member_count; i++)
        *(status->members[i].silent ? &silent : &alive) += status->members[i].id != status->id;
    static const struct sfs_s3_counts none;
    const struct sfs_s3_counts *objects =
        status->bucket ? sfs_s3_counts(status->bucket->s3) : &none;
    const struct metric metrics[] = {
        {"memory_budget_bytes", "The memory budget.", status->memory_budget},
        {"memory_used_bytes", "What is claimed of it.", status->memory_used},
        {"cache_bytes", "Disk taken by computed partitions.", status->cache_bytes},
        {"peers_alive", "Other nodes that the tracker hears from.", alive},
        {"peers_silent", "Other nodes past the time-out.", silent},
        {"tracker_up", "Whether the tracker answered the last heartbeat.", status->tracker_answers},
        {"tracker_requests_total", "Requests that the tracker on this node has answered.",
         status->tracker.counts.requests},
        {"tracker_heartbeats_total", "Heartbeats among those.", status->tracker.counts.heartbeats},
        {"tracker_state_bytes", "Memory taken by the state of the tracker on this node.",
         status->tracker.counts.state_bytes},
        {"tracker_failovers_total", "Times that a new tracker was elected.",
         status->tracker.failovers},
        {"shuffles", "Shuffles, if the tracker is on this node.", status->tracker.counts.shuffles},
        {"lost_maps", "Maps without a sound copy, if the tracker is on this node.",
         status->tracker.counts.lost_maps},
        {"under_replicated_maps", "Maps with too few copies, if the tracker is on this node.",
         status->tracker.counts.under_replicated_maps},
        {"stored_bytes", "Disk taken by maps, and by those being written.",
         sfs_quotas_total(status->store->quotas)},
        {"healthy", "Whether /healthz answers 200.", sfs_node_ailment(status) == NULL},
        {"written_bytes_total", "Bytes written to maps.", status->written_bytes},
        {"commits_total", "Attempts that committed.", status->commits},
        {"copies_made_total", "Copies made here of other nodes' maps.", status->copies_made},
        {"failed_attempts_total", "Attempts that failed.", status->failed_attempts},
        {"fetched_bytes_total", "Block bytes received from peers.", status->fetched_bytes},
        {"fetch_requests_total", "Requests to peers for block bytes.", status->fetch_requests},
        {"fetch_retries_total", "Times that a fetch was tried again.", status->fetch_retries},
        {"served_bytes_total", "Block bytes sent to peers.", status->served_bytes},
        {"served_requests_total", "Requests from peers for block bytes.", status->served_requests},
        {"served_largest_reply_bytes", "The largest reply to such a request.",
         status->served_largest_reply},
        {"maps_moved_total", "Copies given up for one in the object store.", status->maps_moved},
        {"object_requests_total", "Requests to the object store.", objects->requests},
        {"object_fetched_bytes_total", "Bytes read from the object store.", objects->fetched_bytes},
        {"object_sent_bytes_total", "Bytes written to the object store.", objects->sent_bytes},
        {"refused_requests_total", "HTTP requests answered with an error.",
         status->refused_requests},
    };
    for (const struct metric *metric = metrics; metric < metrics + SFS_COUNT(metrics); metric++) {
        print_heading(metric->name, metric->help,
                      strstr(metric->name, "_total") ? "counter" : "gauge", out);
        sfs_buffer_printf(out, "shufflefs_%s %" PRIu64 "\n", metric->name, metric->value);
    }
}

static void print_by_disk(const char *name, const char *help, const uint64_t *values, size_t count,
                          struct sfs_buffer *out)
{
    print_heading(name, help, "gauge", out);
    for (size_t i = 0; i < count; i++)
        sfs_buffer_printf(out, "shufflefs_%s{disk=\"%zu\"} %" PRIu64 "\n", name, i, values[i]);
}

static void print_disks(const struct sfs_disks *disks, struct sfs_buffer *out)
{
    uint64_t sizes[SFS_MOST_DISKS] = {0}, rooms[SFS_MOST_DISKS] = {0}, sound[SFS_MOST_DISKS] = {0};
    for (size_t i = 0; i < disks->count; i++) {
        struct sfs_space space = sfs_disk_space(disks->each[i]);
        sizes[i] = space.size;
        rooms[i] = space.room;
        sound[i] = disks->each[i]->state == SFS_DISK_SOUND;
    }
    print_by_disk("disk_size_bytes", "The size of the disk's filesystem.", sizes, disks->count,
                  out);
    print_by_disk("disk_free_bytes", "What may still be written to it.", rooms, disks->count, out);
    print_by_disk("disk_ok", "Whether it has neither failed nor become read-only.", sound,
                  disks->count, out);
}

static void print_histogram(const char *name, const char *help,
                            const struct sfs_histogram *histogram, struct sfs_buffer *out)
{
    print_heading(name, help, "histogram", out);
    uint64_t count = 0, sum_us = histogram->sum_us;
    for (size_t i = 0; i < SFS_HISTOGRAM_BOUNDS; i++) {
        count += histogram->counts[i];
        sfs_buffer_printf(out, "shufflefs_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name,
                          (double)sfs_histogram_bounds_us[i] / 1e6, count);
    }
    count += histogram->counts[SFS_HISTOGRAM_BOUNDS];
    sfs_buffer_printf(out, "shufflefs_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    sfs_buffer_printf(out, "shufflefs_%s_sum %.6f\n", name, (double)sum_us / 1e6);
    sfs_buffer_printf(out, "shufflefs_%s_count %" PRIu64 "\n", name, count);
}

void sfs_metrics_print(const struct sfs_node_status *status, struct sfs_buffer *out)
{
    print_numbers(status, out);
    print_disks(&status->store->disks, out);
    print_histogram("commit_seconds", "From the end of a map's input until it counts.",
                    status->commit_times, out);
    print_histogram("fetch_seconds", "Each request to a peer for block bytes.", status->fetch_times,
                    out);
}

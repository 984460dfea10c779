#include "node/status.h"

#include "base/text.h"

#include <inttypes.h>

struct metric {
    const char *name, *help;
    uint64_t value;
};

void sfs_node_status_free(struct sfs_node_status *status)
{
    free(SFS_TAKE(status->members));
}

static json_t *id_text(uint64_t id)
{
    return json_sprintf("%016" PRIx64, id);
}

static const char *state_text(Sfs__Duty duty, bool is_silent)
{
    return duty == SFS__DUTY__DRAINED   ? "left"
           : is_silent                  ? "silent"
           : duty == SFS__DUTY__SERVING ? "alive"
                                        : "draining";
}

static json_t *text_or_null(const char *text)
{
    return text[0] ? sfs_json_text(text) : json_null();
}

static json_t *describe_peers(const struct sfs_node_status *status)
{
    json_t *peers = json_array();
    for (const struct sfs_peer *peer = status->members;
         peer < status->members + status->member_count; peer++)
        if (peer->id != status->id &&
            json_array_append_new(peers, json_pack("{so so ss so sb}", "id", id_text(peer->id),
                                                   "address", sfs_json_text(peer->address), "state",
                                                   state_text(peer->duty, peer->silent), "zone",
                                                   text_or_null(peer->zone), "tracker",
                                                   peer->id == status->tracker.node)) < 0) {
            json_decref(peers);
            return NULL;
        }
    return peers;
}

static json_t *describe_tracker(const struct sfs_seat_status *tracker)
{
    return json_pack("{so so so}", "tracker_id",
                     tracker->node ? id_text(tracker->node) : json_null(), "tracker_address",
                     text_or_null(tracker->address), "etcd_error",
                     text_or_null(tracker->trouble.message));
}

static json_t *describe_disk(struct sfs_disk *disk)
{
    static const char *const states[] = {
        [SFS_DISK_SOUND] = "ok", [SFS_DISK_READ_ONLY] = "read-only", [SFS_DISK_FAILED] = "failed"};
    struct sfs_space space = sfs_disk_space(disk);
    return json_pack("{so ss so sI sI sI}", "path", sfs_json_text(disk->path), "state",
                     states[disk->state], "error", text_or_null(sfs_disk_trouble(disk).message),
                     "size", (json_int_t)space.size, "free", (json_int_t)space.room, "reserve",
                     (json_int_t)disk->reserve);
}

static json_t *describe_storage(const struct sfs_node_status *status)
{
    json_t *disks = json_array();
    for (size_t i = 0; i < status->store->disks.count; i++)
        if (json_array_append_new(disks, describe_disk(status->store->disks.each[i])) < 0)
            json_decref(SFS_TAKE(disks));
    const struct sfs_bucket *bucket = status->bucket;
    struct sfs_error trouble = bucket ? sfs_s3_trouble(bucket->s3) : (struct sfs_error){0};
    return json_pack("{so sI so so sI}", "disks", disks, "stored_bytes",
                     (json_int_t)sfs_quotas_total(status->store->quotas), "object_store",
                     text_or_null(bucket ? bucket->location.text : ""), "object_store_error",
                     text_or_null(trouble.code ? trouble.message : ""), "object_requests",
                     (json_int_t)(bucket ? sfs_s3_counts(bucket->s3)->requests : 0));
}

int sfs_node_status_print_json(const struct sfs_node_status *status, struct sfs_buffer *out,
                               struct sfs_error *err)
{
    json_t *object = json_pack(
        "{si so so sI sI sI sI sI sI so so sb sb so ss so ss so}", "pid", getpid(), "id",
        id_text(status->id), "peers", describe_peers(status), "memory_budget",
        (json_int_t)status->memory_budget, "memory_used", (json_int_t)status->memory_used,
        "fetched_bytes", (json_int_t)status->fetched_bytes, "fetch_requests",
        (json_int_t)status->fetch_requests, "served_bytes", (json_int_t)status->served_bytes,
        "cache_bytes", (json_int_t)status->cache_bytes, "address", text_or_null(status->address),
        "cluster", id_text(status->cluster), "tracker", status->tracker.is_here, "tracker_answers",
        status->tracker_answers, "store", sfs_json_text(status->store->home->path), "version",
        SFS_VERSION, "incarnation", id_text(status->incarnation), "state",
        state_text(status->duty, false), "zone", text_or_null(status->zone));
    json_auto_t *tracker = describe_tracker(&status->tracker);
    json_auto_t *storage = describe_storage(status);
    if (json_object_update(object, tracker) < 0 || json_object_update(object, storage) < 0)
        json_decref(SFS_TAKE(object));
    return sfs_json_dump(object, out, err);
}

void sfs_node_status_print_metrics(const struct sfs_node_status *status, struct sfs_buffer *out)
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
    for (const struct metric *metric = metrics; metric < metrics + SFS_COUNT(metrics); metric++)
        sfs_buffer_printf(
            out, "# HELP shufflefs_%s %s\n# TYPE shufflefs_%s %s\nshufflefs_%s %" PRIu64 "\n",
            metric->name, metric->help, metric->name,
            strstr(metric->name, "_total") ? "counter" : "gauge", metric->name, metric->value);
}

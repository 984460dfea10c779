#include "node/status.h"

#include "base/text.h"

#include <inttypes.h>

void sfs_node_status_free(struct sfs_node_status *status)
{
    free(SFS_TAKE(status->members));
}

json_t *sfs_json_id(uint64_t id)
{
    return json_sprintf("%016" PRIx64, id);
}

const char *sfs_node_state_text(Sfs__Duty duty, bool is_silent)
{
    return duty == SFS__DUTY__DRAINED   ? "left"
           : is_silent                  ? "silent"
           : duty == SFS__DUTY__SERVING ? "alive"
                                        : "draining";
}

json_t *sfs_json_text_or_null(const char *text)
{
    return text[0] ? sfs_json_text(text) : json_null();
}

const char *sfs_disk_state_text(unsigned state)
{
    return state == SFS_DISK_SOUND ? "ok" : state == SFS_DISK_READ_ONLY ? "read-only" : "failed";
}

static json_t *describe_peers(const struct sfs_node_status *status)
{
    json_t *peers = json_array();
    for (const struct sfs_peer *peer = status->members;
         peer < status->members + status->member_count; peer++)
        if (peer->id != status->id &&
            json_array_append_new(peers, json_pack("{so so ss so sb}", "id", sfs_json_id(peer->id),
                                                   "address", sfs_json_text(peer->address), "state",
                                                   sfs_node_state_text(peer->duty, peer->silent),
                                                   "zone", sfs_json_text_or_null(peer->zone),
                                                   "tracker", peer->id == status->tracker.node)) <
                0) {
            json_decref(peers);
            return NULL;
        }
    return peers;
}

static json_t *describe_tracker(const struct sfs_seat_status *tracker)
{
    return json_pack("{so so so}", "tracker_id",
                     tracker->node ? sfs_json_id(tracker->node) : json_null(), "tracker_address",
                     sfs_json_text_or_null(tracker->address), "etcd_error",
                     sfs_json_text_or_null(tracker->trouble.message));
}

static json_t *describe_disk(struct sfs_disk *disk)
{
    struct sfs_space space = sfs_disk_space(disk);
    return json_pack("{so ss so sI sI sI}", "path", sfs_json_text(disk->path), "state",
                     sfs_disk_state_text(disk->state), "error",
                     sfs_json_text_or_null(sfs_disk_trouble(disk).message), "size",
                     (json_int_t)space.size, "free", (json_int_t)space.room, "reserve",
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
                     sfs_json_text_or_null(bucket ? bucket->location.text : ""),
                     "object_store_error",
                     sfs_json_text_or_null(trouble.code ? trouble.message : ""), "object_requests",
                     (json_int_t)(bucket ? sfs_s3_counts(bucket->s3)->requests : 0));
}

int sfs_node_status_print_json(const struct sfs_node_status *status, struct sfs_buffer *out,
                               struct sfs_error *err)
{
    json_t *object = json_pack(
        "{si so so sI sI sI sI sI sI so so sb sb so ss so ss so}", "pid", getpid(), "id",
        sfs_json_id(status->id), "peers", describe_peers(status), "memory_budget",
        (json_int_t)status->memory_budget, "memory_used", (json_int_t)status->memory_used,
        "fetched_bytes", (json_int_t)status->fetched_bytes, "fetch_requests",
        (json_int_t)status->fetch_requests, "served_bytes", (json_int_t)status->served_bytes,
        "cache_bytes", (json_int_t)status->cache_bytes, "address",
        sfs_json_text_or_null(status->address), "cluster", sfs_json_id(status->cluster), "tracker",
        status->tracker.is_here, "tracker_answers", status->tracker_answers, "store",
        sfs_json_text(status->store->home->path), "version", SFS_VERSION, "incarnation",
        sfs_json_id(status->incarnation), "state", sfs_node_state_text(status->duty, false), "zone",
        sfs_json_text_or_null(status->zone));
    json_auto_t *tracker = describe_tracker(&status->tracker);
    json_auto_t *storage = describe_storage(status);
    if (json_object_update(object, tracker) < 0 || json_object_update(object, storage) < 0)
        json_decref(SFS_TAKE(object));
    return sfs_json_dump(object, out, err);
}

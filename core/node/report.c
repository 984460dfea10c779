#include "node/report.h"

#include "node/internal.h"

#include <inttypes.h>

static json_t *id_text(uint64_t id)
{
    return json_sprintf("%016" PRIx64, id);
}

/* Takes the item. Returns the array, or NULL having freed it. */
static json_t *with_item(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

int sfs_node_report(struct sfs_node *node, struct sfs_buffer *out, struct sfs_error *err)
{
    size_t used = sfs_budget_used(node->reading.budget);
    SFS_LOCKED(&node->lock);
    json_t *peers = json_array();
    for (const struct sfs_member *peer = node->members.table; peer; peer = peer->hh.next)
        if (peer->id != node->reading.self)
            peers = with_item(peers, json_pack("{so so ss sb}", "id", id_text(peer->id), "address",
                                               sfs_json_text(peer->address), "state",
                                               peer->silent ? "silent" : "alive", "tracker",
                                               peer->id == node->cluster));
    json_t *report = json_pack(
        "{si so so sI sI sI sI sI sI so so sb sb so ss}", "pid", getpid(), "id",
        id_text(node->reading.self), "peers", peers, "memory_budget",
        (json_int_t)sfs_budget_limit(node->reading.budget), "memory_used", (json_int_t)used,
        "fetched_bytes", (json_int_t)node->remote.fetched_bytes, "fetch_requests",
        (json_int_t)node->remote.fetch_requests, "served_bytes", (json_int_t)node->served.bytes,
        "cache_bytes", (json_int_t)sfs_cache_cost(node->reading.disk), "address",
        node->address[0] ? sfs_json_text(node->address) : json_null(), "cluster",
        id_text(node->cluster), "tracker", node->local_tracker != NULL, "tracker_answers",
        node->tracker_answers, "store", sfs_json_text(node->options->store), "version",
        SFS_VERSION);
    return sfs_json_dump(report, out, err);
}

static json_t *failure_of(const char *name, const char *reason)
{
    return json_pack("{so so}", "map", sfs_json_text(name), "reason", sfs_json_text(reason));
}

/* Needs the job's lock. */
static json_t *describe(struct sfs_job *job, const struct sfs_roster *roster, bool exact)
{
    const struct sfs_shuffle_state *state = &job->state;
    json_t *failed = json_array(), *lost = json_array(), *drafts = json_array(),
           *writing = json_array();
    for (const struct sfs_map_state *map = state->maps; map; map = map->hh.next) {
        if (map->failure)
            failed = with_item(failed, failure_of(map->name, map->failure));
        if (map->open_count > 0)
            writing = with_item(writing, sfs_json_text(map->name));
    }
    for (size_t i = 0; roster->lost_count > 0 && i < roster->count; i++)
        if (roster->maps[i].lost)
            lost = with_item(lost, sfs_json_text(roster->maps[i].name));
    uint64_t spills = state->spills + job->read_spills;
    const struct sfs_attempt *attempt;
    DL_FOREACH (job->attempts, attempt) {
        spills += attempt->spills;
        if (attempt->is_draft)
            drafts = with_item(drafts, sfs_json_text(attempt->name));
        if (attempt->is_draft && attempt->failure_reason)
            failed = with_item(failed, failure_of(attempt->name, attempt->failure_reason));
    }
    const char *last_error = job->local_error_ns > state->last_error_ns ? job->local_error.message
                                                                        : state->last_error.message;
    return json_pack(
        "{ss sI so sI so so so so sI so sb sb sb}", "state",
        roster->lost_count > 0           ? "degraded"
        : sfs_shuffle_is_complete(state) ? "complete"
                                         : "open",
        "generation", (json_int_t)state->generation, "maps_expected",
        state->maps_expected ? json_integer((json_int_t)state->maps_expected) : json_null(),
        "maps_committed", (json_int_t)state->committed, "failed", failed, "lost", lost, "drafts",
        drafts, "writing", writing, "spills", (json_int_t)spills, "last_error",
        last_error[0] ? sfs_json_text(last_error) : json_null(), "sealed", state->sealed,
        "all_committed", sfs_shuffle_is_complete(state), "partitions_exact", exact);
}

int sfs_status_dump(json_t *object, const struct sfs_sizes *sizes, uint64_t partitions,
                    struct sfs_buffer *out, struct sfs_error *err)
{
    SFS_TRY(sfs_json_dump(object, out, err));
    out->length -= strlen("}\n");
    sfs_buffer_add(out, sfs_slice_of(", \"partitions\": ["));
    for (size_t partition = 0, next = 0; partition < partitions; partition++) {
        struct sfs_block_size size = {0};
        if (next < sizes->count && sizes->blocks[next].partition == partition)
            size = sizes->blocks[next++];
        sfs_buffer_printf(out, "%s{\"bytes\": %" PRIu64 ", \"records\": %" PRIu64 "}",
                          partition ? ", " : "", size.bytes, size.records);
    }
    sfs_buffer_add(out, sfs_slice_of("]}\n"));
    return sfs_buffer_check(out, err);
}

int sfs_job_report(struct sfs_job *job, struct sfs_buffer *out, const struct sfs_wait *wait,
                   struct sfs_error *err)
{
    struct sfs_wait brief = sfs_brief_wait(wait);
    SFS_AUTO_TOTALS struct sfs_totals *totals = sfs_job_totals(job, &brief, err);
    if (!totals)
        return -1;
    pthread_mutex_lock(&job->lock);
    SFS_AUTO_ROSTER struct sfs_roster *roster = sfs_job_roster_locked(job, err);
    json_t *status =
        roster ? describe(job, roster, totals->exact && totals->stamp == job->state.stamp) : NULL;
    uint64_t partitions = job->state.partitions;
    pthread_mutex_unlock(&job->lock);
    return roster ? sfs_status_dump(status, &totals->sizes, partitions, out, err) : -1;
}

int sfs_job_print_settings(struct sfs_job *job, struct sfs_buffer *out, struct sfs_error *err)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_TRY(sfs_job_settings(job, &settings, err));
    sfs_settings_print(&settings, false, out);
    return sfs_buffer_check(out, err);
}

#include "node/watch/document.h"

#include "base/text.h"
#include "node/watch/gist.h"
#include "node/watch/verdicts.h"

#include <pwd.h>

/* An array of `describe(item)` for a message's repeated field. NULL for lack of memory. */
#define LIST(message, field, describe)                                                             \
    ({                                                                                             \
        json_t *list = json_array();                                                               \
        for (size_t i = 0; i < (message)->n_##field; i++)                                          \
            append(&list, describe((message)->field[i]));                                          \
        list;                                                                                      \
    })

static void append(json_t **list, json_t *item)
{
    if (json_array_append_new(*list, item) < 0)
        json_decref(SFS_TAKE(*list));
}

/* Takes both. */
static json_t *merged(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) < 0)
        json_decref(SFS_TAKE(object));
    return object;
}

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)MIN(value, (uint64_t)INT64_MAX));
}

static json_t *known(bool is_known, uint64_t value)
{
    return is_known ? number(value) : json_null();
}

static json_t *describe_owner(uint32_t user)
{
    struct passwd entry, *found = NULL;
    char room[4096];
    (void)getpwuid_r(user, &entry, room, sizeof room, &found); /* the number will do */
    return json_pack("{so so}", "uid", number(user), "owner",
                     found ? sfs_json_text(found->pw_name) : json_sprintf("%u", user));
}

static json_t *describe_disk(const Sfs__Vitals__Disk *disk)
{
    return json_pack("{ss so so so}", "state",
                     sfs_disk_vitals_are_full(disk) ? "full" : sfs_disk_state_text(disk->state),
                     "size", number(disk->size), "free", number(disk->free), "error",
                     sfs_json_text_or_null(disk->trouble));
}

static json_t *describe_vitals(const Sfs__Vitals *vitals)
{
    if (!vitals)
        return json_null();
    return json_pack("{so so so so so so so}", "memory_budget", number(vitals->memory_budget),
                     "memory_used", number(vitals->memory_used), "stored_bytes",
                     number(vitals->stored_bytes), "written_rate", number(vitals->written_rate),
                     "fetched_rate", number(vitals->fetched_rate), "served_rate",
                     number(vitals->served_rate), "disks", LIST(vitals, disks, describe_disk));
}

static json_t *describe_node(const Sfs__Sight__Node *node)
{
    const Sfs__Member *member = node->member;
    const char *state =
        member->stopped && member->duty != SFS__DUTY__DRAINED
            ? "unmounted"
            : sfs_node_state_text(member->duty, member->presence != SFS__PRESENCE__ALIVE);
    return json_pack("{so so so ss sb so so so so}", "id", sfs_json_id(member->id), "address",
                     sfs_json_text_or_null(member->address), "zone",
                     sfs_json_text_or_null(member->zone), "state", state, "tracker",
                     node->is_tracker, "unheard_ms", number(node->unheard_ms), "copies",
                     number(node->copies), "running", number(node->running), "vitals",
                     describe_vitals(node->vitals));
}

static json_t *describe_counts(const Sfs__Sight__Counts *counts)
{
    return json_pack("{so so so so so so sb}", "maps_committed", number(counts->committed), "bytes",
                     number(counts->bytes), "running", number(counts->running), "failed",
                     number(counts->failed), "lost", number(counts->lost), "under_replicated",
                     number(counts->under_replicated), "stalled",
                     counts->longest_idle_ms >= SFS_STALLED_MS);
}

static json_t *describe_group(const Sfs__Sight__Group *group)
{
    json_t *object =
        json_pack("{so so so}", "application", sfs_json_text_or_null(group->application),
                  "shuffles", number(group->shuffles), "complete", number(group->complete));
    return merged(merged(object, describe_owner(group->owner)), describe_counts(group->counts));
}

static json_t *describe_row(const Sfs__Sight__Row *row)
{
    uint64_t now_ns = sfs_wall_ns();
    json_t *object =
        json_pack("{so so so ss sb so so so so so}", "id", sfs_json_id(row->id), "name",
                  sfs_json_text(row->shuffle->name), "application",
                  sfs_json_text_or_null(row->application), "state",
                  row->counts->lost > 0 ? "degraded"
                  : row->is_complete    ? "complete"
                                        : "open",
                  "private", row->shuffle->is_private, "age_ms",
                  number((now_ns - MIN(now_ns, row->shuffle->created_ns)) / 1000000), "partitions",
                  number(row->partitions), "replicas", number(row->replicas), "maps_expected",
                  known(row->maps_expected > 0, row->maps_expected), "warned", number(row->warned));
    return merged(merged(object, describe_owner(row->shuffle->user)), describe_counts(row->counts));
}

static json_t *describe_task(const Sfs__Task *task)
{
    bool measured = task->is_measured;
    return json_pack("{so so so so so so so sb}", "name", sfs_json_text(task->name), "node",
                     sfs_json_id(task->node), "address", sfs_json_text_or_null(task->address),
                     "age_ms", known(measured, task->age_ms), "idle_ms",
                     known(measured, task->idle_ms), "bytes", known(measured, task->bytes), "rate",
                     known(measured, task->rate), "stalled", task->idle_ms >= SFS_STALLED_MS);
}

/* With `by_line`, each line of a note is an item. That cuts its text up. */
static json_t *describe_notes(Sfs__Note *const *notes, size_t count, bool by_line, bool in_full)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        for (char *rest = notes[i]->text, *text; (text = strsep(&rest, by_line ? "\n" : ""));)
            if (text[0])
                append(&list, json_pack("{so so}", "map", sfs_json_text(notes[i]->map), "message",
                                        sfs_json_text(in_full ? text : sfs_gist_of(text))));
    return list;
}

static json_t *describe_partition(const Sfs__Sight__Partition *partition)
{
    return json_pack("{so so so}", "partition", number(partition->number), "bytes",
                     number(partition->bytes), "records", number(partition->records));
}

static json_t *describe_outline(const Sfs__Sight__Outline *outline)
{
    if (!outline)
        return json_null();
    return json_pack("{so so so so so so so so}", "bytes", number(outline->bytes), "records",
                     number(outline->records), "filled", number(outline->filled), "largest",
                     LIST(outline, largest, describe_partition), "step", number(outline->step),
                     "peaks", LIST(outline, peaks, number), "peaks_at",
                     LIST(outline, peaks_at, number), "sums", LIST(outline, sums, number));
}

static json_t *describe_detail(const Sfs__Sight__Detail *detail, struct sfs_clearance clearance)
{
    bool is_hidden = detail->row->shuffle->is_private && !clearance.may_see_private,
         in_full = clearance.may_read_records;
    json_t *object =
        merged(describe_row(detail->row),
               json_pack("{so ss}", "holdups", sfs_shuffle_holdups(detail->row), "shown",
                         is_hidden ? "counts"
                         : in_full ? "all"
                                   : "gist"));
    if (is_hidden)
        return object;
    return merged(
        object,
        json_pack("{so so so so so so}", "tasks", LIST(detail, tasks, describe_task), "failed_maps",
                  describe_notes(detail->failures, detail->n_failures, false, in_full), "warnings",
                  describe_notes(detail->warnings, detail->n_warnings, true, in_full), "lost_maps",
                  describe_notes(detail->lost, detail->n_lost, false, true),
                  "under_replicated_maps",
                  describe_notes(detail->under_replicated, detail->n_under_replicated, false, true),
                  "sizes", describe_outline(detail->outline)));
}

static json_t *describe_sight(const Sfs__Sight *sight, const Sfs__Watch *watch,
                              struct sfs_clearance clearance)
{
    const Sfs__Sight__Census *census = sight->census;
    json_t *object =
        json_pack("{s{so so so so so}}", "totals", "nodes", number(census->nodes), "shuffles",
                  number(census->shuffles), "stored_bytes", number(census->stored_bytes), "lost",
                  number(census->lost), "under_replicated", number(census->under_replicated));
    if (sight->detail)
        return merged(object,
                      json_pack("{so}", "shuffle", describe_detail(sight->detail, clearance)));
    object = merged(object, json_pack("{so}", "nodes", LIST(sight, nodes, describe_node)));
    if (watch->only_nodes)
        return object;
    return merged(object, json_pack("{so so so so}", "groups", LIST(sight, groups, describe_group),
                                    "group_count", number(sight->group_count), "shuffles",
                                    LIST(sight, rows, describe_row), "shuffle_count",
                                    number(sight->row_count)));
}

static bool is_whole_row(const Sfs__Sight__Row *row)
{
    return row && row->shuffle && row->counts;
}

static bool is_whole(const Sfs__Sight *sight)
{
    bool whole = sight->census && (!sight->detail || is_whole_row(sight->detail->row));
    for (size_t i = 0; i < sight->n_nodes; i++)
        whole &= sight->nodes[i]->member != NULL;
    for (size_t i = 0; i < sight->n_groups; i++)
        whole &= sight->groups[i]->counts != NULL;
    for (size_t i = 0; i < sight->n_rows; i++)
        whole &= is_whole_row(sight->rows[i]);
    return whole;
}

int sfs_watch_print(const struct sfs_node_status *status, struct sfs_link *link, Sfs__Watch *watch,
                    struct sfs_clearance clearance, const struct sfs_wait *caller,
                    struct sfs_buffer *out, struct sfs_error *err)
{
    SFS_ASKING(exchange, WATCH, watch, watch);
    struct sfs_wait wait = sfs_brief_wait(caller);
    struct sfs_error failure;
    const Sfs__Sight *sight = NULL;
    if (sfs_link_ask(link, &exchange, &wait, &failure) == 0) {
        SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_SIGHT, err));
        if (!is_whole(sight = exchange.reply->sight))
            return SFS_FAIL(err, EPROTO, "the tracker's answer lacks a part");
    } else if (exchange.reply) {
        *err = failure;
        return -1;
    }
    json_t *problems = sfs_cluster_problems(status, sight ? sight->census : NULL);
    bool is_well = json_array_size(problems) == 0;
    json_t *object = json_pack("{ss so so so sb sb so}", "version", SFS_VERSION, "cluster",
                               sfs_json_id(status->cluster), "node", sfs_json_id(status->id),
                               "address", sfs_json_text_or_null(status->address), "tracker_answers",
                               sight != NULL, "well", is_well, "problems", problems);
    return sfs_json_dump(sight ? merged(object, describe_sight(sight, watch, clearance)) : object,
                         out, err);
}

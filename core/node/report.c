#include "node/report.h"

#include "base/text.h"
#include "model/status_text.h"
#include "node/shuffles.h"
#include "node/totals.h"

#include <inttypes.h>

#define LARGE_REPORT (64 * SFS_KIB)
#define MOST_BEYOND_BUDGET (8 * SFS_MIB)

struct sfs_report {
    struct sfs_cached charge; /* for `head` */
    struct sfs_buffer head;
    struct sfs_totals *totals;
    pthread_mutex_t lock;
    struct sfs_status_text text;
};

/* All that a report says, but for the sizes. */
struct snapshot {
    struct sfs_summary summary;
    const Sfs__Report *told; /* by the tracker */
    struct sfs_membership *membership;
    struct sfs_roster *roster;               /* only if a map lacks copies */
    struct sfs_buffer drafts, failed_drafts; /* as items of JSON lists */
    uint64_t spills;
    struct sfs_error last_error;
    bool is_exact;
};

static void free_snapshot(struct snapshot *snapshot)
{
    sfs_roster_release(snapshot->roster);
    sfs_buffer_free(&snapshot->drafts);
    sfs_buffer_free(&snapshot->failed_drafts);
}

/* The lists can be as long as there are maps, so no tree is built of them: jansson makes each item,
 * which this takes, and they are joined here. */
static void add_item(struct sfs_buffer *list, json_t *item)
{
    SFS_AUTO_FREE char *text = json_dumps(item, JSON_ENCODE_ANY);
    json_decref(item);
    if (list->length > 0 && list->bytes[list->length - 1] != '[')
        sfs_buffer_add(list, sfs_slice_of(", "));
    sfs_buffer_add(list, sfs_slice_of(text));
    list->failed |= !text;
}

static json_t *about_map(const char *map, const char *member, const char *text)
{
    return json_pack("{so so}", "map", sfs_json_text(map), member, sfs_json_text(text));
}

/* A command's own draft is the command's business: the tracker speaks of its map instead. */
static int note_attempt(void *context, const struct sfs_entry *entry, const char *name,
                        const char *failure, struct sfs_error *err)
{
    (void)err;
    struct snapshot *snapshot = context;
    snapshot->spills += entry->spills;
    if (entry->kind == SFS_DRAFT)
        add_item(&snapshot->drafts, sfs_json_text(name));
    if (entry->kind == SFS_DRAFT && failure)
        add_item(&snapshot->failed_drafts, about_map(name, "reason", failure));
    return 0;
}

static void choose_last_error(struct sfs_shuffle *shuffle, struct snapshot *snapshot)
{
    const Sfs__Note *told = snapshot->told->last_error;
    struct sfs_local_error local;
    /* An error of this node's is out of date once the maps have changed and none is lost. */
    if (sfs_usage_get_error(sfs_shuffle_usage(shuffle), &local) &&
        (local.maps_version == snapshot->summary.maps_version || snapshot->summary.lost > 0) &&
        (!told || local.time_ns > told->time_ns))
        sfs_error_set(&snapshot->last_error, EIO, "%s", local.message);
    else if (told)
        sfs_error_set(&snapshot->last_error, EIO, "map '%s': %s", told->map, told->text);
}

static void start_list(struct sfs_buffer *out, const char *member)
{
    sfs_buffer_printf(out, "], \"%s\": [", member);
}

static void add_items(struct sfs_buffer *out, const struct sfs_buffer *items)
{
    if (items->length > 0 && out->length > 0 && out->bytes[out->length - 1] != '[')
        sfs_buffer_add(out, sfs_slice_of(", "));
    sfs_buffer_add(out, sfs_buffer_slice(items));
    out->failed |= items->failed;
}

static void add_warnings(struct sfs_buffer *out, const Sfs__Note *note)
{
    for (char *rest = note->text, *line; (line = strsep(&rest, "\n"));)
        if (line[0])
            add_item(out, about_map(note->map, "message", line));
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static bool is_under_replicated(const struct snapshot *snapshot, const struct sfs_roster_entry *map)
{
    struct sfs_copy copies[SFS_MOST_COPIES];
    size_t running = 0;
    for (size_t i = sfs_roster_entry_copies(map, copies); i-- > 0;)
        running += !sfs_membership_has_stopped(snapshot->membership, copies[i].node);
    return !map->lost && running < snapshot->summary.replicas;
}

static void print_lists(const struct snapshot *snapshot, struct sfs_buffer *out)
{
    const Sfs__Report *told = snapshot->told;
    sfs_buffer_add(out, sfs_slice_of(", \"failed\": ["));
    for (size_t i = 0; i < told->n_failures; i++)
        add_item(out, about_map(told->failures[i]->map, "reason", told->failures[i]->text));
    add_items(out, &snapshot->failed_drafts);
    start_list(out, "warnings");
    for (size_t i = 0; i < told->n_warnings; i++)
        add_warnings(out, told->warnings[i]);
    start_list(out, "lost");
    for (size_t i = 0; snapshot->roster && i < snapshot->roster->count; i++)
        if (snapshot->roster->maps[i].lost)
            add_item(out, sfs_json_text(snapshot->roster->maps[i].name));
    start_list(out, "under_replicated");
    for (size_t i = 0; snapshot->roster && i < snapshot->roster->count; i++) {
        const struct sfs_roster_entry *map = &snapshot->roster->maps[i];
        if (is_under_replicated(snapshot, map))
            add_item(out, sfs_json_text(map->name));
    }
    start_list(out, "drafts");
    add_items(out, &snapshot->drafts);
    start_list(out, "writing");
    if (told->n_writing > 0)
        qsort(told->writing, told->n_writing, sizeof *told->writing, by_name);
    for (size_t i = 0; i < told->n_writing; i++)
        if (i == 0 || strcmp(told->writing[i - 1], told->writing[i]) != 0)
            add_item(out, sfs_json_text(told->writing[i]));
    sfs_buffer_put(out, ']');
}

static int print_head(const struct snapshot *snapshot, struct sfs_buffer *out,
                      struct sfs_error *err)
{
    const struct sfs_summary *summary = &snapshot->summary;
    json_t *numbers = json_pack(
        "{ss sI so sI sI so sb sb sb}", "state",
        summary->lost > 0   ? "degraded"
        : summary->complete ? "complete"
                            : "open",
        "generation", (json_int_t)summary->generation, "maps_expected",
        summary->maps_expected ? json_integer(summary->maps_expected) : json_null(),
        "maps_committed", (json_int_t)summary->committed, "spills", (json_int_t)snapshot->spills,
        "last_error",
        snapshot->last_error.code ? sfs_json_text(snapshot->last_error.message) : json_null(),
        "sealed", summary->sealed, "all_committed", summary->complete, "partitions_exact",
        snapshot->is_exact);
    SFS_TRY(sfs_json_dump(numbers, out, err));
    out->length -= strlen("}\n");
    print_lists(snapshot, out);
    return sfs_buffer_check(out, err);
}

static int fill(struct sfs_report *report, struct sfs_attempts *attempts,
                struct sfs_read_context *reading, struct sfs_shuffle *shuffle,
                const struct sfs_wait *caller, struct sfs_error *err)
{
    SFS_ASKING(exchange, GET_REPORT, get_report, SFS_NOTHING);
    SFS_TRY(sfs_shuffle_settle(attempts, shuffle, &exchange, caller, err));
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_REPORT, err));
    SFS_AUTO(free_snapshot)
    struct snapshot snapshot = {sfs_summary_of(exchange.reply), exchange.reply->report,
                                sfs_catalog_membership(sfs_shuffle_catalog(shuffle))};
    struct sfs_summary of_roster = snapshot.summary;
    struct sfs_wait wait = sfs_runtime_wait(attempts->runtime, caller);
    if (snapshot.summary.lost + snapshot.summary.under_replicated > 0 &&
        !(snapshot.roster = sfs_shuffle_roster(shuffle, &of_roster, &wait, err)))
        return -1;
    /* So that the state and the list of lost maps agree. */
    snapshot.summary.lost = 0;
    for (size_t i = 0; snapshot.roster && i < snapshot.roster->count; i++)
        snapshot.summary.lost += snapshot.roster->maps[i].lost;
    wait = sfs_runtime_wait(attempts->runtime, caller);
    if (!(report->totals = sfs_totals_get(reading, shuffle, false, &wait, err)))
        return -1;
    snapshot.is_exact = report->totals->exact && report->totals->stamp == snapshot.summary.stamp;
    snapshot.spills = snapshot.summary.spills + sfs_shuffle_usage(shuffle)->read_spills;
    SFS_TRY(sfs_registry_list(&attempts->registry, sfs_shuffle_id(shuffle), note_attempt, &snapshot,
                              err));
    choose_last_error(shuffle, &snapshot);
    SFS_TRY(print_head(&snapshot, &report->head, err));
    report->text = (struct sfs_status_text){sfs_buffer_slice(&report->head),
                                            sfs_buffer_slice(&report->totals->encoded),
                                            snapshot.summary.partitions};
    return 0;
}

static void destroy(struct sfs_cached *charge)
{
    struct sfs_report *report = SFS_CONTAINER(charge, struct sfs_report, charge);
    sfs_buffer_free(&report->head);
    sfs_totals_release(report->totals);
    free(report);
}

/* What is open cannot be evicted, so this is what keeps many large reports within the bound. */
static int check_memory(const struct sfs_report *report, const struct sfs_runtime *runtime,
                        struct sfs_error *err)
{
    size_t limit = sfs_budget_limit(runtime->budget);
    if (report->head.length + report->totals->encoded.length < LARGE_REPORT ||
        sfs_cache_cost(runtime->memory) <= limit + MOST_BEYOND_BUDGET)
        return 0;
    return SFS_FAIL(err, ENOMEM,
                    "open files fill the memory budget of %zu MiB, so `status` cannot be opened; "
                    "close some, or mount with more --memory",
                    limit / SFS_MIB);
}

struct sfs_report *sfs_report_new(struct sfs_attempts *attempts, struct sfs_read_context *reading,
                                  struct sfs_shuffle *shuffle, const struct sfs_wait *wait,
                                  struct sfs_error *err)
{
    struct sfs_report *report = sfs_calloc(1, sizeof *report, err);
    if (!report)
        return NULL;
    pthread_mutex_init(&report->lock, NULL);
    int result = fill(report, attempts, reading, shuffle, wait, err);
    report->charge =
        (struct sfs_cached){.cost = sizeof *report + report->head.capacity, .destroy = destroy};
    sfs_cache_lend(attempts->runtime->memory, &report->charge);
    if (result == 0 && (result = check_memory(report, attempts->runtime, err)) < 0)
        sfs_shuffle_note_error(shuffle, sfs_topic(SFS_TOPIC_STATUS), err);
    if (result == 0)
        return report;
    sfs_report_free(report);
    return NULL;
}

void sfs_report_free(struct sfs_report *report)
{
    sfs_cache_release(&report->charge);
}

uint64_t sfs_report_length(const struct sfs_report *report)
{
    return sfs_status_text_length(&report->text);
}

int sfs_report_read(struct sfs_report *report, uint64_t offset, size_t length,
                    struct sfs_buffer *out, struct sfs_error *err)
{
    SFS_LOCKED(&report->lock);
    sfs_status_text_read(&report->text, offset, length, out);
    return sfs_buffer_check(out, err);
}

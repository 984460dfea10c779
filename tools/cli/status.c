#include "status.h"

#include "client.h"
#include "command.h"
#include "hot_keys.h"
#include "watch.h"

#include "base/io.h"

#include <stdio.h>

enum { MOST_BARS = 32, BAR_WIDTH = 40, MOST_NAMES = 20 };
#define LEAST_SKEW 1.25 /* that is worth a mention */

struct short_text {
    char text[96];
};

static struct short_text progress_text(const json_t *status)
{
    struct short_text progress;
    json_int_t expected = sfs_number_in(status, "maps_expected");
    int used = snprintf(
        progress.text, sizeof progress.text, expected ? "%s, %lld of %lld maps" : "%s, %lld maps",
        sfs_text_in(status, "state"), sfs_number_in(status, "maps_committed"), expected);
    if (!expected && used > 0 && strcmp(sfs_text_in(status, "state"), "open") == 0)
        (void)snprintf(progress.text + used, sizeof progress.text - (size_t)used, ", not sealed");
    return progress;
}

void sfs_explain_time_out(const char *job, struct sfs_error *err)
{
    struct sfs_error ignored;
    json_auto_t *status = sfs_read_json(job, "status", &ignored);
    const json_t *failure = json_array_get(json_object_get(status, "failed"), 0);
    const char *lost = json_string_value(json_array_get(json_object_get(status, "lost"), 0));
    if (failure)
        sfs_error_set(err, ETIMEDOUT, "timed out: %s; map '%s' failed: %s",
                      progress_text(status).text, sfs_text_in(failure, "map"),
                      sfs_text_in(failure, "reason"));
    else if (lost)
        sfs_error_set(err, ETIMEDOUT, "timed out: %s; map '%s' is lost", progress_text(status).text,
                      lost);
    else if (status)
        sfs_error_set(err, ETIMEDOUT, "timed out: %s", progress_text(status).text);
}

static void print_maps(const json_t *status, const json_t *watched, const char *list)
{
    const json_t *items = json_object_get(status, list), *item;
    size_t index;
    json_array_foreach (items, index, item) {
        if (index == MOST_NAMES) {
            sfs_print_line("%s: and %zu more; --json lists all", list,
                           json_array_size(items) - index);
            return;
        }
        const char *map = json_string_value(item) ?: sfs_text_in(item, "map");
        const char *reason = json_is_string(item) ? sfs_watched_reason(watched, list, map)
                                                  : sfs_text_in(item, "reason");
        sfs_print_line("%s: %s%s%s", list, map, reason[0] ? ": " : "", reason);
    }
}

static void print_warnings(const json_t *warnings)
{
    size_t count = json_array_size(warnings);
    for (size_t i = 0; i < MIN(count, (size_t)MOST_NAMES); i++)
        sfs_print_line("warning: %s: %s", sfs_text_in(json_array_get(warnings, i), "map"),
                       sfs_text_in(json_array_get(warnings, i), "message"));
    if (count > MOST_NAMES)
        sfs_print_line("warning: and %zu more; --json lists all", count - MOST_NAMES);
}

struct extent {
    json_int_t bytes, records, largest;
    size_t largest_at;
};

static struct extent measure(const json_t *partitions, size_t first, size_t end)
{
    struct extent extent = {.largest_at = first};
    for (size_t i = first; i < end; i++) {
        json_int_t bytes = sfs_number_in(json_array_get(partitions, i), "bytes");
        extent.bytes += bytes;
        extent.records += sfs_number_in(json_array_get(partitions, i), "records");
        if (bytes > extent.largest) {
            extent.largest = bytes;
            extent.largest_at = i;
        }
    }
    return extent;
}

/* A bar stands for the largest of its partitions, so that one hot key is not averaged away. */
static void print_partitions(const json_t *partitions)
{
    size_t count = json_array_size(partitions), step = (count + MOST_BARS - 1) / MOST_BARS;
    struct extent all = measure(partitions, 0, count);
    if (all.records > 0 || all.bytes == 0)
        sfs_print_line("%zu partitions, %s, %lld records", count,
                       sfs_size_text((uint64_t)all.bytes).text, all.records);
    else
        sfs_print_line("%zu partitions, %s", count, sfs_size_text((uint64_t)all.bytes).text);
    if (all.bytes == 0)
        return;
    double skew = (double)all.largest * (double)count / (double)all.bytes;
    if (skew >= LEAST_SKEW)
        sfs_print_line("skew: partition %zu is %.1f times the mean", all.largest_at, skew);
    if (step > 1)
        sfs_print_line("each bar is the largest of its range");
    for (size_t first = 0; first < count; first += step) {
        size_t last = MIN(first + step, count) - 1;
        json_int_t largest = measure(partitions, first, last + 1).largest;
        char label[48], bar[BAR_WIDTH + 1] = "";
        (void)snprintf(label, sizeof label, last > first ? "%zu-%zu" : "%zu", first, last);
        memset(bar, '#', (size_t)((largest * BAR_WIDTH + all.largest - 1) / all.largest));
        sfs_print_line("%15s %10s %s", label, sfs_size_text((uint64_t)largest).text, bar);
    }
}

static void print_peers(const json_t *node, const json_t *watched)
{
    const json_t *peer;
    size_t index;
    json_array_foreach (json_object_get(node, "peers"), index, peer) {
        sfs_print_line("peer %s: %s%s%s%s",
                       sfs_text_in(peer, "address")[0] ? sfs_text_in(peer, "address")
                                                       : sfs_text_in(peer, "id"),
                       sfs_text_in(peer, "state"), sfs_text_in(peer, "zone")[0] ? ", in zone " : "",
                       sfs_text_in(peer, "zone"),
                       json_is_true(json_object_get(peer, "tracker")) ? ", the tracker" : "");
        sfs_print_vitals(watched, sfs_text_in(peer, "id"));
    }
}

static int print_shuffle(struct sfs_client *client, const char *job, struct sfs_error *err)
{
    json_auto_t *status = sfs_read_json(job, "status", err);
    if (!status)
        return -1;
    sfs_print_line("%s: %s, generation %lld, %lld spills", job, progress_text(status).text,
                   sfs_number_in(status, "generation"), sfs_number_in(status, "spills"));
    json_auto_t *watched = sfs_watch(client, client->shuffle);
    sfs_print_holdups_and_tasks(watched);
    static const char *const lists[] = {"writing", "drafts", "failed", "lost", "under_replicated"};
    for (size_t i = 0; i < SFS_COUNT(lists); i++)
        print_maps(status, watched, lists[i]);
    print_warnings(json_object_get(status, "warnings"));
    if (sfs_text_in(status, "last_error")[0])
        sfs_print_line("last error: %s", sfs_text_in(status, "last_error"));
    json_auto_t *node = sfs_read_json(job, "../.node", err);
    print_peers(node, watched);
    print_partitions(json_object_get(status, "partitions"));
    return 0;
}

static int print_summary(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd;
    struct sfs_client *client = context;
    if (strcmp(name, ".node") == 0)
        return 0;
    char path[SFS_NAME_SIZE + sizeof "/status"];
    (void)snprintf(path, sizeof path, "%s/status", name);
    json_auto_t *status = sfs_read_json(client->mount_point, path, err);
    if (!status && err->code == EACCES)
        sfs_print_line("shuffle %s: private", name);
    if (!status)
        return err->code == EACCES || err->code == ENOENT ? 0
                                                          : -1; /* or removed since it was listed */
    const json_t *partitions = json_object_get(status, "partitions");
    json_auto_t *watched =
        json_is_false(json_object_get(status, "all_committed")) ? sfs_watch(client, name) : NULL;
    const json_t *shuffle = json_object_get(watched, "shuffle");
    struct short_text tasks = {""};
    if (sfs_number_in(shuffle, "running") > 0)
        (void)snprintf(tasks.text, sizeof tasks.text, ", %lld running%s",
                       sfs_number_in(shuffle, "running"),
                       json_is_true(json_object_get(shuffle, "stalled")) ? ", stalled" : "");
    sfs_print_line(
        "shuffle %s: %s, %s, %zu failed, %zu lost%s", name, progress_text(status).text,
        sfs_size_text((uint64_t)measure(partitions, 0, json_array_size(partitions)).bytes).text,
        json_array_size(json_object_get(status, "failed")),
        json_array_size(json_object_get(status, "lost")), tasks.text);
    return 0;
}

static int print_node(struct sfs_client *client, struct sfs_error *err)
{
    const char *mount_point = client->mount_point;
    json_auto_t *watched = NULL;
    json_auto_t *before = sfs_read_json(mount_point, ".node", err);
    if (json_is_true(json_object_get(before, "tracker_answers"))) {
        /* Listing asks the tracker, which brings the node's peers up to date. */
        SFS_AUTO_FD int listed = sfs_open(AT_FDCWD, mount_point, O_RDONLY | O_DIRECTORY, err);
        SFS_TRY(listed);
        watched = sfs_watch(client, "");
    }
    json_auto_t *node = sfs_read_json(mount_point, ".node", err);
    if (!node)
        return -1;
    const char *address = sfs_text_in(node, "address");
    sfs_print_line("node %s%s%s%s, pid %lld", sfs_text_in(node, "id"), address[0] ? " at " : "",
                   address, json_is_true(json_object_get(node, "tracker")) ? ", the tracker" : "",
                   sfs_number_in(node, "pid"));
    if (sfs_text_in(node, "zone")[0])
        sfs_print_line("zone: %s", sfs_text_in(node, "zone"));
    if (strcmp(sfs_text_in(node, "state"), "alive") != 0 && sfs_text_in(node, "state")[0])
        sfs_print_line("state: %s", sfs_text_in(node, "state"));
    sfs_print_line("store: %s", sfs_text_in(node, "store"));
    sfs_print_line("memory: %s of %s",
                   sfs_size_text((uint64_t)sfs_number_in(node, "memory_used")).text,
                   sfs_size_text((uint64_t)sfs_number_in(node, "memory_budget")).text);
    sfs_print_line("fetched: %s in %lld requests",
                   sfs_size_text((uint64_t)sfs_number_in(node, "fetched_bytes")).text,
                   sfs_number_in(node, "fetch_requests"));
    sfs_print_vitals(watched, sfs_text_in(node, "id"));
    print_peers(node, watched);
    sfs_print_verdict(watched);
    if (sfs_text_in(node, "etcd_error")[0])
        return SFS_FAIL(err, EIO, "%s", sfs_text_in(node, "etcd_error"));
    if (!json_is_true(json_object_get(node, "tracker_answers")))
        return SFS_FAIL(err, EIO, "the tracker does not answer");
    return sfs_list_directory(AT_FDCWD, mount_point, print_summary, client, err);
}

static int print_status(const char *path, bool as_json, bool hot_keys, struct sfs_error *err)
{
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    bool is_mount = sfs_client_open_mount(&client, path, err) == 0;
    if (!is_mount && (err->code != EINVAL || sfs_client_open(&client, path, err) < 0))
        return err->code == EINVAL
                   ? SFS_FAIL(err, EINVAL, "it is neither a shufflefs mount nor a shuffle")
                   : -1;
    if (hot_keys)
        return is_mount ? SFS_FAIL(err, EINVAL, "--hot-keys needs a shuffle, and this is a mount")
                        : sfs_print_hot_keys(path, as_json, err);
    if (!as_json)
        return is_mount ? print_node(&client, err) : print_shuffle(&client, path, err);
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_read_in(path, is_mount ? ".node" : "status", &text, err));
    return sfs_write_all(STDOUT_FILENO, sfs_buffer_slice(&text), "the output", err);
}

static int run_status(const struct sfs_arguments *arguments)
{
    struct sfs_error err;
    const char *path = arguments->operands[0];
    return print_status(path, sfs_flag_value(arguments, "json"),
                        sfs_flag_value(arguments, "hot-keys"), &err) < 0
               ? sfs_complain(path, &err)
               : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_status_command = {
    .name = "status",
    .operands = "JOB|DIR [--json] [--hot-keys]",
    .summary = "Show a shuffle's tasks, failures and skew, or a cluster's nodes and health.",
    .least_operands = 1,
    .most_operands = 1,
    .flags =
        (const struct sfs_option_help[]){
            {"json", NULL, "print JOB/status or DIR/.node as it is"},
            {"hot-keys", NULL, "name the keys that make the largest partitions large"},
            {0}},
    .run = run_status};

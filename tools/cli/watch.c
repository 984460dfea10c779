#include "watch.h"

#include "command.h"

#include <stdio.h>

enum { MOST_TASKS = 20 };

json_t *sfs_watch(struct sfs_client *client, const char *shuffle)
{
    struct sfs_error cannot_tell;
    json_error_t problem;
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    if (shuffle != client->shuffle)
        sfs_name_copy(client->shuffle, shuffle);
    if (sfs_client_ask(client, (struct sfs_control_request){SFS_CONTROL_WATCH}, &cannot_tell) < 0 ||
        sfs_client_read_document(client, &text, &cannot_tell) < 0)
        return NULL;
    return json_loadb(text.bytes, text.length, 0, &problem);
}

static struct sfs_size_text size_in(const json_t *object, const char *name)
{
    return sfs_size_text((uint64_t)sfs_number_in(object, name));
}

static struct sfs_size_text duration_in(const json_t *object, const char *name)
{
    struct sfs_size_text duration;
    json_int_t seconds = sfs_number_in(object, name) / 1000;
    if (seconds < 120)
        (void)snprintf(duration.text, sizeof duration.text, "%lld s", seconds);
    else
        (void)snprintf(duration.text, sizeof duration.text, "%lld min", seconds / 60);
    return duration;
}

static void print_sentences(const char *heading, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        sfs_print_line("%s: %s", heading, json_string_value(json_array_get(sentences, i)) ?: "");
}

void sfs_print_verdict(const json_t *watched)
{
    if (json_is_true(json_object_get(watched, "well")))
        sfs_print_line("cluster: well");
    print_sentences("cluster", json_object_get(watched, "problems"));
}

/* The first of the list that has this text as that member, or NULL. */
static const json_t *find(const json_t *list, const char *member, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(sfs_text_in(json_array_get(list, i), member), text) == 0)
            return json_array_get(list, i);
    return NULL;
}

void sfs_print_vitals(const json_t *watched, const char *node)
{
    const json_t *found = find(json_object_get(watched, "nodes"), "id", node), *disk;
    const json_t *vitals = json_object_get(found, "vitals"),
                 *disks = json_object_get(vitals, "disks");
    if (!json_is_object(vitals))
        return;
    sfs_print_line(
        "  %lld running, %s of %s memory, %s stored; writes %s/s, fetches %s/s, serves %s/s",
        sfs_number_in(found, "running"), size_in(vitals, "memory_used").text,
        size_in(vitals, "memory_budget").text, size_in(vitals, "stored_bytes").text,
        size_in(vitals, "written_rate").text, size_in(vitals, "fetched_rate").text,
        size_in(vitals, "served_rate").text);
    size_t index;
    json_array_foreach (disks, index, disk) {
        if (sfs_text_in(disk, "error")[0])
            sfs_print_line("  disk %zu: %s: %s", index, sfs_text_in(disk, "state"),
                           sfs_text_in(disk, "error"));
        else
            sfs_print_line("  disk %zu: %s, %s of %s free", index, sfs_text_in(disk, "state"),
                           size_in(disk, "free").text, size_in(disk, "size").text);
    }
}

static void print_task(const json_t *task)
{
    const char *name = sfs_text_in(task, "name"),
               *node = sfs_text_in(task, sfs_text_in(task, "address")[0] ? "address" : "node");
    if (json_is_null(json_object_get(task, "age_ms")))
        sfs_print_line("running: %s on %s", name, node);
    else if (json_is_true(json_object_get(task, "stalled")))
        sfs_print_line("running: %s on %s for %s, %s, no input for %s", name, node,
                       duration_in(task, "age_ms").text, size_in(task, "bytes").text,
                       duration_in(task, "idle_ms").text);
    else
        sfs_print_line("running: %s on %s for %s, %s, at %s/s", name, node,
                       duration_in(task, "age_ms").text, size_in(task, "bytes").text,
                       size_in(task, "rate").text);
}

void sfs_print_holdups_and_tasks(const json_t *watched)
{
    const json_t *shuffle = json_object_get(watched, "shuffle"),
                 *tasks = json_object_get(shuffle, "tasks");
    print_sentences("not finished", json_object_get(shuffle, "holdups"));
    size_t shown = MIN(json_array_size(tasks), (size_t)MOST_TASKS);
    for (size_t i = 0; i < shown; i++)
        print_task(json_array_get(tasks, i));
    if (shown > 0 && sfs_number_in(shuffle, "running") > (json_int_t)shown)
        sfs_print_line("running: and %lld more",
                       sfs_number_in(shuffle, "running") - (json_int_t)shown);
}

const char *sfs_watched_reason(const json_t *watched, const char *list, const char *map)
{
    char member[32];
    (void)snprintf(member, sizeof member, "%s_maps", list);
    return sfs_text_in(
        find(json_object_get(json_object_get(watched, "shuffle"), member), "map", map), "message");
}

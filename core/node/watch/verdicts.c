#include "node/watch/verdicts.h"

#include <inttypes.h>

const char *sfs_node_ailment(const struct sfs_node_status *status)
{
    const struct sfs_disks *disks = &status->store->disks;
    bool has_sound_disk = false;
    for (size_t i = 0; i < disks->count; i++)
        has_sound_disk |= disks->each[i]->state == SFS_DISK_SOUND;
    if (!has_sound_disk)
        return "no disk can be written to";
    /* With an object store, a write makes room by moving maps there. */
    if (!status->bucket && sfs_disks_space(disks).room < SFS_LEAST_ROOM)
        return "the disks are full";
    if (status->duty != SFS__DUTY__SERVING)
        return "the node is being drained";
    return status->tracker_answers ? NULL : "the tracker does not answer";
}

static void say(json_t **list, json_t *sentence)
{
    if (json_array_append_new(*list, sentence) < 0)
        json_decref(SFS_TAKE(*list));
}

static void say_count(json_t **list, uint64_t count, const char *one, const char *several,
                      const char *rest)
{
    if (count > 0)
        say(list, json_sprintf("%" PRIu64 " %s %s", count, count == 1 ? one : several, rest));
}

json_t *sfs_cluster_problems(const struct sfs_node_status *status, const Sfs__Sight__Census *census)
{
    json_t *list = json_array();
    if (!census)
        say(&list, json_string("the tracker does not answer"));
    if (status->tracker.trouble.code)
        say(&list, json_string("this node has trouble with etcd"));
    if (status->bucket && sfs_s3_trouble(status->bucket->s3).code)
        say(&list, json_string("this node's last request to the object store failed"));
    if (!census)
        return list;
    say_count(&list, census->lost, "map is", "maps are", "lost");
    say_count(&list, census->silent_nodes, "node is", "nodes are", "silent");
    say_count(&list, census->stopped_nodes, "node was", "nodes were",
              "unmounted while holding maps");
    say_count(&list, census->broken_disks, "disk has", "disks have", "failed or become read-only");
    say_count(&list, census->full_disks, "disk is", "disks are", "full");
    say_count(&list, census->under_replicated, "map has", "maps have", "too few copies");
    return list;
}

json_t *sfs_shuffle_holdups(const Sfs__Sight__Row *row)
{
    const Sfs__Sight__Counts *counts = row->counts;
    json_t *list = json_array();
    say_count(&list, counts->lost, "map is", "maps are",
              "lost, until a copy is back or the task is run again");
    if (row->is_complete)
        return list;
    say_count(&list, counts->failed, "map has", "maps have", "failed, and must be written again");
    say_count(&list, counts->running, "task is", "tasks are", "running");
    if (counts->longest_idle_ms >= SFS_STALLED_MS)
        say(&list, json_string("a task has stalled: it takes no input, and has not committed"));
    uint64_t begun = counts->committed + counts->running + counts->failed;
    say_count(&list, row->maps_expected - MIN(row->maps_expected, begun), "map has", "maps have",
              "not been begun");
    if (!row->maps_expected)
        say(&list, json_string("it expects no number of maps, and has not been sealed"));
    return list;
}

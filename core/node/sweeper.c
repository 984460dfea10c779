#include "node/sweeper.h"

#include "base/log.h"
#include "model/object_id.h"
#include "node/reconciler.h"
#include "store/files.h"
#include "store/verify.h"

#include <stdio.h>

struct unfinished {
    uint64_t object;
    const char *name, *upload;
};

struct sweep {
    struct sfs_runtime *runtime;
    struct sfs_copy_report report;
    const struct sfs_wait *wait;
    struct sfs_holding *objects;
    size_t object_count, object_capacity;
    struct unfinished *unfinished; /* in the region */
    size_t unfinished_count;
    struct sfs_region region;
    struct sfs_buffer doomed; /* names */
    size_t doomed_count;
    const Sfs__Assignment *assignment;
    size_t forgotten_count;
};

static void free_sweep(struct sweep *sweep)
{
    sfs_copy_report_free(&sweep->report);
    free(sweep->objects);
    sfs_region_free(&sweep->region);
    sfs_buffer_free(&sweep->doomed);
}

static struct sfs_table_id id_of(const struct sweep *sweep, uint64_t shuffle, uint64_t object)
{
    return sfs_object_id(&sweep->runtime->bucket->volume, shuffle, object);
}

/* `path` is below shuffles/. Whatever this node would not have named so is left alone. */
static bool parse_object(const struct sweep *sweep, const char *path, struct sfs_holding *object)
{
    char *name;
    uint64_t shuffle = strtoull(path, &name, 16);
    struct sfs_stored_file file;
    if (*name != '/' || !sfs_path_parse_file(NULL, shuffle, name + 1, &file))
        return false;
    *object = (struct sfs_holding){shuffle, file.owner};
    struct sfs_path own = sfs_path_of(sfs_file_of_table(id_of(sweep, shuffle, file.owner)));
    return strcmp(own.text + sizeof SFS_SHUFFLES_DIRECTORY, path) == 0;
}

static int note_object(void *context, const char *path, struct sfs_error *err)
{
    struct sweep *sweep = context;
    SFS_TRY(SFS_GROW(sweep->objects, sweep->object_capacity, sweep->object_count, err));
    sweep->object_count += parse_object(sweep, path, &sweep->objects[sweep->object_count]);
    return 0;
}

static int note_unfinished(void *context, const char *name, const char *upload,
                           struct sfs_error *err)
{
    struct sweep *sweep = context;
    struct sfs_holding object;
    if (strncmp(name, SFS_SHUFFLES_DIRECTORY "/", sizeof SFS_SHUFFLES_DIRECTORY) != 0 ||
        !parse_object(sweep, name + sizeof SFS_SHUFFLES_DIRECTORY, &object))
        return 0;
    struct unfinished found = {object.attempt, sfs_region_text(&sweep->region, name),
                               sfs_region_text(&sweep->region, upload)};
    SFS_PUSH(&sweep->region, sweep->unfinished, sweep->unfinished_count, found);
    return sfs_region_check(&sweep->region, err);
}

static int delete_doomed(struct sweep *sweep, struct sfs_error *err)
{
    SFS_TRY(sfs_buffer_check(&sweep->doomed, err));
    SFS_TRY(sfs_bucket_remove_all(sweep->runtime->bucket, sfs_buffer_slice(&sweep->doomed),
                                  sweep->wait, err));
    sweep->doomed.length = sweep->doomed_count = 0;
    return 0;
}

static int report_if_sound(struct sweep *sweep, struct sfs_table_id id, struct sfs_error *err)
{
    struct sfs_wait wait =
        sfs_wait_renewed(sweep->wait, sfs_runtime_longest_wait_ms(sweep->runtime));
    if (sfs_store_verify_object(sweep->runtime->store, id, &wait, err) == 0)
        return sfs_copy_report_add(&sweep->report, id.shuffle, id.attempt, SFS_SOUND, err);
    return sfs_is_damage(err) ? 0 : -1;
}

static int act(void *context, enum sfs_action action, uint64_t shuffle, uint64_t object,
               struct sfs_error *err)
{
    struct sweep *sweep = context;
    struct sfs_table_id id = id_of(sweep, shuffle, object);
    switch (action) {
    case SFS_DELETE:
        /* Should the tracker's newer state turn up, it may be all that is left of a map. */
        if (!sfs_object_is_within(sweep->assignment->horizons, sweep->assignment->n_horizons,
                                  object)) {
            sweep->forgotten_count++;
            return 0;
        }
        sfs_buffer_printf(&sweep->doomed, "%s%c", sfs_path_of(sfs_file_of_table(id)).text, '\0');
        return ++sweep->doomed_count == SFS_MOST_REMOVED_AT_ONCE ? delete_doomed(sweep, err) : 0;
    case SFS_REPORT_DAMAGED:
        /* It may have been written since the objects were listed. */
        return sfs_copy_report_check_object(&sweep->report, shuffle, object, err) < 0 ? -1 : 0;
    case SFS_VERIFY:
        return report_if_sound(sweep, id, err);
    default:
        return 0; /* if its upload comes to nothing, the tracker calls for another sweep */
    }
}

int sfs_sweep(struct sfs_runtime *runtime, struct sfs_link *link, const struct sfs_wait *wait,
              struct sfs_error *err)
{
    struct sfs_bucket *bucket = runtime->bucket;
    SFS_AUTO(free_sweep) struct sweep sweep = {runtime, {runtime, link, wait, true}, wait};
    /* In this order: all that is listed was begun before the tracker answers. */
    SFS_TRY(sfs_bucket_list_unfinished(bucket, note_unfinished, &sweep, wait, err));
    SFS_TRY(bucket->volume.kind->list(&bucket->volume, SFS_SHUFFLES_DIRECTORY, note_object, &sweep,
                                      wait, err));
    SFS_ASKING(exchange, LIST_OBJECTS, list_objects, SFS_NOTHING);
    struct sfs_wait for_tracker = sfs_runtime_wait(runtime, wait);
    SFS_TRY(sfs_link_ask(link, &exchange, &for_tracker, err));
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_ASSIGNMENT, err));
    const Sfs__Assignment *assignment = sweep.assignment = exchange.reply->assignment;
    for (size_t i = 0; i < sweep.unfinished_count; i++) {
        const struct unfinished *each = &sweep.unfinished[i];
        if (!sfs_is_among(assignment->open_attempts, assignment->n_open_attempts, each->object))
            SFS_TRY(sfs_bucket_abort(bucket, each->name, each->upload, wait, err));
    }
    if (sweep.object_count > 0)
        qsort(sweep.objects, sweep.object_count, sizeof *sweep.objects, sfs_holding_compare);
    SFS_TRY(sfs_plan_reconciling(assignment, sweep.objects ?: &(struct sfs_holding){0},
                                 sweep.object_count, act, &sweep, err));
    if (sweep.forgotten_count > 0)
        sfs_log("the tracker has gone back in time: %zu objects in %s are newer than its log, and "
                "are kept; restore its newer state, or delete them yourself",
                sweep.forgotten_count, bucket->location.text);
    return delete_doomed(&sweep, err) ?: sfs_copy_report_send(&sweep.report, err);
}

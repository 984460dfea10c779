/* It may be killed between any two steps, so their order keeps this true: the parts in the folder
 * come from the shuffle that the plan names, and that shuffle's maps from the inputs as the plan
 * has them. What no longer holds is removed before the plan changes, and _SUCCESS is made before
 * the shuffle goes. */
#include "driver.h"

#include "bounds.h"
#include "command.h"
#include "destination.h"
#include "plan.h"
#include "via.h"

#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>

struct drive {
    struct sfs_driver *driver;
    struct sfs_job *job;
    struct sfs_destination output;
    struct sfs_buffer plan;
    struct sfs_job_plan_comparison earlier;
    bool has_earlier, is_resumed, has_own_store;
};

static void free_drive(struct drive *drive)
{
    sfs_site_close(SFS_TAKE(drive->job->site));
    sfs_destination_close(&drive->output);
    sfs_buffer_free(&drive->plan);
    free(drive->earlier.is_stale);
}

static int compare_plans(struct drive *drive, struct sfs_error *err)
{
    const struct sfs_driver *driver = drive->driver;
    if (!(drive->earlier.is_stale = sfs_calloc(driver->sources->count, sizeof(bool), err)))
        return -1;
    sfs_job_plan_print(drive->job, driver->sources, driver->mount_point ?: driver->node->store,
                       driver->node, &drive->plan);
    SFS_TRY(sfs_buffer_check(&drive->plan, err));
    drive->has_earlier = sfs_job_plan_compare(drive->output.work_fd, sfs_buffer_slice(&drive->plan),
                                              &drive->earlier, err) == 0;
    return drive->has_earlier || err->code == ENOENT ? 0 : -1;
}

static int open_site(struct drive *drive, struct sfs_error *err)
{
    const struct sfs_driver *driver = drive->driver;
    drive->has_own_store = !driver->mount_point && !driver->node->store;
    if (drive->has_own_store) {
        SFS_AUTO_BUFFER struct sfs_buffer store = {0};
        sfs_buffer_printf(&store, "%s/" SFS_WORK_FOLDER "/store%c", drive->output.path, '\0');
        SFS_TRY(sfs_buffer_check(&store, err));
        SFS_TRY(sfs_node_options_set(driver->node, "store", store.bytes, err));
    }
    drive->job->site = driver->mount_point ? sfs_site_of_mount(driver->mount_point, err)
                                           : sfs_site_of_own_node(driver->node, err);
    if (!drive->job->site)
        return -1;
    sfs_name_copy(drive->job->site->shuffle, drive->earlier.shuffle);
    return 0;
}

static int remove_shuffle(struct sfs_site *site, struct sfs_error *err)
{
    return site->kind->remove(site, err) < 0 && err->code != ENOENT ? -1 : 0;
}

static int save_plan(struct drive *drive, struct sfs_error *err)
{
    return sfs_job_plan_save(drive->output.work_fd, drive->job->site->shuffle,
                             sfs_buffer_slice(&drive->plan), err);
}

/* Only the node can judge all settings, so it is asked before any work is given up for them. */
static int give_up_earlier(struct drive *drive, struct sfs_slice settings, struct sfs_error *err)
{
    struct sfs_site *site = drive->job->site;
    char fresh[SFS_NAME_SIZE];
    sfs_name_copy(fresh, site->shuffle);
    if (site->kind->create(site, settings, err) < 0 && err->code == EINVAL)
        return -1;
    if (sfs_destination_clear(&drive->output, drive->earlier.extension, err) < 0) {
        struct sfs_error ignored;
        (void)remove_shuffle(site, &ignored);
        return -1;
    }
    sfs_name_copy(site->shuffle, drive->earlier.shuffle);
    SFS_TRY(remove_shuffle(site, err));
    sfs_name_copy(site->shuffle, fresh);
    return 0;
}

/* The shuffle has a new name, so that no task of an earlier start can write to it. */
static int begin_afresh(struct drive *drive, struct sfs_error *err)
{
    const struct sfs_driver *driver = drive->driver;
    struct sfs_site *site = drive->job->site;
    uint64_t id;
    SFS_TRY(sfs_random_id(&id, err));
    (void)snprintf(site->shuffle, sizeof site->shuffle, "run-%016" PRIx64, id);
    if (sfs_lacks_bounds(driver->settings))
        SFS_TRY(sfs_job_choose_bounds(drive->job, driver->sources, driver->settings, err));
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    sfs_settings_print(driver->settings, true, &text);
    SFS_TRY(sfs_buffer_check(&text, err));
    if (drive->has_earlier)
        SFS_TRY(give_up_earlier(drive, sfs_buffer_slice(&text), err));
    SFS_TRY(save_plan(drive, err));
    return site->kind->create(site, sfs_buffer_slice(&text), err);
}

static int drop_stale_work(struct drive *drive, struct sfs_error *err)
{
    const struct sfs_sources *sources = drive->driver->sources;
    struct sfs_site *site = drive->job->site;
    SFS_TRY(sfs_destination_clear(&drive->output, drive->earlier.extension, err));
    for (size_t i = 0; i < sources->count; i++)
        if (drive->earlier.is_stale[i] &&
            site->kind->remove_map(site, sources->files[i].map, err) < 0 && err->code != ENOENT)
            return -1;
    return save_plan(drive, err);
}

static int begin_or_resume(struct drive *drive, struct sfs_error *err)
{
    const struct sfs_job_plan_comparison *earlier = &drive->earlier;
    struct sfs_site *site = drive->job->site;
    const char *output = drive->output.path;
    if (!drive->has_earlier)
        return begin_afresh(drive, err);
    const char *reason = earlier->change == SFS_JOB_OTHER ? earlier->difference.message
                         : earlier->has_moved             ? "--mount or --store has changed"
                         : sfs_destination_has_succeeded(&drive->output)
                             ? "some of its parts are gone"
                             : NULL;
    SFS_AUTO_BUFFER struct sfs_buffer settings = {0};
    if (!reason && site->kind->print_settings(site, &settings, err) < 0) {
        if (err->code != ENOENT)
            return -1;
        reason = "its shuffle is gone";
    }
    if (reason) {
        sfs_tell("%s: starting over: %s", output, reason);
        return begin_afresh(drive, err);
    }
    drive->is_resumed = true;
    if (earlier->change == SFS_JOB_SAME)
        return 0;
    sfs_tell("%s: %s", output, earlier->difference.message);
    return drop_stale_work(drive, err);
}

static int perform_missing(struct drive *drive, struct sfs_job_tasks *list, bool may_be_done,
                           struct sfs_error *err)
{
    const struct sfs_driver *driver = drive->driver;
    ssize_t missing =
        may_be_done ? sfs_job_examine_all(drive->job, list, err) : (ssize_t)list->count;
    if (missing <= 0)
        return (int)missing;
    if ((size_t)missing < list->count)
        sfs_tell("%s: resuming with %zd of %zu %s tasks to do", drive->output.path, missing,
                 list->count, list->tasks[0].source ? "map" : "reduce");
    return driver->launcher
               ? sfs_via_perform_all(drive->job, list, driver->launcher, driver->mount_point,
                                     driver->retries, err)
               : sfs_job_perform_all(drive->job, list, driver->threads, driver->retries, err);
}

static int perform_parts(struct drive *drive, struct sfs_error *err)
{
    SFS_AUTO(sfs_job_tasks_free) struct sfs_job_tasks parts = {0};
    SFS_TRY(sfs_job_list_parts(drive->job, &parts, err));
    return perform_missing(drive, &parts, true, err);
}

static int perform_tasks(struct drive *drive, struct sfs_error *err)
{
    SFS_AUTO(sfs_job_tasks_free) struct sfs_job_tasks maps = {0};
    SFS_TRY(sfs_job_list_maps(drive->driver->sources, &maps, err));
    for (uint64_t losses = 0;; losses++) {
        SFS_TRY(perform_missing(drive, &maps, drive->is_resumed || losses > 0, err));
        SFS_TRY(sfs_sources_check_unchanged(drive->driver->sources, err));
        if (perform_parts(drive, err) == 0)
            return 0;
        if (losses == drive->driver->retries || !sfs_job_lacks_maps(drive->job))
            return -1;
        sfs_tell("%s: maps have been lost; writing them again", drive->output.path);
    }
}

static int clean_up(struct drive *drive, struct sfs_error *err)
{
    if (!drive->has_own_store)
        SFS_TRY(remove_shuffle(drive->job->site, err));
    sfs_site_close(SFS_TAKE(drive->job->site));
    return sfs_destination_clean(&drive->output, err);
}

/* The result is whole by now, so a failure here is not the job's. */
static void clean_up_or_warn(struct drive *drive)
{
    struct sfs_error err;
    if ((!drive->job->site && open_site(drive, &err) < 0) || clean_up(drive, &err) < 0)
        (void)sfs_complain("warning: cannot clean up", &err);
}

static int advise_resuming(struct sfs_error *err)
{
    struct sfs_error plain = *err;
    return SFS_FAIL(err, EIO, "%s; the same command goes on from here", plain.message);
}

int sfs_drive(struct sfs_driver *driver, struct sfs_error *err)
{
    SFS_AUTO(free_drive) struct drive drive = {driver, &driver->job, SFS_NO_DESTINATION};
    struct sfs_destination *output = &drive.output;
    SFS_TRY(sfs_destination_open(output, driver->job.output, driver->settings, true, err));
    SFS_TRY(compare_plans(&drive, err));
    if (drive.earlier.change != SFS_JOB_SAME && sfs_destination_has_succeeded(output))
        return SFS_FAIL(
            err, EEXIST,
            "%s holds the finished result of another job: %s; remove it, or give another folder",
            output->path, drive.earlier.difference.message);
    int is_whole = sfs_destination_is_whole(output, err);
    SFS_TRY(is_whole);
    if (is_whole) {
        sfs_tell("%s is complete already", output->path);
        if (output->has_leftovers)
            clean_up_or_warn(&drive);
        return 0;
    }
    SFS_TRY(sfs_destination_check_none_is_packed(output, err));
    SFS_TRY(sfs_destination_make_drafts(output, err));
    driver->job.drafts = output->drafts;
    SFS_TRY(open_site(&drive, err));
    SFS_TRY(begin_or_resume(&drive, err));
    if (perform_tasks(&drive, err) < 0 || sfs_destination_succeed(output, err) < 0)
        return advise_resuming(err);
    clean_up_or_warn(&drive);
    return 0;
}

#include "via.h"

#include "command.h"
#include "shell.h"
#include "task.h"

#include <stdio.h>

enum { MOST_MISSES = 64, MOST_NAMED = 5 };

struct round {
    const struct sfs_job *job;
    const struct sfs_job_tasks *list;
    struct sfs_slice line_start;
    struct sfs_progress progress;
    bool *is_counted; /* for each task: whether the progress has it */
};

static int pour_lines(void *context, struct sfs_sink sink, struct sfs_error *err)
{
    const struct round *round = context;
    SFS_AUTO_BUFFER struct sfs_buffer line = {0};
    for (size_t i = 0; i < round->list->count; i++) {
        if (round->list->tasks[i].is_done)
            continue;
        line.length = 0;
        sfs_buffer_add(&line, round->line_start);
        sfs_task_line_end(round->job, &round->list->tasks[i], &line);
        SFS_TRY(sfs_buffer_check(&line, err));
        SFS_TRY(sfs_sink_write(sink, sfs_buffer_slice(&line), err));
    }
    return 0;
}

/* The context is a stream. */
static int pass_on(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    (void)err;
    flockfile(stderr);
    (void)fputs(sfs_progress_eraser(), stderr);
    (void)fwrite(bytes.bytes, 1, bytes.length, context);
    (void)fflush(context);
    funlockfile(stderr);
    return 0;
}

/* Launchers take tasks in order, so few are done beyond the first that are not. */
static void count_finished(void *context)
{
    struct round *round = context;
    for (size_t index = 0, misses = 0; index < round->list->count && misses < MOST_MISSES;
         index++) {
        struct sfs_job_task task = round->list->tasks[index];
        struct sfs_error ignored; /* it is met again when the round is over */
        if (task.is_done || round->is_counted[index])
            continue;
        if (sfs_job_examine(round->job, &task, &ignored) < 0)
            return;
        misses += !task.is_done;
        round->is_counted[index] = task.is_done;
        round->progress.done += task.is_done;
        round->progress.bytes += task.is_done ? sfs_job_task_size(round->job, &task) : 0;
    }
}

static int launch(const struct sfs_job *job, const struct sfs_job_tasks *list, const char *launcher,
                  struct sfs_slice line_start, struct sfs_error *err)
{
    SFS_AUTO_FREE bool *is_counted = sfs_calloc(list->count, sizeof *is_counted, err);
    if (!is_counted)
        return -1;
    struct round round = {
        job, list, line_start, {.refresh = count_finished, .context = &round}, is_counted};
    struct sfs_shell_command command = {
        .script = launcher, .input = {pour_lines, &round}, .errors = {pass_on, stderr}};
    sfs_job_size_up(list, &round.progress);
    sfs_progress_start(&round.progress);
    int result = sfs_shell_run(&command, (struct sfs_sink){pass_on, stdout}, err);
    sfs_progress_end(&round.progress);
    return result;
}

static int fail_missing(const struct sfs_job *job, const struct sfs_job_tasks *list, size_t missing,
                        struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer names = {0};
    char room[SFS_NAME_SIZE];
    for (size_t i = 0, named = 0; i < list->count && named < MOST_NAMED; i++)
        if (!list->tasks[i].is_done)
            sfs_buffer_printf(&names, "%s%s", named++ ? ", " : "",
                              sfs_job_task_name(job, &list->tasks[i], room));
    return SFS_FAIL(err, EIO, "%zu of %zu %s tasks are not done (%.*s%s)", missing, list->count,
                    list->tasks[0].source ? "map" : "reduce", (int)MIN(names.length, 500),
                    sfs_buffer_slice(&names).bytes, missing > MOST_NAMED ? ", ..." : "");
}

int sfs_via_perform_all(const struct sfs_job *job, struct sfs_job_tasks *list, const char *launcher,
                        const char *mount_point, uint64_t retries, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer line_start = {0};
    SFS_TRY(sfs_task_line_start(job, mount_point, &line_start, err));
    for (ssize_t fewest = SSIZE_MAX;;) {
        struct sfs_error outcome;
        int launched = launch(job, list, launcher, sfs_buffer_slice(&line_start), &outcome);
        ssize_t missing = sfs_job_examine_all(job, list, err);
        if (missing <= 0)
            return (int)missing;
        if (launched < 0)
            (void)sfs_complain("--via", &outcome);
        (void)fail_missing(job, list, (size_t)missing, err);
        retries -= retries > 0 && missing >= fewest;
        fewest = MIN(fewest, missing);
        if (retries == 0 || (!list->tasks[0].source && sfs_job_lacks_maps(job)))
            return -1;
        sfs_tell("%s; trying again", err->message);
    }
}

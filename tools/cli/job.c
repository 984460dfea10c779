#include "job.h"

#include "command.h"
#include "destination.h"
#include "input.h"
#include "shell.h"
#include "workers.h"

#include "base/hash.h"
#include "record/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define INPUT_VARIABLE "SHUFFLEFS_INPUT"
#define PARTITION_VARIABLE "SHUFFLEFS_PARTITION"

enum { TAIL_BYTES = 1800, TAIL_LINES = 10 };

/* One try at a task. */
struct trial {
    const struct sfs_job *job;
    const struct sfs_job_task *task;
    struct sfs_progress *progress;
    struct sfs_sink reader; /* of a partition */
    char tail[TAIL_BYTES];  /* of the command's standard error */
    size_t tail_length;
};

int sfs_job_list_maps(const struct sfs_sources *sources, struct sfs_job_tasks *list,
                      struct sfs_error *err)
{
    if (!(list->tasks = sfs_calloc(sources->count, sizeof *list->tasks, err)))
        return -1;
    for (list->count = 0; list->count < sources->count; list->count++)
        list->tasks[list->count].source = &sources->files[list->count];
    return 0;
}

int sfs_job_list_parts(const struct sfs_job *job, struct sfs_job_tasks *list, struct sfs_error *err)
{
    struct sfs_site *site = job->site;
    if (site->kind->check_ready(site, err) < 0)
        return err->code == ETIMEDOUT
                   ? SFS_FAIL(err, ENODATA, "the shuffle is not complete, or has lost a map")
                   : -1;
    size_t partitions = job->settings->partitions;
    SFS_AUTO_FREE bool *listed = sfs_calloc(partitions, sizeof *listed, err);
    if (!listed || site->kind->list_partitions(site, listed, partitions, err) < 0 ||
        !(list->tasks = sfs_calloc(partitions, sizeof *list->tasks, err)))
        return -1;
    for (uint32_t i = 0; i < partitions; i++)
        if (listed[i])
            list->tasks[list->count++].partition = i;
    return 0;
}

const char *sfs_job_task_name(const struct sfs_job *job, const struct sfs_job_task *task,
                              char room[SFS_NAME_SIZE])
{
    if (task->source)
        return task->source->path;
    sfs_part_name(job->settings, task->partition, room);
    return room;
}

static int locate_part(const struct sfs_job *job, const struct sfs_job_task *task,
                       struct sfs_buffer *path, struct sfs_error *err)
{
    char name[SFS_NAME_SIZE];
    sfs_buffer_printf(path, "%s/%s%c", job->output, sfs_job_task_name(job, task, name), '\0');
    return sfs_buffer_check(path, err);
}

uint64_t sfs_job_task_size(const struct sfs_job *job, const struct sfs_job_task *task)
{
    if (task->source)
        return task->source->size;
    SFS_AUTO_BUFFER struct sfs_buffer path = {0};
    struct sfs_error ignored;
    struct stat status;
    return locate_part(job, task, &path, &ignored) == 0 && stat(path.bytes, &status) == 0
               ? (uint64_t)status.st_size
               : 0;
}

int sfs_job_examine(const struct sfs_job *job, struct sfs_job_task *task, struct sfs_error *err)
{
    if (task->source) {
        int has_map = job->site->kind->has_map(job->site, task->source->map, err);
        task->is_done = has_map > 0;
        return MIN(has_map, 0);
    }
    SFS_AUTO_BUFFER struct sfs_buffer path = {0};
    SFS_TRY(locate_part(job, task, &path, err));
    task->is_done = access(path.bytes, F_OK) == 0;
    return task->is_done || errno == ENOENT ? 0
                                            : SFS_FAIL_ERRNO(err, "cannot examine %s", path.bytes);
}

ssize_t sfs_job_examine_all(const struct sfs_job *job, struct sfs_job_tasks *list,
                            struct sfs_error *err)
{
    ssize_t missing = 0;
    for (size_t i = 0; i < list->count; i++) {
        SFS_TRY(sfs_job_examine(job, &list->tasks[i], err));
        missing += !list->tasks[i].is_done;
    }
    return missing;
}

bool sfs_job_lacks_maps(const struct sfs_job *job)
{
    struct sfs_error err;
    return job->site->kind->check_ready(job->site, &err) < 0 && err.code == ETIMEDOUT;
}

static int keep_tail(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    (void)err;
    struct trial *trial = context;
    size_t added = MIN(bytes.length, sizeof trial->tail);
    size_t kept = MIN(trial->tail_length, sizeof trial->tail - added);
    memmove(trial->tail, trial->tail + trial->tail_length - kept, kept);
    memcpy(trial->tail + kept, bytes.bytes + bytes.length - added, added);
    trial->tail_length = kept + added;
    return 0;
}

static void print_tail(const struct trial *trial, const char *name)
{
    struct sfs_slice rest = {trial->tail, trial->tail_length}, line;
    size_t lines = 0;
    while (rest.length > 0 && rest.bytes[rest.length - 1] == '\n')
        rest.length--;
    for (struct sfs_slice counted = rest; sfs_split(&counted, '\n', &line);)
        lines++;
    for (; sfs_split(&rest, '\n', &line); lines--)
        if (lines <= TAIL_LINES && line.length > 0)
            sfs_tell("%s: | %.*s", name, (int)line.length, line.bytes);
}

static int count_and_pass(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    const struct trial *trial = context;
    trial->progress->bytes += bytes.length;
    return sfs_sink_write(trial->reader, bytes, err);
}

static int pour_input(void *context, struct sfs_sink sink, struct sfs_error *err)
{
    struct trial *trial = context;
    const struct sfs_job *job = trial->job;
    if (trial->task->source) {
        struct sfs_input_options options = {sfs_format_of(job->settings->format)->text,
                                            job->encoding};
        return sfs_input_pour(trial->task->source->path, options, sink, &trial->progress->bytes,
                              err);
    }
    trial->reader = sink;
    return job->site->kind->read_partition(job->site, trial->task->partition,
                                           (struct sfs_sink){count_and_pass, trial, sink.is_prompt},
                                           err);
}

/* The input, through the task's command if it has one. */
static int pour_output(void *context, struct sfs_sink sink, struct sfs_error *err)
{
    struct trial *trial = context;
    const struct sfs_source *source = trial->task->source;
    const char *script = source ? trial->job->map_command : trial->job->reduce_command;
    if (!script)
        return pour_input(trial, sink, err);
    char number[16];
    (void)snprintf(number, sizeof number, "%" PRIu32, trial->task->partition);
    struct sfs_shell_command command = {
        script, PARTITION_VARIABLE, number, {pour_input, trial}, {keep_tail, trial}};
    SFS_AUTO_BUFFER struct sfs_buffer filled = {0};
    if (source) {
        sfs_shell_fill_braces(script, INPUT_VARIABLE, &filled);
        sfs_buffer_put(&filled, '\0');
        SFS_TRY(sfs_buffer_check(&filled, err));
        command.script = filled.bytes;
        command.variable = INPUT_VARIABLE;
        command.value = source->path;
    }
    return sfs_shell_run(&command, sink, err);
}

static int write_draft(struct trial *trial, const char *draft, const char *part,
                       struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_create_file(AT_FDCWD, draft, err);
    SFS_TRY(fd);
    struct sfs_named_fd file = {fd, "the part"};
    SFS_TRY(
        pour_output(trial, (struct sfs_sink){sfs_named_fd_write, &file, .is_prompt = true}, err));
    if (trial->job->settings->sync)
        SFS_TRY(sfs_sync(fd, "the part", err));
    SFS_TRY(sfs_close_written(&fd, "the part", err));
    return rename(draft, part) < 0 ? SFS_FAIL_ERRNO(err, "cannot make %s", part) : 0;
}

static int write_part(struct trial *trial, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer part = {0};
    SFS_AUTO_BUFFER struct sfs_buffer draft = {0};
    uint64_t id;
    SFS_TRY(sfs_random_id(&id, err));
    SFS_TRY(locate_part(trial->job, trial->task, &part, err));
    sfs_buffer_printf(&draft, "%s/%016" PRIx64 "%c", trial->job->drafts, id, '\0');
    SFS_TRY(sfs_buffer_check(&draft, err));
    if (write_draft(trial, draft.bytes, part.bytes, err) == 0)
        return 0;
    sfs_discard(AT_FDCWD, draft.bytes);
    return -1;
}

/* `err` is NULL after a success. */
static void report(const struct trial *trial, const struct sfs_error *err, bool will_retry)
{
    char room[SFS_NAME_SIZE];
    const char *name = sfs_job_task_name(trial->job, trial->task, room);
    flockfile(stderr);
    if (err)
        sfs_tell("%s %s: %s%s", trial->task->source ? "map" : "reduce", name, err->message,
                 will_retry ? "; trying again" : "");
    print_tail(trial, name);
    funlockfile(stderr);
}

bool sfs_job_perform(const struct sfs_job *job, const struct sfs_job_task *task, uint64_t retries,
                     struct sfs_progress *progress)
{
    for (;; retries--) {
        struct trial trial = {job, task, progress};
        struct sfs_error err;
        bool failed =
            (task->source
                 ? job->site->kind->write_map(job->site, task->source->map,
                                              (struct sfs_spring){pour_output, &trial}, &err)
                 : write_part(&trial, &err)) < 0;
        /* A bad record or a full disk would only come again. */
        bool will_retry =
            failed && retries > 0 && err.code == EIO && (task->source || !sfs_job_lacks_maps(job));
        report(&trial, failed ? &err : NULL, will_retry);
        if (!will_retry)
            return !failed;
    }
}

bool sfs_job_rehearse(const struct sfs_job *job, const struct sfs_source *source,
                      struct sfs_sink sink, struct sfs_progress *progress)
{
    struct trial trial = {job, &(struct sfs_job_task){source}, progress};
    struct sfs_error err;
    if (pour_output(&trial, sink, &err) == 0)
        return true;
    report(&trial, &err, false);
    return false;
}

void sfs_job_size_up(const struct sfs_job_tasks *list, struct sfs_progress *progress)
{
    for (const struct sfs_job_task *task = list->tasks; task < list->tasks + list->count; task++) {
        progress->stage = task->source ? "map" : "reduce";
        progress->unit = task->source ? "files" : "parts";
        progress->count += !task->is_done;
        progress->total_bytes += task->source && !task->is_done ? task->source->size : 0;
    }
}

struct performance {
    const struct sfs_job *job;
    const struct sfs_job_tasks *list;
    uint64_t retries;
    struct sfs_progress progress;
};

static bool perform_if_missing(void *context, size_t index)
{
    struct performance *performance = context;
    const struct sfs_job_task *task = &performance->list->tasks[index];
    if (task->is_done)
        return true;
    if (!sfs_job_perform(performance->job, task, performance->retries, &performance->progress))
        return false;
    performance->progress.done++;
    return true;
}

int sfs_job_perform_all(const struct sfs_job *job, const struct sfs_job_tasks *list, size_t threads,
                        uint64_t retries, struct sfs_error *err)
{
    struct performance performance = {job, list, retries};
    struct sfs_progress *progress = &performance.progress;
    sfs_job_size_up(list, progress);
    sfs_progress_start(progress);
    sfs_work_through(list->count, threads, perform_if_missing, &performance);
    sfs_progress_end(progress);
    size_t missing = progress->count - progress->done;
    return missing == 0 ? 0
                        : SFS_FAIL(err, EIO, "%zu of %zu %s tasks are not done", missing,
                                   list->count, progress->stage);
}

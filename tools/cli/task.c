#include "task.h"

#include "children.h"
#include "command.h"
#include "daemon.h"
#include "shell.h"

#include <inttypes.h>

enum { DIRECTORY, JOB, ENCODING, COMMAND, INPUT, NAME, OUTPUT, DRAFTS, TEXTS, PARTITION = TEXTS };

static const struct sfs_option_help flags[] = {
    [DIRECTORY] = {"directory", "DIR", "work there"},
    [JOB] = {"job", "JOB", "the shuffle"},
    [ENCODING] = {"encoding", "NAME", "that of the input"},
    [COMMAND] = {"command", "CMD", "what --map or --reduce gave"},
    [INPUT] = {"input", "FILE", "write a map from this file"},
    [NAME] = {"name", "NAME", "the name of that map"},
    [OUTPUT] = {"output", "DIR", "where the part goes"},
    [DRAFTS] = {"drafts", "DIR", "where it lies until it is whole"},
    [PARTITION] = {"partition", "R", "write a part from this partition"},
    {0}};

/* Escaped, the value is printable ASCII on one line, which every launcher passes on unharmed. */
static void put_flag(struct sfs_buffer *out, int flag, const char *value)
{
    if (!value)
        return;
    SFS_AUTO_BUFFER struct sfs_buffer escaped = {0};
    sfs_bound_escape(sfs_slice_of(value), &escaped);
    sfs_buffer_printf(out, " --%s ", flags[flag].name);
    sfs_shell_quote(sfs_buffer_slice(&escaped), out);
    out->failed |= escaped.failed;
}

int sfs_task_line_start(const struct sfs_job *job, const char *mount_point, struct sfs_buffer *out,
                        struct sfs_error *err)
{
    SFS_AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    SFS_AUTO_FREE char *directory = program ? getcwd(NULL, 0) : NULL;
    if (!directory)
        return SFS_FAIL_ERRNO(err, "cannot find this program, or the working directory");
    SFS_AUTO_BUFFER struct sfs_buffer shuffle = {0};
    sfs_buffer_printf(&shuffle, "%s/%s%c", mount_point, job->site->shuffle, '\0');
    SFS_TRY(sfs_buffer_check(&shuffle, err));
    sfs_shell_quote(sfs_slice_of(program), out);
    sfs_buffer_printf(out, " %s", sfs_task_command.name);
    put_flag(out, DIRECTORY, directory);
    put_flag(out, JOB, shuffle.bytes);
    return sfs_buffer_check(out, err);
}

void sfs_task_line_end(const struct sfs_job *job, const struct sfs_job_task *task,
                       struct sfs_buffer *out)
{
    if (task->source) {
        put_flag(out, INPUT, task->source->path);
        put_flag(out, NAME, task->source->map);
        put_flag(out, ENCODING, job->encoding);
    } else {
        sfs_buffer_printf(out, " --%s %" PRIu32, flags[PARTITION].name, task->partition);
        put_flag(out, OUTPUT, job->output);
        put_flag(out, DRAFTS, job->drafts);
    }
    put_flag(out, COMMAND, task->source ? job->map_command : job->reduce_command);
    sfs_buffer_put(out, '\n');
}

struct texts {
    char *of[TEXTS]; /* NULL for a flag that was not given */
};

static void free_texts(struct texts *texts)
{
    for (size_t i = 0; i < TEXTS; i++)
        free(texts->of[i]);
}

static int read_texts(const struct sfs_arguments *arguments, struct texts *texts,
                      struct sfs_error *err)
{
    for (size_t i = 0; i < TEXTS; i++) {
        const char *value = sfs_flag_value(arguments, flags[i].name);
        SFS_AUTO_BUFFER struct sfs_buffer plain = {0};
        if (!value)
            continue;
        if (!sfs_bound_unescape(sfs_slice_of(value), &plain))
            return SFS_FAIL(err, EINVAL, "--%s: a backslash must start \\xHH", flags[i].name);
        if (sfs_buffer_check(&plain, err) < 0 ||
            !(texts->of[i] = sfs_slice_copy(sfs_buffer_slice(&plain), err)))
            return -1;
    }
    bool is_whole = texts->of[INPUT] ? texts->of[NAME] != NULL
                                     : texts->of[OUTPUT] && texts->of[DRAFTS] &&
                                           sfs_flag_value(arguments, "partition");
    return is_whole && texts->of[JOB]
               ? 0
               : SFS_FAIL(err, EINVAL, "a task needs the flags that run gives it");
}

static int enter(const char *directory, struct sfs_error *err)
{
    if (directory && (chdir(directory) < 0 || setenv("PWD", directory, true) < 0))
        return SFS_FAIL_ERRNO(err, "cannot enter %s", directory);
    return 0;
}

static int run_task(const struct sfs_arguments *arguments)
{
    SFS_AUTO(free_texts) struct texts texts = {0};
    struct sfs_error err;
    uint64_t partition = 0;
    if (read_texts(arguments, &texts, &err) < 0)
        return sfs_misuse(arguments, "%s", err.message);
    if (sfs_flag_count(arguments, "partition", 0, SFS_MAX_PARTITIONS - 1, &partition) !=
        SFS_EXIT_DONE)
        return SFS_EXIT_MISUSED;
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, HOST_NAME_MAX);
    sfs_tune_process();
    if (enter(texts.of[DIRECTORY], &err) < 0 ||
        sfs_children_guard("the task was interrupted", &err) < 0)
        return sfs_complain(host, &err);
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_AUTO_SITE struct sfs_site *site = sfs_site_of_job(texts.of[JOB], &err);
    struct sfs_job job = {site,
                          &settings,
                          texts.of[ENCODING],
                          texts.of[COMMAND],
                          texts.of[COMMAND],
                          texts.of[OUTPUT],
                          texts.of[DRAFTS]};
    struct sfs_source source = {texts.of[INPUT], texts.of[NAME]};
    struct sfs_job_task task = {source.path ? &source : NULL, (uint32_t)partition};
    if (!site || sfs_site_get_settings(site, &settings, &err) < 0 ||
        sfs_job_examine(&job, &task, &err) < 0)
        return sfs_complain(host, &err);
    /* Else each task of this round might wait for the lost node in turn. */
    if (!task.source && !task.is_done && sfs_job_lacks_maps(&job)) {
        char room[SFS_NAME_SIZE];
        sfs_tell("reduce %s: a map is lost, and must be written first",
                 sfs_job_task_name(&job, &task, room));
        return SFS_EXIT_FAILED;
    }
    struct sfs_progress unseen = {0};
    return task.is_done || sfs_job_perform(&job, &task, 0, &unseen) ? SFS_EXIT_DONE
                                                                    : SFS_EXIT_FAILED;
}

const struct sfs_command_line sfs_task_command = {
    .name = "task",
    .operands = "FLAG...",
    .summary = "Do one task of a job.\nrun --via writes these lines, and their flags may change "
               "with each release.",
    .flags = flags,
    .run = run_task};

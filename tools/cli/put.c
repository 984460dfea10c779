#include "command.h"
#include "draft.h"
#include "input.h"
#include "progress.h"
#include "sources.h"
#include "workers.h"

#include "base/io.h"
#include "base/pool.h"
#include "record/format.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MOST_THREADS = 16 };

struct source {
    const char *path;
    char name[SFS_NAME_SIZE];
};

struct putting {
    const char *job;
    bool if_missing;
    struct sfs_input_options input;
    struct source *sources;
    size_t count;
    struct sfs_progress progress;
    atomic_bool has_failed;
};

static int put_one(struct putting *putting, const struct source *source, struct sfs_error *err)
{
    SFS_AUTO(sfs_own_draft_close) struct sfs_own_draft draft = SFS_NO_DRAFT;
    int opened = sfs_own_draft_open(&draft, putting->job, source->name, putting->if_missing, err);
    if (opened != 0)
        return opened;
    struct sfs_named_fd map = {draft.fd, "the map"};
    return sfs_input_pour(source->path, putting->input, sfs_file_sink(&map),
                          &putting->progress.bytes, err) < 0
               ? sfs_own_draft_fail(&draft, err)
               : sfs_own_draft_commit(&draft, err);
}

static bool put_or_complain(void *context, size_t index)
{
    struct putting *putting = context;
    struct sfs_error err;
    if (put_one(putting, &putting->sources[index], &err) < 0) {
        putting->has_failed = true;
        (void)sfs_complain(putting->sources[index].path, &err);
    }
    putting->progress.done++;
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct source *)a)->name, ((const struct source *)b)->name);
}

static int name_source(struct source *source, const struct sfs_arguments *arguments,
                       struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer name = {0};
    const char *slash = strrchr(source->path, '/');
    sfs_buffer_add(&name, sfs_slice_of(sfs_flag_value(arguments, "prefix") ?: ""));
    if (sfs_flag_value(arguments, "by-path"))
        sfs_spell_path(source->path, &name);
    else
        sfs_buffer_add(&name, sfs_slice_of(slash ? slash + 1 : source->path));
    sfs_buffer_put(&name, '\0');
    SFS_TRY(sfs_buffer_check(&name, err));
    if (sfs_check_map_name(name.bytes, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s cannot name a map (see --prefix)", source->path);
    sfs_name_copy(source->name, name.bytes);
    return 0;
}

static int name_sources(struct putting *putting, const struct sfs_arguments *arguments,
                        struct sfs_error *err)
{
    for (size_t i = 0; i < putting->count; i++) {
        putting->sources[i].path = arguments->operands[i + 1];
        SFS_TRY(name_source(&putting->sources[i], arguments, err));
    }
    qsort(putting->sources, putting->count, sizeof *putting->sources, by_name);
    for (const struct source *source = putting->sources + 1;
         source < putting->sources + putting->count; source++)
        if (by_name(source - 1, source) == 0)
            return SFS_FAIL(err, EINVAL,
                            "%s and %s would both be the map '%s'; use --by-path, or put them "
                            "apart with --prefix",
                            source[-1].path, source->path, source->name);
    return 0;
}

static int check_sources(struct putting *putting, struct sfs_error *err)
{
    for (const struct source *source = putting->sources; source < putting->sources + putting->count;
         source++) {
        struct stat status;
        if (stat(source->path, &status) < 0 || access(source->path, R_OK) < 0)
            return SFS_FAIL_ERRNO(err, "cannot read %s", source->path);
        if (S_ISDIR(status.st_mode))
            return SFS_FAIL(err, EISDIR, "%s is a directory", source->path);
        putting->progress.total_bytes += (uint64_t)status.st_size;
    }
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    SFS_TRY(sfs_client_open(&client, putting->job, err));
    if (access(putting->job, F_OK) < 0)
        return SFS_FAIL_ERRNO(err, "cannot use the shuffle %s", putting->job);
    return 0;
}

static int learn_format(struct putting *putting, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_TRY(sfs_read_in(putting->job, "config", &text, err));
    SFS_TRY(sfs_settings_apply(&settings, sfs_buffer_slice(&text), err));
    putting->input.is_text = sfs_format_of(settings.format)->text;
    return 0;
}

static int run_put(const struct sfs_arguments *arguments)
{
    struct sfs_error err;
    size_t count = arguments->operand_count - 1;
    SFS_AUTO_FREE struct source *sources = sfs_calloc(count, sizeof *sources, &err);
    if (!sources)
        return sfs_complain(NULL, &err);
    struct putting putting = {.job = arguments->operands[0],
                              .if_missing = sfs_flag_value(arguments, "if-missing"),
                              .progress = {.unit = "files", .count = count},
                              .input.encoding = sfs_flag_value(arguments, "encoding"),
                              .sources = sources,
                              .count = count};
    if (name_sources(&putting, arguments, &err) < 0)
        return sfs_misuse(arguments, "%s", err.message);
    if (check_sources(&putting, &err) < 0 || learn_format(&putting, &err) < 0)
        return sfs_complain(NULL, &err);
    if (sfs_input_check_options(putting.input, &err) < 0)
        return sfs_misuse(arguments, "%s", err.message);

    sfs_progress_start(&putting.progress);
    sfs_work_through(count, MIN(MAX(sfs_core_count(), 2), (size_t)MOST_THREADS), put_or_complain,
                     &putting);
    sfs_progress_end(&putting.progress);
    return putting.has_failed ? SFS_EXIT_FAILED : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_put_command = {
    .name = "put",
    .operands = "JOB [--prefix P] FILE...",
    .summary = "Commit each file as the map of its base name, in parallel.\nCompressed files and "
               "archives of one file are unpacked.",
    .least_operands = 2,
    .most_operands = SIZE_MAX,
    .flags =
        (const struct sfs_option_help[]){
            {"prefix", "P", "put this before each name, such as the host's"},
            {"by-path", NULL, "name each map by its whole path, with + for /"},
            {"encoding", "NAME", "convert from this encoding, such as UTF-16 or Latin1"},
            {"if-missing", NULL, "skip maps that have committed and are not lost"},
            {0}},
    .run = run_put};

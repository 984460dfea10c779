#include "command.h"
#include "draft.h"

#include "base/io.h"
#include "base/pool.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

#define COPY_SIZE (256 * SFS_KIB)
enum { MOST_THREADS = 16, PROGRESS_MS = 200 };

struct source {
    const char *path;
    char name[SFS_NAME_SIZE];
};

struct putting {
    const char *job;
    bool if_missing, shows_progress;
    struct source *sources;
    size_t count;
    uint64_t total_bytes;
    atomic_size_t next, done, failed;
    _Atomic uint64_t bytes;
    _Atomic int64_t shown_ms;
};

static void show_progress(struct putting *putting, bool last)
{
    int64_t shown = putting->shown_ms, now = sfs_now_ms();
    if (!putting->shows_progress ||
        !(last || (now - shown >= PROGRESS_MS &&
                   atomic_compare_exchange_strong(&putting->shown_ms, &shown, now))))
        return;
    (void)fprintf(stderr, "\r\033[K%zu of %zu files, %.1f of %.1f MB%s", (size_t)putting->done,
                  putting->count, (double)putting->bytes / 1e6,
                  (double)MAX(putting->total_bytes, putting->bytes) / 1e6, last ? "\n" : "");
}

static int copy(struct putting *putting, const char *path, int to, struct sfs_error *err)
{
    SFS_AUTO_FD int from = sfs_open(AT_FDCWD, path, O_RDONLY, err);
    SFS_AUTO_FREE char *bytes = from < 0 ? NULL : sfs_calloc(COPY_SIZE, 1, err);
    if (!bytes)
        return -1;
    for (ssize_t length; (length = TEMP_FAILURE_RETRY(read(from, bytes, COPY_SIZE))) != 0;) {
        if (length < 0)
            return SFS_FAIL_ERRNO(err, "cannot read %s", path);
        SFS_TRY(sfs_write_all(to, (struct sfs_slice){bytes, (size_t)length}, "the map", err));
        putting->bytes += (uint64_t)length;
        show_progress(putting, false);
    }
    return 0;
}

static int put_one(struct putting *putting, const struct source *source, struct sfs_error *err)
{
    SFS_AUTO(sfs_own_draft_close) struct sfs_own_draft draft = SFS_NO_DRAFT;
    int opened = sfs_own_draft_open(&draft, putting->job, source->name, putting->if_missing, err);
    if (opened != 0)
        return opened;
    return copy(putting, source->path, draft.fd, err) < 0 ? sfs_own_draft_fail(&draft, err)
                                                          : sfs_own_draft_commit(&draft, err);
}

static void *put_some(void *context)
{
    struct putting *putting = context;
    for (size_t index; (index = putting->next++) < putting->count; putting->done++) {
        struct sfs_error err;
        if (put_one(putting, &putting->sources[index], &err) >= 0)
            continue;
        putting->failed++;
        if (putting->shows_progress)
            (void)fputs("\r\033[K", stderr);
        (void)sfs_complain(putting->sources[index].path, &err);
    }
    return NULL;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct source *)a)->name, ((const struct source *)b)->name);
}

static int name_sources(struct putting *putting, char **paths, const char *prefix,
                        struct sfs_error *err)
{
    for (size_t i = 0; i < putting->count; i++) {
        char name[2 * SFS_NAME_SIZE];
        const char *slash = strrchr(paths[i], '/');
        (void)snprintf(name, sizeof name, "%s%s", prefix, slash ? slash + 1 : paths[i]);
        if (sfs_check_map_name(name, err) < 0)
            return SFS_FAIL_WITHIN(err, "%s cannot name a map (see --prefix)", paths[i]);
        putting->sources[i].path = paths[i];
        sfs_name_copy(putting->sources[i].name, name);
    }
    qsort(putting->sources, putting->count, sizeof *putting->sources, by_name);
    for (const struct source *source = putting->sources + 1;
         source < putting->sources + putting->count; source++)
        if (by_name(source - 1, source) == 0)
            return SFS_FAIL(err, EINVAL,
                            "%s and %s would both be the map '%s'; put them apart, with --prefix",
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
        putting->total_bytes += (uint64_t)status.st_size;
    }
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    SFS_TRY(sfs_client_open(&client, putting->job, err));
    return access(putting->job, F_OK) < 0
               ? SFS_FAIL_ERRNO(err, "cannot use the shuffle %s", putting->job)
               : 0;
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
                              .shows_progress = isatty(STDERR_FILENO),
                              .sources = sources,
                              .count = count};
    if (name_sources(&putting, arguments->operands + 1, sfs_flag_value(arguments, "prefix") ?: "",
                     &err) < 0)
        return sfs_misuse(arguments, "%s", err.message);
    if (check_sources(&putting, &err) < 0)
        return sfs_complain(NULL, &err);

    /* This thread works too, so fewer helpers than hoped for only make it slower. */
    pthread_t helpers[MOST_THREADS];
    size_t started = 0,
           wanted = MIN(MIN(MAX(sfs_core_count(), 2), (size_t)MOST_THREADS), count) - 1;
    while (started < wanted && pthread_create(&helpers[started], NULL, put_some, &putting) == 0)
        started++;
    (void)put_some(&putting);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    show_progress(&putting, true);
    return putting.failed ? SFS_EXIT_FAILED : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_put_command = {
    .name = "put",
    .operands = "JOB [--prefix P] FILE...",
    .summary = "Commit each file as the map of its base name, in parallel.",
    .least_operands = 2,
    .most_operands = SIZE_MAX,
    .flags =
        (const struct sfs_option_help[]){
            {"prefix", "P", "put this before each name, such as the host's"},
            {"if-missing", NULL, "skip maps that have committed and are not lost"},
            {0}},
    .run = run_put};

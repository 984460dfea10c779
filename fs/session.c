#include "fuse_api.h"
#include "handshake.h"
#include "loop.h"
#include "tree.h"

#include "base/io.h"
#include "base/log.h"
#include "spark/view.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

enum { MOST_WATCHERS = 1024, GRACE_MS = 3000, READ_AHEAD_KB = 4096 };
enum { LEAST_IDLE_INODES = 4096, MOST_IDLE_INODES = 32768 };

/* libfuse says why a mount failed only to its log. */
static _Thread_local char last_message[256];

static void log_message(enum fuse_log_level level, const char *format, va_list arguments)
{
    (void)level;
    (void)vsnprintf(last_message, sizeof last_message, format, arguments);
    last_message[strcspn(last_message, "\n")] = '\0';
    sfs_log("%s", last_message);
}

static unsigned worker_count(const struct sfs_filesystem *fs)
{
    /* Each keeps up to two transfers resident, outside the budget. */
    size_t affordable = 6 + sfs_budget_limit(fs->runtime->budget) / (64 * SFS_MIB);
    return (unsigned)MIN(MIN(MAX(2 * sfs_core_count(), 6), affordable), 16);
}

/* Their stacks are outside the budget too. Closes beyond this many are watched in turn. */
static unsigned watcher_count(const struct sfs_filesystem *fs)
{
    return (unsigned)MIN(sfs_budget_limit(fs->runtime->budget) / (256 * SFS_KIB), MOST_WATCHERS);
}

/* Only root may; others read through the default 128 KiB, and the reader decodes ahead instead. */
static void raise_read_ahead(dev_t device)
{
    char path[64], value[16];
    (void)snprintf(path, sizeof path, "/sys/class/bdi/%u:%u/read_ahead_kb", major(device),
                   minor(device));
    (void)snprintf(value, sizeof value, "%d", READ_AHEAD_KB);
    struct sfs_error ignored;
    SFS_AUTO_FD int fd = sfs_open(AT_FDCWD, path, O_WRONLY, &ignored);
    if (fd >= 0)
        (void)sfs_write_all(fd, sfs_slice_of(value), path, &ignored);
}

int sfs_filesystem_remount(const char *mount_point, unsigned long flags, struct sfs_error *err)
{
    if (mount(NULL, mount_point, NULL, flags | MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOATIME,
              NULL) < 0)
        return SFS_FAIL_ERRNO(err, "cannot remount %s", mount_point);
    return 0;
}

/* Not every libfuse knows these. They change nothing in a tree without links or access times, so
 * a user who may not remount does without. */
static int add_later_flags(const struct sfs_mount_options *options, struct sfs_error *err)
{
    if (!(options->flags & (MS_NODIRATIME | MS_LAZYTIME | MS_NOSYMFOLLOW)) ||
        sfs_filesystem_remount(options->mount_point, options->flags, err) == 0)
        return 0;
    return err->code == EPERM ? 0 : -1;
}

static int open_session(struct sfs_filesystem *fs, struct sfs_error *err)
{
    const struct sfs_mount_options *options = &fs->options;
    SFS_AUTO_BUFFER struct sfs_buffer list = {0};
    sfs_buffer_printf(
        &list,
        "-osubtype=shufflefs,noatime%s%s%s%s%s,fsname=", options->allow_other ? ",allow_other" : "",
        options->flags & MS_RDONLY ? ",ro" : "", options->flags & MS_NOEXEC ? ",noexec" : "",
        options->flags & MS_SYNCHRONOUS ? ",sync" : "",
        options->flags & MS_DIRSYNC ? ",dirsync" : "");
    for (const char *letter = options->source ?: "shufflefs"; *letter; letter++)
        sfs_buffer_printf(&list, strchr(",\\", *letter) ? "\\%c" : "%c", *letter);
    sfs_buffer_put(&list, '\0');
    SFS_TRY(sfs_buffer_check(&list, err));
    char *words[] = {"shufflefs", list.bytes};
    struct fuse_args arguments = FUSE_ARGS_INIT(SFS_COUNT(words), words);
    fuse_set_log_func(log_message);
    fs->session = fuse_session_new(&arguments, &sfs_operations, sizeof sfs_operations, fs);
    fuse_opt_free_args(&arguments);
    if (!fs->session || fuse_session_mount(fs->session, options->mount_point) != 0)
        return SFS_FAIL(err, EIO, "cannot mount %s: %s", options->mount_point,
                        last_message[0] ? last_message : "fusermount3 refused");
    fs->is_mounted = true;
    return 0;
}

static int mount_session(struct sfs_filesystem *fs, struct sfs_error *err)
{
    size_t budget = sfs_budget_limit(fs->runtime->budget);
    fs->most_idle_inodes = MIN(LEAST_IDLE_INODES + budget / (128 * SFS_KIB), MOST_IDLE_INODES);
    struct sfs_call call = {.fs = fs};
    struct sfs_found root;
    if (sfs_inode_get(&call, &sfs_kind_root, NULL, 0, 0, NULL, &root) < 0 ||
        !(fs->watchers = sfs_pool_new(watcher_count(fs), err)) ||
        !(fs->committers = sfs_pool_new(SFS_MOST_COMMITTERS, err)))
        return SFS_FAIL_MEMORY(err);
    fs->root = root.place.inode;
    if (fs->options.spark_dir &&
        !(fs->spark = sfs_spark_view_new(&fs->runtime->store->scratch, fs->runtime->budget,
                                         fs->options.spark_dir, err)))
        return -1;

    const char *mount_point = fs->options.mount_point;
    SFS_TRY(open_session(fs, err));
    SFS_TRY(sfs_handshake(fs->session, err));
    if (!(fs->loop = sfs_loop_start(fs->session, worker_count(fs), err)))
        return -1;
    struct stat status;
    if (stat(mount_point, &status) < 0)
        return SFS_FAIL_ERRNO(err, "the mount %s does not answer", mount_point);
    fs->device = status.st_dev;
    raise_read_ahead(status.st_dev);
    return add_later_flags(&fs->options, err);
}

struct sfs_filesystem *sfs_filesystem_mount(struct sfs_node *node,
                                            const struct sfs_mount_options *options,
                                            struct sfs_error *err)
{
    struct sfs_filesystem *fs = sfs_calloc(1, sizeof *fs, err);
    if (!fs)
        return NULL;
    *fs = (struct sfs_filesystem){.node = node,
                                  .runtime = sfs_node_runtime(node),
                                  .catalog = sfs_node_catalog(node),
                                  .attempts = sfs_node_attempts(node),
                                  .reading = sfs_node_reading(node),
                                  .options = *options,
                                  .mounted_ns = sfs_wall_ns(),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    if (mount_session(fs, err) == 0)
        return fs;
    sfs_filesystem_unmount(fs);
    return NULL;
}

int sfs_filesystem_ended_fd(const struct sfs_filesystem *fs)
{
    return sfs_loop_ended_fd(fs->loop);
}

static void stop_serving(struct sfs_filesystem *fs)
{
    struct sfs_wait wait = sfs_brief_wait(NULL);
    struct sfs_error err;
    if (!fuse_session_exited(fs->session) &&
        sfs_attempts_settle(fs->attempts, (struct sfs_close_filter){0}, &wait, &err) < 0)
        sfs_log("%s", err.message);
    /* Commits in progress get a moment; whatever is still waiting then is cancelled. */
    bool stopped = sfs_loop_stop(fs->loop, GRACE_MS);
    fs->stopping = true;
    while (!stopped)
        stopped = sfs_loop_stop(fs->loop, GRACE_MS);
    sfs_loop_free(fs->loop);
}

void sfs_filesystem_unmount(struct sfs_filesystem *fs)
{
    if (!fs)
        return;
    if (fs->loop)
        stop_serving(fs);
    if (fs->is_mounted)
        fuse_session_unmount(fs->session);
    while (fs->handles) {
        struct sfs_call call = {.fs = fs, .wait = sfs_brief_wait(NULL)};
        sfs_handle_release(&call, fs->handles);
    }
    sfs_pool_free(fs->watchers);
    sfs_pool_free(fs->committers);
    if (fs->session)
        fuse_session_destroy(fs->session);
    sfs_inodes_free(fs);
    sfs_spark_view_free(fs->spark);
    free(fs);
}

#include "client.h"
#include "command.h"
#include "daemon.h"
#include "generic_options.h"
#include "mounts.h"

#include "base/hash.h"

#include <inttypes.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

enum { EXIT_WAIT_MS = 120000 };

static int default_store(const char *mount_point, struct sfs_buffer *path, struct sfs_error *err)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    const struct passwd *user = home && home[0] == '/' ? NULL : getpwuid(geteuid());
    if (state && state[0] == '/')
        sfs_buffer_printf(path, "%s", state);
    else if (user || (home && home[0] == '/'))
        sfs_buffer_printf(path, "%s/.local/state", user ? user->pw_dir : home);
    else
        return SFS_FAIL(err, EINVAL, "this user has no home directory; give --store");
    sfs_buffer_printf(path, "/shufflefs/%.100s-%016" PRIx64, strrchr(mount_point, '/') + 1,
                      sfs_hash(mount_point, strlen(mount_point)));
    return 0;
}

static bool lies_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
}

/* The daemon leaves the working directory, and must not keep its store inside its own mount. */
static int anchor_directory(char **directory, const char *mount_point, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer path = {0};
    SFS_AUTO_FREE char *resolved = *directory ? realpath(*directory, NULL) : NULL;
    SFS_AUTO_FREE char *here = getcwd(NULL, 0);
    if (!*directory)
        SFS_TRY(default_store(mount_point, &path, err));
    else if (resolved || **directory == '/')
        sfs_buffer_printf(&path, "%s", resolved ?: *directory);
    else if (here)
        sfs_buffer_printf(&path, "%s/%s", here, *directory);
    else
        return SFS_FAIL_ERRNO(err, "cannot find the working directory");
    SFS_TRY(sfs_buffer_check(&path, err));
    free(*directory);
    if (!(*directory = sfs_slice_copy(sfs_buffer_slice(&path), err)))
        return -1;
    if (lies_within(*directory, mount_point))
        return SFS_FAIL(err, EINVAL, "the store %s lies within the mount point", *directory);
    return 0;
}

static int choose_store(struct sfs_node_options *node, const char *mount_point,
                        struct sfs_error *err)
{
    for (char **disk = node->disks; *disk; disk++)
        SFS_TRY(anchor_directory(disk, mount_point, err));
    return anchor_directory(&node->store, mount_point, err);
}

static void warn_of_unused_stores(const struct sfs_arguments *arguments)
{
    const char *last = sfs_flag_value(arguments, "store");
    for (const struct sfs_flag *flag = arguments->flags;
         flag < arguments->flags + arguments->flag_count; flag++)
        if (strcmp(flag->name, "store") == 0 && !sfs_slice_is(sfs_slice_of(flag->value), last))
            sfs_tell("warning: only the last --store counts, so %s is not used; give further disks "
                     "with --disk",
                     flag->value);
}

static int resolve_spark_dir(const char *given, const char *mount_point, char **resolved,
                             struct sfs_error *err)
{
    if (!given)
        return 0;
    if (!(*resolved = realpath(given, NULL)))
        return SFS_FAIL_ERRNO(err, "cannot use --spark-dir %s", given);
    if (lies_within(*resolved, mount_point))
        return SFS_FAIL(err, EINVAL, "--spark-dir %s lies within the mount point", given);
    return 0;
}

static int clear_mount_point(const char *mount_point, struct sfs_error *err)
{
    enum sfs_mount_state state;
    SFS_TRY(sfs_mount_state(mount_point, &state, err));
    if (state == SFS_MOUNTED)
        return SFS_FAIL(err, EBUSY, "%s is mounted already", mount_point);
    if (state == SFS_STALE)
        SFS_TRY(sfs_detach(mount_point, true, err));
    struct stat status;
    if (stat(mount_point, &status) < 0)
        return SFS_FAIL_ERRNO(err, "cannot use %s as a mount point", mount_point);
    return S_ISDIR(status.st_mode) ? 0
                                   : SFS_FAIL(err, ENOTDIR, "%s is not a directory", mount_point);
}

/* Returns an exit status. */
static int parse_generic_options(const struct sfs_arguments *arguments, unsigned long *flags)
{
    for (const struct sfs_flag *flag = arguments->flags;
         flag < arguments->flags + arguments->flag_count; flag++)
        for (struct sfs_slice rest = sfs_slice_of(flag->value), option;
             strcmp(flag->name, "options") == 0 && sfs_split(&rest, ',', &option);)
            if (!sfs_generic_option_apply(option, flags))
                return sfs_misuse(arguments, "--options: '%.*s' is not a generic mount option",
                                  SFS_EXCERPT(option));
    return SFS_EXIT_DONE;
}

/* mount(8) repeats the whole line of fstab, so the node's own flags are no reason to refuse. */
static int remount(const struct sfs_arguments *arguments, unsigned long flags,
                   struct sfs_error *err)
{
    enum sfs_mount_state state;
    SFS_AUTO_FREE char *mount_point = sfs_resolve_mount_point(arguments->operands[0], err);
    if (!mount_point || sfs_mount_state(mount_point, &state, err) < 0)
        return -1;
    if (state != SFS_MOUNTED)
        return SFS_FAIL(err, EINVAL, "cannot remount %s: no node is running there", mount_point);
    SFS_TRY(sfs_filesystem_remount(mount_point, flags, err));
    for (size_t i = 0; i < arguments->flag_count; i++) {
        const char *name = arguments->flags[i].name;
        if (!sfs_is_own_flag(arguments, name) && strcmp(name, "store") != 0) {
            sfs_tell("note: a remount changes only generic options; the node keeps others, such "
                     "as %s, as they were",
                     name);
            break;
        }
    }
    return 0;
}

static int run_mount(const struct sfs_arguments *arguments)
{
    SFS_AUTO(sfs_node_options_free) struct sfs_node_options node;
    sfs_node_options_init(&node);
    struct sfs_error err;
    for (const struct sfs_flag *flag = arguments->flags;
         flag < arguments->flags + arguments->flag_count; flag++)
        if (!sfs_is_own_flag(arguments, flag->name) &&
            sfs_node_options_set(&node, flag->name, flag->value ?: "true", &err) < 0)
            return sfs_misuse(arguments, "%s", err.message);
    unsigned long flags = 0;
    if (parse_generic_options(arguments, &flags) != SFS_EXIT_DONE)
        return SFS_EXIT_MISUSED;
    if (flags & MS_REMOUNT)
        return remount(arguments, flags, &err) < 0 ? sfs_complain(NULL, &err) : SFS_EXIT_DONE;
    warn_of_unused_stores(arguments);
    const char *directory = arguments->operands[0];
    if (mkdir(directory, 0777) < 0 && errno != EEXIST && errno != ENOTCONN) {
        sfs_error_from_errno(&err, "cannot make the mount point %s", directory);
        return sfs_complain(NULL, &err);
    }
    SFS_AUTO_FREE char *mount_point = sfs_resolve_mount_point(directory, &err);
    SFS_AUTO_FREE char *spark_dir = NULL;
    if (!mount_point || clear_mount_point(mount_point, &err) < 0 ||
        resolve_spark_dir(sfs_flag_value(arguments, "spark-dir"), mount_point, &spark_dir, &err) <
            0 ||
        choose_store(&node, mount_point, &err) < 0)
        return sfs_complain(NULL, &err);
    if (sfs_node_options_check(&node, &err) < 0)
        return sfs_misuse(arguments, "%s", err.message);
    struct sfs_daemon_options daemon = {
        .node = &node,
        .mount = {.mount_point = mount_point,
                  .spark_dir = spark_dir,
                  .source = sfs_flag_value(arguments, "source"),
                  .flags = flags,
                  .allow_other = sfs_flag_value(arguments, "allow-other")},
        .log_file = sfs_flag_value(arguments, "log"),
        .foreground = sfs_flag_value(arguments, "foreground")};
    return sfs_daemon_run(&daemon, &err) < 0 ? sfs_complain(NULL, &err) : SFS_EXIT_DONE;
}

static void print_node_flags(void)
{
    const struct sfs_option_help *option;
    for (size_t i = 0; (option = sfs_node_option_help(i)); i++)
        sfs_print_flag(option->name, option->value, option->meaning);
}

static bool is_node_switch(const char *name)
{
    const struct sfs_option_help *option;
    for (size_t i = 0; (option = sfs_node_option_help(i)); i++)
        if (strcmp(option->name, name) == 0)
            return !option->value;
    return false;
}

const struct sfs_command_line sfs_mount_command = {
    .name = "mount",
    .operands = "DIR [FLAG]...",
    .summary = "Mount a node on DIR.\nIt returns when the mount is usable, and clears a stale "
               "mount left by a crash.",
    .least_operands = 1,
    .most_operands = 1,
    .flags =
        (const struct sfs_option_help[]){
            {"foreground", NULL, "stay in the foreground, and log to standard error"},
            {"log", "FILE", "append the log to this file"},
            {"allow-other", NULL, "let other users use the mount"},
            {"options", "LIST", "generic mount options, such as ro, noexec and remount"},
            {"source", "NAME", "what the table of mounts shows (default: shufflefs)"},
            {"spark-dir", "DIR", "show the shuffle files of a Spark job found below DIR"},
            {0}},
    .print_other_flags = print_node_flags,
    .is_other_switch = is_node_switch,
    .run = run_mount};

/* Lets closed maps commit, and returns a descriptor that tells when the daemon has exited. */
static int prepare_daemon(const char *mount_point, struct sfs_error *err)
{
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    struct statvfs mounted;
    if (statvfs(mount_point, &mounted) < 0)
        return SFS_FAIL_ERRNO(err, "cannot reach the mount %s", mount_point);
    /* A read-only mount takes no requests, and has no writers. */
    bool is_writable = !(mounted.f_flag & ST_RDONLY);
    if (is_writable)
        SFS_TRY(sfs_client_open_mount(&client, mount_point, err));
    struct sfs_error unsettled;
    if (is_writable &&
        sfs_client_ask(&client, (struct sfs_control_request){.operation = SFS_CONTROL_SETTLE},
                       &unsettled) < 0)
        (void)sfs_complain("a closed map may not have committed", &unsettled);
    json_t *node = sfs_read_json(mount_point, ".node", err);
    if (!node)
        return -1;
    pid_t daemon = (pid_t)json_integer_value(json_object_get(node, "pid"));
    json_decref(node);
    int fd = (int)syscall(SYS_pidfd_open, daemon, 0);
    return fd < 0 ? SFS_FAIL_ERRNO(err, "cannot find the daemon, pid %d", daemon) : fd;
}

static int unmount(const char *directory, struct sfs_error *err)
{
    enum sfs_mount_state state;
    SFS_AUTO_FREE char *mount_point = sfs_resolve_mount_point(directory, err);
    if (!mount_point || sfs_mount_state(mount_point, &state, err) < 0)
        return -1;
    if (state == SFS_NOT_MOUNTED)
        return SFS_FAIL(err, EINVAL, "%s is not a shufflefs mount", directory);
    if (state == SFS_STALE)
        return sfs_detach(mount_point, true, err);
    SFS_AUTO_FD int daemon = prepare_daemon(mount_point, err);
    SFS_TRY(daemon);
    SFS_TRY(sfs_detach(mount_point, false, err));
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){daemon, POLLIN, 0}, 1, EXIT_WAIT_MS)) != 1)
        return SFS_FAIL(err, EBUSY,
                        "%s is unmounted, but its daemon still runs; is it mounted elsewhere too?",
                        directory);
    return 0;
}

static int run_unmount(const struct sfs_arguments *arguments)
{
    struct sfs_error err;
    return unmount(arguments->operands[0], &err) < 0 ? sfs_complain(NULL, &err) : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_unmount_command = {
    .name = "unmount",
    .operands = "DIR",
    .summary =
        "Unmount a node.\nIt returns when the daemon has let go of the store, which is kept.",
    .least_operands = 1,
    .most_operands = 1,
    .run = run_unmount};

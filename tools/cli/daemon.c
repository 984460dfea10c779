#include "daemon.h"

#include "base/io.h"
#include "base/log.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

void sfs_tune_process(void)
{
    /* Large blocks go back to the system when freed, and few arenas keep few fragments. */
    (void)mallopt(M_MMAP_THRESHOLD, 256 << 10);
    (void)mallopt(M_TRIM_THRESHOLD, 2 << 20);
    (void)mallopt(M_ARENA_MAX, 4);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files); /* caches are sized by whatever it ends up as */
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

/* Returns a descriptor that becomes readable at one. */
static int catch_signals(struct sfs_error *err)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGHUP);
    int fd = -1;
    if ((errno = pthread_sigmask(SIG_BLOCK, &caught, NULL)) ||
        (fd = signalfd(-1, &caught, SFD_CLOEXEC)) < 0)
        return SFS_FAIL_ERRNO(err, "cannot handle signals");
    return fd;
}

/* The others may end a slow start, but SIGHUP waits for the mount. */
static int defer_hangups(struct sfs_error *err)
{
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    if ((errno = pthread_sigmask(SIG_BLOCK, &hangup, NULL)))
        return SFS_FAIL_ERRNO(err, "cannot handle signals");
    return 0;
}

/* Lets go of the caller's terminal, pipes and directory, which would keep its waiters waiting. */
static int detach(int log_fd, struct sfs_error *err)
{
    SFS_AUTO_FD int null = sfs_open(AT_FDCWD, "/dev/null", O_RDWR, err);
    SFS_TRY(null);
    if (dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(log_fd >= 0 ? log_fd : null, STDERR_FILENO) < 0 || chdir("/") < 0)
        return SFS_FAIL_ERRNO(err, "cannot go into the background");
    return 0;
}

static int report_readiness(int *ready_fd, const struct sfs_error *outcome)
{
    struct sfs_error ignored; /* the parent is gone, and the mount may as well stay */
    SFS_AUTO_FD int fd = sfs_take_fd(ready_fd);
    return fd < 0 ? 0
                  : sfs_write_all(fd, (struct sfs_slice){(const char *)outcome, sizeof *outcome},
                                  "", &ignored);
}

static int await_end(struct sfs_node *node, struct sfs_filesystem *fs, int signal_fd,
                     struct sfs_error *err)
{
    struct pollfd events[] = {{signal_fd, POLLIN, 0}, {sfs_filesystem_ended_fd(fs), POLLIN, 0}};
    for (;;) {
        if (TEMP_FAILURE_RETRY(poll(events, SFS_COUNT(events), -1)) < 0)
            return SFS_FAIL_ERRNO(err, "cannot wait for the mount to end");
        if (events[1].revents)
            return 0;
        struct signalfd_siginfo caught;
        if (TEMP_FAILURE_RETRY(read(signal_fd, &caught, sizeof caught)) < 0)
            return SFS_FAIL_ERRNO(err, "cannot read a signal");
        if (caught.ssi_signo != SIGHUP)
            return 0;
        (void)sfs_node_reload(node, &(struct sfs_error){0});
    }
}

static int serve(const struct sfs_daemon_options *options, int *ready_fd, struct sfs_error *err)
{
    /* It stays open to the end, for threads that outlive the node by a moment. */
    int log_fd = -1;
    if (options->log_file)
        SFS_TRY(log_fd = sfs_open(AT_FDCWD, options->log_file, O_WRONLY | O_CREAT | O_APPEND, err));
    sfs_log_to(log_fd < 0 && options->foreground ? STDERR_FILENO : log_fd);
    SFS_TRY(defer_hangups(err));
    struct sfs_node *node = sfs_node_start(options->node, err);
    SFS_AUTO_FD int signal_fd = node ? catch_signals(err) : -1;
    struct sfs_filesystem *fs =
        signal_fd >= 0 ? sfs_filesystem_mount(node, &options->mount, err) : NULL;
    int result = !fs ? -1 : options->foreground ? 0 : detach(log_fd, err);
    if (result == 0) {
        sfs_log("mounted %s on the store %s", options->mount.mount_point, options->node->store);
        (void)report_readiness(ready_fd, &(struct sfs_error){0});
        result = await_end(node, fs, signal_fd, err);
    }
    sfs_filesystem_unmount(fs);
    sfs_node_stop(node);
    if (result == 0)
        sfs_log("unmounted %s", options->mount.mount_point);
    return result;
}

static int await_readiness(int fd, pid_t daemon, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer report = {0};
    SFS_TRY(sfs_read_rest(fd, sizeof *err, &report, "the daemon's report", err));
    if (report.length != sizeof *err)
        return SFS_FAIL(err, EIO, "the daemon died while starting");
    memcpy(err, report.bytes, sizeof *err);
    if (err->code == 0)
        return 0;
    (void)waitpid(daemon, NULL, 0); /* so that the store is free when we return */
    return -1;
}

int sfs_daemon_run(const struct sfs_daemon_options *options, struct sfs_error *err)
{
    sfs_tune_process();
    int ends[2] = {-1, -1};
    if (options->foreground)
        return serve(options, &ends[1], err);
    pid_t daemon = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (daemon < 0)
        return SFS_FAIL_ERRNO(err, "cannot start the daemon");
    if (daemon > 0) {
        SFS_AUTO_FD int report_fd = ends[0];
        sfs_scope_close(&ends[1]);
        return await_readiness(report_fd, daemon, err);
    }
    /* An inherited descriptor could be a lock, a pipe, or another mount's map. */
    int ready_fd = STDERR_FILENO + 1;
    if (dup2(ends[1], ready_fd) < 0 || fcntl(ready_fd, F_SETFD, FD_CLOEXEC) < 0 || setsid() < 0)
        _exit(EXIT_FAILURE);
    closefrom(ready_fd + 1);
    bool failed = serve(options, &ready_fd, err) < 0;
    if (failed)
        sfs_log("%s", err->message);
    (void)report_readiness(&ready_fd, err);
    exit(failed ? EXIT_FAILURE : EXIT_SUCCESS);
}

#include "children.h"

#include "command.h"

#include "base/pool.h"
#include "base/table.h"
#include "base/wait.h"

#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { GRACE_MS = 3000, GRACE_STEP_US = 5000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sfs_child *children;
static sigset_t ending;

static bool is_gone(const struct sfs_child *child)
{
    while (waitpid(-child->pid, NULL, WNOHANG) > 0)
        continue;
    return kill(-child->pid, 0) < 0;
}

/* Takes those that end in time off the list. */
static void end_children(int signal_number)
{
    struct sfs_child *child, *following;
    DL_FOREACH (children, child)
        (void)kill(-child->pid, signal_number);
    for (int64_t deadline = sfs_now_ms() + GRACE_MS; children && sfs_now_ms() < deadline;
         (void)usleep(GRACE_STEP_US)) {
        DL_FOREACH_SAFE (children, child, following)
            if (is_gone(child))
                DL_DELETE(children, child);
    }
}

static void *await_interruption(void *farewell)
{
    int signal_number;
    if (sigwait(&ending, &signal_number) != 0)
        return NULL;
    pthread_mutex_lock(&lock); /* for good */
    /* So that the rest of a pipeline can be reaped here once its shell has gone. */
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    end_children(SIGTERM);
    end_children(SIGKILL);
    sfs_tell("%s", (const char *)farewell);
    (void)pthread_sigmask(SIG_UNBLOCK, &ending, NULL);
    (void)raise(signal_number);
    _exit(SFS_EXIT_FAILED);
}

int sfs_children_guard(const char *farewell, struct sfs_error *err)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigemptyset(&ending);
    for (size_t i = 0; i < SFS_COUNT(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&ending, numbers[i]);
    }
    /* If it were inherited as ignored, exit statuses would be thrown away. */
    (void)signal(SIGCHLD, SIG_DFL);
    if ((errno = pthread_sigmask(SIG_BLOCK, &ending, NULL)))
        return SFS_FAIL_ERRNO(err, "cannot handle signals");
    return sfs_thread_start(NULL, await_interruption, (void *)farewell, err);
}

/* These two return an errno. */
static int set_attributes(posix_spawnattr_t *attributes)
{
    sigset_t none, ignored_here;
    sigemptyset(&none);
    sigemptyset(&ignored_here);
    sigaddset(&ignored_here, SIGPIPE);
    sigaddset(&ignored_here, SIGXFSZ);
    return posix_spawnattr_setsigmask(attributes, &none) ?: posix_spawnattr_setsigdefault(attributes, &ignored_here) ?: posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

static int spawn(pid_t *pid, char *const *words, char *const *environment, const int streams[3])
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int code = posix_spawn_file_actions_init(&actions);
    if (code)
        return code;
    for (int i = 0; i < 3 && code == 0; i++)
        code = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (code == 0 && (code = posix_spawnattr_init(&attributes)) == 0) {
        code = set_attributes(&attributes)
                   ?: posix_spawnp(pid, words[0], &actions, &attributes, words, environment);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

int sfs_child_start(struct sfs_child *child, char *const *words, char *const *environment,
                    const int streams[3], struct sfs_error *err)
{
    SFS_LOCKED(&lock);
    if ((errno = spawn(&child->pid, words, environment, streams)))
        return SFS_FAIL_ERRNO(err, "cannot run %s", words[0]);
    DL_APPEND(children, child);
    return 0;
}

void sfs_child_kill(const struct sfs_child *child)
{
    SFS_LOCKED(&lock);
    (void)kill(-child->pid, SIGKILL);
}

void sfs_child_await(const struct sfs_child *child)
{
    siginfo_t info;
    (void)TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOWAIT));
}

int sfs_child_reap(struct sfs_child *child, struct sfs_error *err)
{
    sfs_child_await(child);
    SFS_LOCKED(&lock);
    DL_DELETE(children, child);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0)) < 0)
        return SFS_FAIL_ERRNO(err, "cannot wait for the command");
    if (WIFSIGNALED(status))
        return SFS_FAIL(err, EIO, "the command was killed by signal %d (%s)", WTERMSIG(status),
                        strsignal(WTERMSIG(status)));
    return status == 0
               ? 0
               : SFS_FAIL(err, EIO, "the command exited with status %d", WEXITSTATUS(status));
}

#include "process.h"

#include "base/io.h"
#include "base/text.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

enum { FLAGS_FIELD = 9, EXIT_STATUS_FIELD = 52, PF_EXITING = 0x4, SYSCALL_TRIES = 200 };

struct proc_text {
    char bytes[4096];
};

static bool read_proc(pid_t thread, const char *file, struct proc_text *text)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", thread, file);
    SFS_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text->bytes, sizeof text->bytes - 1);
    text->bytes[MAX(length, 0)] = '\0';
    return length > 0;
}

static uint64_t status_field(const struct proc_text *status, const char *label, int base)
{
    const char *found = strstr(status->bytes, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

pid_t sfs_process_of(pid_t thread)
{
    struct proc_text status;
    (void)read_proc(thread, "status", &status);
    return (pid_t)status_field(&status, "\nTgid:", 10) ?: thread;
}

bool sfs_process_has_failed(pid_t thread, uid_t user, struct sfs_error *why)
{
    struct proc_text stat;
    /* The name, in parentheses, may itself hold spaces and parentheses. */
    const char *name = read_proc(thread, "stat", &stat) ? strchr(stat.bytes, '(') : NULL;
    const char *at = name ? strrchr(name, ')') : NULL;
    int name_length = at ? (int)(at - name - 1) : 0;
    uint64_t fields[EXIT_STATUS_FIELD + 1] = {0};
    for (int field = 3; at && field <= EXIT_STATUS_FIELD; field++)
        if ((at = strchr(at + 1, ' ')))
            fields[field] = strtoull(at, NULL, 10);
    if (!at) {
        sfs_error_set(why, EIO,
                      "the daemon cannot see the process that closed it, so not whether that "
                      "failed; write a draft and rename it");
        return true;
    }
    int status = (int)fields[EXIT_STATUS_FIELD];
    bool readable = geteuid() == 0 || geteuid() == user;
    if (!(fields[FLAGS_FIELD] & PF_EXITING) || (status == 0 && readable))
        return false;
    if (status == 0)
        sfs_error_set(
            why, EIO,
            "exited, and its status is hidden from the daemon; write a draft and rename it");
    else if (WIFSIGNALED(status))
        sfs_error_set(why, EIO, "was killed by signal %d (%s)", WTERMSIG(status),
                      sigdescr_np(WTERMSIG(status)) ?: "unknown");
    else
        sfs_error_set(why, EIO, "exited with status %d", WEXITSTATUS(status));
    struct sfs_error how = *why;
    sfs_error_set(why, EIO, "%.*s (pid %d) %s", name_length, name + 1, thread, how.message);
    return true;
}

static uint64_t signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

bool sfs_process_is_doomed(pid_t thread)
{
    struct proc_text status;
    (void)read_proc(thread, "status", &status);
    /* The kernel turns other fatal signals into SIGKILL, but not those that dump core. */
    uint64_t fatal = signal_bit(SIGKILL) | signal_bit(SIGQUIT) | signal_bit(SIGABRT) |
                     signal_bit(SIGSEGV) | signal_bit(SIGXCPU);
    uint64_t pending =
        status_field(&status, "\nSigPnd:", 16) | status_field(&status, "\nShdPnd:", 16);
    uint64_t harmless = status_field(&status, "\nSigBlk:", 16) |
                        status_field(&status, "\nSigIgn:", 16) |
                        status_field(&status, "\nSigCgt:", 16);
    return (pending & fatal & ~harmless) != 0;
}

struct system_call {
    long number;
    uint64_t arguments[3];
};

/* The call in which the thread waits for its request to be answered. */
static bool read_system_call(pid_t thread, struct system_call *call)
{
    struct proc_text text;
    for (int tries = 0; tries < SYSCALL_TRIES && read_proc(thread, "syscall", &text); tries++) {
        if (strncmp(text.bytes, "running", 7) == 0) {
            (void)usleep(100); /* it has sent the request, and is about to sleep */
            continue;
        }
        char *rest;
        call->number = strtol(text.bytes, &rest, 10);
        for (size_t i = 0; i < SFS_COUNT(call->arguments); i++)
            call->arguments[i] = strtoull(rest, &rest, 16);
        return true;
    }
    return false;
}

static bool is_named(pid_t thread, const char *name_line)
{
    struct proc_text name;
    return read_proc(thread, "comm", &name) && strcmp(name.bytes, name_line) == 0;
}

bool sfs_process_is_spark_task(pid_t thread)
{
    /* The kernel keeps 15 bytes of "Executor task launch worker". */
    return is_named(thread, "Executor task l\n");
}

bool sfs_process_is_removing(pid_t thread, bool if_unknown)
{
    /* On a terminal rm examines a file before it unlinks it. */
    if (is_named(thread, "rm\n"))
        return true;
    struct system_call call;
    if (!read_system_call(thread, &call))
        return if_unknown;
#ifdef SYS_unlink
    if (call.number == SYS_unlink)
        return true;
#endif
    return call.number == SYS_unlinkat;
}

static bool creates_for_writing(uint64_t open_flags)
{
    return (open_flags & O_CREAT) && (open_flags & O_ACCMODE) != O_RDONLY;
}

bool sfs_process_is_creating(pid_t thread)
{
    struct system_call call;
    if (!read_system_call(thread, &call))
        return false;
    switch (call.number) {
#ifdef SYS_open
    case SYS_creat:
        return true;
    case SYS_open:
        return creates_for_writing(call.arguments[1]);
#endif
    case SYS_openat:
        return creates_for_writing(call.arguments[2]);
    default:
        return false;
    }
}

bool sfs_process_is_renaming(pid_t thread)
{
    struct system_call call;
    if (!read_system_call(thread, &call))
        return false;
    switch (call.number) {
#ifdef SYS_rename
    case SYS_rename:
#endif
#ifdef SYS_renameat
    case SYS_renameat:
#endif
    case SYS_renameat2:
        return true;
    default:
        return false;
    }
}

struct search {
    dev_t device;
    uint64_t inode;
    bool found;
};

/* These two stop a listing by failing. */
static int check_descriptor(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)err;
    struct search *search = context;
    struct statx file;
    search->found = statx(dir_fd, name, AT_STATX_DONT_SYNC, STATX_INO, &file) == 0 &&
                    makedev(file.stx_dev_major, file.stx_dev_minor) == search->device &&
                    file.stx_ino == search->inode;
    return search->found ? -1 : 0;
}

static int check_process(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd;
    struct search *search = context;
    uint64_t process;
    char path[64];
    if (!sfs_parse_count(sfs_slice_of(name), &process) || process == (uint64_t)getpid())
        return 0;
    (void)snprintf(path, sizeof path, "/proc/%.20s/fd", name);
    (void)sfs_list_directory(AT_FDCWD, path, check_descriptor, search, err);
    return search->found ? -1 : 0;
}

bool sfs_process_holds(pid_t thread, dev_t device, uint64_t inode)
{
    struct search search = {device, inode, false};
    struct sfs_error ignored;
    char name[16];
    (void)snprintf(name, sizeof name, "%d", thread);
    return check_process(&search, AT_FDCWD, name, &ignored) < 0;
}

bool sfs_process_prints_to(pid_t thread, dev_t device, uint64_t inode)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, STDOUT_FILENO);
    return check_descriptor(&(struct search){device, inode, false}, AT_FDCWD, path, NULL) < 0;
}

bool sfs_file_is_open(dev_t device, uint64_t inode, pid_t likely)
{
    /* Each search holds two directory buffers, and a thousand files may be closed at once. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    SFS_LOCKED(&one_at_a_time);
    struct search search = {device, inode, sfs_process_holds(likely, device, inode)};
    struct sfs_error ignored; /* processes come and go, and some are not ours to see */
    if (!search.found)
        (void)sfs_list_directory(AT_FDCWD, "/proc", check_process, &search, &ignored);
    return search.found;
}

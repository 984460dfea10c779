/* Preloaded into a daemon, this fails or dies at chosen steps of its file I/O, and records what a
 * power cut would spare. tests/mount/faulty_disk.py drives it through the folder $FAULTY_DISK:
 *
 *   plan          a struct plan; steps are counted while it exists
 *   steps         a line for each counted step: its call and its file
 *   INODE         that file's bytes, or that directory's "INODE TYPE NAME" lines, when last synced
 *   INODE.failed  a sync has failed; as in Linux, no later one saves the bytes that it dropped
 */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

struct plan {
    int32_t steps, first_failure, last_failure, death, code;
    int32_t of_merges; /* only their steps count, and removals are among those */
};

enum fate { SUCCEED, FAIL, DIE };

struct name {
    char text[48];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static long must(long result)
{
    if (result < 0) {
        perror("faulty_disk");
        abort();
    }
    return result;
}

static int open_setting(const char *variable)
{
    const char *path = getenv(variable);
    return (int)must(open(path ? path : "", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int folder(void)
{
    static int fd = -1;
    return fd < 0 ? fd = open_setting("FAULTY_DISK") : fd;
}

static int open_own(const char *name, int flags)
{
    return openat(folder(), name, flags | O_CLOEXEC, 0600);
}

static struct name link_to(int fd)
{
    struct name name;
    must(snprintf(name.text, sizeof name.text, "/proc/self/fd/%d", fd));
    return name;
}

static struct name name_of(int fd, const char *suffix)
{
    struct stat status;
    struct name name;
    must(fstat(fd, &status));
    must(snprintf(name.text, sizeof name.text, "%ju%s", (uintmax_t)status.st_ino, suffix));
    return name;
}

/* A thread is known to merge once it has touched an unfinished merged file. */
static bool is_step(const struct plan *plan, const char *call, const char *path)
{
    static _Thread_local bool merges;
    /* A disk that has failed is tried again in the background, which is no part of any commit. */
    if (strstr(path, "/scratch/trial"))
        return false;
    merges |= strstr(path, ".merging") != NULL;
    return plan->of_merges ? merges : strcmp(call, "remove") != 0;
}

static void log_step(const char *call, const char *path)
{
    int log = (int)must(open_own("steps", O_WRONLY | O_CREAT | O_APPEND));
    must(dprintf(log, "%s %s\n", call, path));
    must(close(log));
}

/* Takes the lock, which end_step releases. Sets errno for a step that is to fail. */
static enum fate begin_step(const char *call, int fd)
{
    pthread_mutex_lock(&lock);
    int file = fd == AT_FDCWD ? -1 : open_own("plan", O_RDWR);
    if (file < 0)
        return SUCCEED;
    char path[PATH_MAX] = "";
    must(readlink(link_to(fd).text, path, sizeof path - 1));
    struct plan plan = {0};
    must(pread(file, &plan, sizeof plan, 0));
    bool counts = is_step(&plan, call, path);
    plan.steps += counts;
    must(pwrite(file, &plan, sizeof plan, 0));
    must(close(file));
    if (!counts)
        return SUCCEED;
    log_step(call, path);
    if (plan.steps == plan.death)
        return DIE;
    errno = plan.code;
    return plan.steps >= plan.first_failure && plan.steps <= plan.last_failure ? FAIL : SUCCEED;
}

static long end_step(enum fate fate, long result)
{
    if (fate == DIE)
        must(raise(SIGKILL));
    pthread_mutex_unlock(&lock);
    return result;
}

/* The descriptor is never closed, so that the inode's number is never given to another file. */
static int pin(int dir_fd, const char *name)
{
    return openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
}

/* Calls `visit` with each entry, pinned. */
static void list(int fd, void (*visit)(int entry, const struct dirent *found, int out), int out)
{
    DIR *directory = opendir(link_to(fd).text);
    if (!directory)
        abort();
    for (const struct dirent *found; (found = readdir(directory));) {
        int entry = found->d_name[0] == '.' ? -1 : pin(fd, found->d_name);
        if (entry >= 0)
            visit(entry, found, out);
    }
    must(closedir(directory));
}

static bool is_directory(int fd)
{
    struct stat status;
    must(fstat(fd, &status));
    return S_ISDIR(status.st_mode);
}

static void write_entry(int entry, const struct dirent *found, int out)
{
    must(dprintf(out, "%s %c %s\n", name_of(entry, "").text, is_directory(entry) ? 'd' : 'f',
                 found->d_name));
}

static void copy_from(int source, off_t offset, int out)
{
    while (must(sendfile(out, source, &offset, INT_MAX)) > 0)
        continue;
}

static void save(int fd)
{
    int source = (int)must(pin(AT_FDCWD, link_to(fd).text));
    if (faccessat(folder(), name_of(fd, ".failed").text, F_OK, 0) == 0) {
        int saved = (int)must(open_own(name_of(fd, "").text, O_WRONLY));
        copy_from(source, must(lseek(saved, 0, SEEK_END)), saved);
        must(close(saved));
        return;
    }
    int out = (int)must(open_own("new", O_WRONLY | O_CREAT | O_TRUNC));
    if (is_directory(source))
        list(source, write_entry, out);
    else
        copy_from(source, 0, out);
    must(close(out));
    must(renameat2(folder(), "new", folder(), name_of(fd, "").text, 0));
}

/* On the disk, the bytes added since the last sync become zeros. */
static void drop_unsynced(int fd)
{
    struct stat status;
    must(fstat((int)must(pin(AT_FDCWD, link_to(fd).text)), &status));
    int saved = (int)must(open_own(name_of(fd, "").text, O_WRONLY | O_CREAT));
    must(syscall(SYS_ftruncate, saved, status.st_size));
    must(close(saved));
    must(close((int)must(open_own(name_of(fd, ".failed").text, O_WRONLY | O_CREAT))));
}

static void save_tree(int entry, const struct dirent *found, int out)
{
    (void)found;
    save(entry);
    if (is_directory(entry))
        list(entry, save_tree, out);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */

EXPORT int fsync(int fd)
{
    enum fate fate = begin_step("sync", fd);
    int code = errno;
    if (fate == SUCCEED)
        save(fd);
    if (fate == FAIL && !is_directory(fd))
        drop_unsynced(fd);
    errno = code;
    return (int)end_step(fate, fate == SUCCEED ? 0 : -1);
}

EXPORT int syncfs(int fd)
{
    enum fate fate = begin_step("syncfs", fd);
    if (fate == SUCCEED)
        save_tree(open_setting("FAULTY_DISK_STORE"), NULL, -1);
    return (int)end_step(fate, fate == SUCCEED ? 0 : -1);
}

/* A write that goes wrong is torn: half of its first piece is written. */
EXPORT ssize_t pwritev(int fd, const struct iovec *vector, int count, off_t offset)
{
    enum fate fate = begin_step("write", fd);
    if (fate == SUCCEED)
        return end_step(fate, pwritev2(fd, vector, count, offset, 0));
    /* A disk writes a sector whole, and the log's header, rewritten in place, relies on that. */
    if (count > 0 && (offset > 0 || vector->iov_len > 512))
        must(pwrite(fd, vector->iov_base, vector->iov_len / 2, offset));
    return end_step(fate, -1);
}

EXPORT int renameat(int from_fd, const char *from, int to_fd, const char *to)
{
    enum fate fate = begin_step("rename", to_fd);
    return (int)end_step(fate, fate == SUCCEED ? renameat2(from_fd, from, to_fd, to, 0) : -1);
}

EXPORT int unlinkat(int fd, const char *name, int flags)
{
    enum fate fate = begin_step("remove", fd);
    return (int)end_step(fate, fate == SUCCEED ? syscall(SYS_unlinkat, fd, name, flags) : -1);
}

EXPORT int mkdirat(int fd, const char *name, mode_t mode)
{
    enum fate fate = begin_step("mkdir", fd);
    return (int)end_step(fate, fate == SUCCEED ? syscall(SYS_mkdirat, fd, name, mode) : -1);
}

EXPORT int fallocate(int fd, int mode, off_t offset, off_t length)
{
    enum fate fate = begin_step("allocate", fd);
    return (int)end_step(fate,
                         fate == SUCCEED ? syscall(SYS_fallocate, fd, mode, offset, length) : -1);
}

/* Cutting off what a failed sync dropped makes the file sound again. */
EXPORT int ftruncate(int fd, off_t length)
{
    enum fate fate = begin_step("truncate", fd);
    if (fate == SUCCEED && syscall(SYS_unlinkat, folder(), name_of(fd, ".failed").text, 0) < 0 &&
        errno != ENOENT)
        abort();
    return (int)end_step(fate, fate == SUCCEED ? syscall(SYS_ftruncate, fd, length) : -1);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

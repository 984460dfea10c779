#include "volume/disk.h"

#include "base/io.h"
#include "base/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define LARGEST_DEFAULT_RESERVE SFS_GIB
#define LARGEST_ALLOWANCE (16 * SFS_MIB)
#define BLOCK_SIZE (4 * SFS_KIB) /* the least that a write is taken to need */
#define TRIAL_FILE SFS_SCRATCH_DIRECTORY "/trial"
enum { TRIAL_PAUSE_MS = 3000 };

struct disk_file {
    struct sfs_volume_file file;
    int fd;
};

static int fd_of(const struct sfs_volume_file *file)
{
    return SFS_CONTAINER(file, struct disk_file, file)->fd;
}

static void set_state(struct sfs_disk *disk, enum sfs_disk_state state, const char *why)
{
    static const char *const news[] = {[SFS_DISK_SOUND] = "works again",
                                       [SFS_DISK_READ_ONLY] = "takes no writes: ",
                                       [SFS_DISK_FAILED] = "has failed: "};
    SFS_LOCKED(&disk->lock);
    if (disk->state == state)
        return;
    sfs_error_set(&disk->trouble, EIO, "%s", why);
    disk->troubled_ms = sfs_now_ms();
    disk->state = state;
    sfs_log("the disk %s %s%s", disk->path, news[state], why);
}

void sfs_disk_mark(struct sfs_disk *disk, enum sfs_disk_state state, const struct sfs_error *why)
{
    if (state > disk->state)
        set_state(disk, state, why->message);
}

struct sfs_error sfs_disk_trouble(struct sfs_disk *disk)
{
    SFS_LOCKED(&disk->lock);
    return disk->trouble;
}

static bool is_shortage(int code)
{
    return code == ENOSPC || code == EDQUOT || code == EFBIG || code == EMFILE || code == ENFILE ||
           code == ENOMEM;
}

int sfs_disk_blame_write(struct sfs_disk *disk, struct sfs_error *err)
{
    if (is_shortage(err->code) || err->code == EEXIST)
        return -1;
    sfs_disk_mark(disk, SFS_DISK_READ_ONLY, err);
    err->code = EIO;
    return SFS_FAIL_WITHIN(err, "the disk %s", disk->path);
}

/* Whatever a dying device calls it, for the reader the file is damaged. */
static int blame_read(struct sfs_error *err)
{
    if (err->code == ENODEV || err->code == ENXIO || err->code == ESTALE || err->code == ENOTCONN ||
        err->code == EBADF)
        err->code = EIO;
    return -1;
}

static struct sfs_space get_space(struct sfs_volume *volume)
{
    const struct sfs_disk *disk = sfs_disk_of(volume);
    struct statvfs figures;
    if (fstatvfs(disk->fd, &figures) < 0)
        return (struct sfs_space){0};
    /* Some filesystems, such as ramfs, do not tell their size. */
    if (figures.f_blocks == 0)
        return (struct sfs_space){.room = UINT32_MAX};
    uint64_t available = figures.f_bavail * figures.f_frsize;
    return (struct sfs_space){figures.f_blocks * figures.f_frsize,
                              (figures.f_blocks - figures.f_bfree) * figures.f_frsize,
                              available - MIN(available, disk->reserve)};
}

/* Far from the reserve, one look at the free space serves many writes. */
static bool begin_write(struct sfs_disk *disk, uint64_t length)
{
    SFS_LOCKED(&disk->lock);
    if (disk->allowance < length) {
        struct sfs_space space = get_space(&disk->volume);
        uint64_t room = space.room - MIN(space.room, disk->in_flight);
        /* A disk that tells nothing has failed, and the write will say how. */
        if (room < length && space.size > 0)
            return false;
        disk->allowance = length + MIN((room - MIN(room, length)) / 4, LARGEST_ALLOWANCE);
    }
    disk->allowance -= length;
    disk->in_flight += length;
    return true;
}

static void end_write(struct sfs_disk *disk, uint64_t length)
{
    SFS_LOCKED(&disk->lock);
    disk->in_flight -= length;
}

static int write_at(struct sfs_volume_file *file, struct iovec *vector, int count, uint64_t offset,
                    struct sfs_error *err)
{
    struct sfs_disk *disk = sfs_disk_of(file->volume);
    uint64_t length = 0;
    for (int i = 0; i < count; i++)
        length += vector[i].iov_len;
    length = roundup(length, BLOCK_SIZE);
    if (!begin_write(disk, length))
        return SFS_FAIL(err, ENOSPC,
                        "cannot write %s: No space left on device; the disk %s keeps its last "
                        "%" PRIu64 " bytes free (--reserve)",
                        file->name, disk->path, disk->reserve);
    int result = sfs_write_vector_at(fd_of(file), vector, count, offset, file->name, err);
    end_write(disk, length);
    return result < 0 ? sfs_disk_blame_write(disk, err) : 0;
}

static int read_at(struct sfs_volume_file *file, struct iovec *vector, int count, uint64_t offset,
                   struct sfs_error *err)
{
    return sfs_read_vector_at(fd_of(file), vector, count, offset, file->name, err) < 0
               ? blame_read(err)
               : 0;
}

static int get_size(struct sfs_volume_file *file, uint64_t *size, struct sfs_error *err)
{
    return sfs_file_size(fd_of(file), file->name, size, err) < 0 ? blame_read(err) : 0;
}

static struct sfs_volume_file *open_file(struct sfs_volume *volume, const char *name,
                                         struct sfs_open_options opening, struct sfs_error *err)
{
    static const int flags[] = {[SFS_OPEN_READ] = O_RDONLY,
                                [SFS_OPEN_NEW] = O_RDWR | O_CREAT | O_EXCL,
                                [SFS_OPEN_REPLACE] = O_RDWR | O_CREAT | O_TRUNC,
                                [SFS_OPEN_CHANGE] = O_RDWR,
                                [SFS_OPEN_CHANGE_OR_MAKE] = O_RDWR | O_CREAT};
    struct sfs_disk *disk = sfs_disk_of(volume);
    struct disk_file *open = sfs_calloc(1, sizeof *open, err);
    if (!open)
        return NULL;
    open->file.volume = volume;
    (void)snprintf(open->file.name, sizeof open->file.name, "%s", name);
    if ((open->fd = sfs_open(disk->fd, name, flags[opening.mode], err)) >= 0)
        return &open->file;
    bool is_missing = opening.mode == SFS_OPEN_CHANGE && err->code == ENOENT;
    (void)(opening.mode == SFS_OPEN_READ || is_missing ? blame_read(err)
                                                       : sfs_disk_blame_write(disk, err));
    free(open);
    return NULL;
}

static int finish(struct sfs_volume_file *file, struct sfs_error *err)
{
    return sfs_close_written(&SFS_CONTAINER(file, struct disk_file, file)->fd, file->name, err) < 0
               ? sfs_disk_blame_write(sfs_disk_of(file->volume), err)
               : 0;
}

static void close_file(struct sfs_volume_file *file)
{
    struct disk_file *open = SFS_CONTAINER(file, struct disk_file, file);
    sfs_scope_close(&open->fd);
    free(open);
}

static int sync_name(struct sfs_volume *volume, const char *name, struct sfs_error *err)
{
    struct sfs_disk *disk = sfs_disk_of(volume);
    return sfs_sync_path(disk->fd, name, err) < 0 ? sfs_disk_blame_write(disk, err) : 0;
}

static int remove_name(struct sfs_volume *volume, const char *name, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    (void)wait;
    return sfs_remove(sfs_disk_of(volume)->fd, name, err);
}

struct listing {
    sfs_volume_name_fn *visit;
    void *context;
};

static int pass_name(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd;
    const struct listing *listing = context;
    return listing->visit(listing->context, name, err);
}

static int list(struct sfs_volume *volume, const char *directory, sfs_volume_name_fn *visit,
                void *context, const struct sfs_wait *wait, struct sfs_error *err)
{
    (void)wait;
    return sfs_list_directory(sfs_disk_of(volume)->fd, directory, pass_name,
                              &(struct listing){visit, context}, err);
}

struct sfs_disk *sfs_disk_new(const char *path, struct sfs_error *err)
{
    static const struct sfs_volume_kind kind = {.open = open_file,
                                                .size = get_size,
                                                .read_at = read_at,
                                                .write_at = write_at,
                                                .finish = finish,
                                                .close = close_file,
                                                .sync = sync_name,
                                                .remove = remove_name,
                                                .list = list,
                                                .space = get_space};
    size_t path_size = strlen(path) + 1;
    struct sfs_disk *disk = sfs_calloc(1, sizeof *disk + path_size, err);
    if (!disk)
        return NULL;
    *disk = (struct sfs_disk){{&kind, disk->path}, .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(disk->path, path, path_size);
    return disk;
}

int sfs_disk_open(struct sfs_disk *disk, uint64_t reserve, struct sfs_error *err)
{
    SFS_TRY(disk->fd = sfs_open(AT_FDCWD, disk->path, O_RDONLY | O_DIRECTORY, err));
    struct stat status;
    if (fstat(disk->fd, &status) < 0)
        return SFS_FAIL_ERRNO(err, "cannot examine %s", disk->path);
    disk->device = status.st_dev;
    disk->inode = status.st_ino;
    disk->reserve = reserve == SFS_DEFAULT_RESERVE
                        ? MIN(sfs_disk_space(disk).size / 100, LARGEST_DEFAULT_RESERVE)
                        : reserve;
    return 0;
}

void sfs_disk_free(struct sfs_disk *disk)
{
    sfs_scope_close(&disk->fd);
    free(disk);
}

static int try_reading(const struct sfs_disk *disk, const char *name, struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(disk->fd, name, O_RDONLY, err);
    return fd < 0 ? -1 : sfs_read_at(fd, &(char){0}, 1, 0, name, err);
}

static int try_writing(const struct sfs_disk *disk, struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(disk->fd, TRIAL_FILE, O_WRONLY | O_CREAT | O_TRUNC, err);
    SFS_TRY(fd);
    SFS_TRY(sfs_remove(disk->fd, TRIAL_FILE, err));
    return sfs_write_at(fd, "", 1, 0, TRIAL_FILE, err) ?: sfs_sync(fd, TRIAL_FILE, err);
}

static bool is_trial_due(struct sfs_disk *disk)
{
    SFS_LOCKED(&disk->lock);
    bool is_due = sfs_now_ms() - disk->troubled_ms >= TRIAL_PAUSE_MS;
    if (is_due)
        disk->troubled_ms = sfs_now_ms();
    return is_due;
}

void sfs_disk_examine(struct sfs_disk *disk, const char *witness)
{
    struct sfs_error err;
    struct statvfs figures;
    if (disk->fd < 0)
        return;
    if (try_reading(disk, witness, &err) < 0) {
        if (!is_shortage(err.code))
            set_state(disk, SFS_DISK_FAILED, err.message);
    } else if (fstatvfs(disk->fd, &figures) == 0 && (figures.f_flag & ST_RDONLY)) {
        set_state(disk, SFS_DISK_READ_ONLY, "its filesystem is mounted read-only");
    } else if (disk->state != SFS_DISK_SOUND && is_trial_due(disk)) {
        bool works = try_writing(disk, &err) == 0 || err.code == ENOSPC;
        set_state(disk, works ? SFS_DISK_SOUND : SFS_DISK_READ_ONLY, works ? "" : err.message);
    }
}

int sfs_disk_make_directory(struct sfs_disk *disk, const char *name, struct sfs_error *err)
{
    return sfs_make_directory(disk->fd, name, err) < 0 ? sfs_disk_blame_write(disk, err) : 0;
}

bool sfs_disk_has(const struct sfs_disk *disk, const char *name)
{
    return faccessat(disk->fd, name, F_OK, 0) == 0;
}

int sfs_disk_rename(struct sfs_disk *disk, const char *from, const char *to, struct sfs_error *err)
{
    if (renameat(disk->fd, from, disk->fd, to) == 0)
        return 0;
    sfs_error_from_errno(err, "cannot rename %s", from);
    return sfs_disk_blame_write(disk, err);
}

int sfs_disk_sync_all(struct sfs_disk *disk, struct sfs_error *err)
{
    if (syncfs(disk->fd) == 0)
        return 0;
    sfs_error_from_errno(err, "cannot sync the store");
    return sfs_disk_blame_write(disk, err);
}

int sfs_disk_resize(struct sfs_volume_file *file, uint64_t size, struct sfs_error *err)
{
    return ftruncate(fd_of(file), (off_t)size) < 0
               ? SFS_FAIL_ERRNO(err, "cannot resize %s", file->name)
               : 0;
}

int sfs_disk_punch_hole(struct sfs_volume_file *file, uint64_t start, uint64_t end,
                        struct sfs_error *err)
{
    return fallocate(fd_of(file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                     (off_t)(end - start)) < 0
               ? SFS_FAIL_ERRNO(err, "cannot free space in %s", file->name)
               : 0;
}

bool sfs_disk_file_is_removed(const struct sfs_volume_file *file)
{
    struct stat status;
    return fstat(fd_of(file), &status) < 0 || status.st_nlink == 0;
}

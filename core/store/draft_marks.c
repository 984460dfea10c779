/* A mark is a symbolic link whose target is the draft's name, with a slash after a folder's: one
 * call makes it whole, and it takes no data block. */
#include "store/draft_marks.h"

#include "base/io.h"
#include "model/names.h"

#include <inttypes.h>
#include <stdio.h>

#define DIRECTORY "drafts"
enum { ID_DIGITS = 16 };

struct path {
    char text[64];
};

static struct path path_of(uint64_t shuffle, uint64_t attempt, const char *suffix)
{
    struct path path;
    (void)snprintf(path.text, sizeof path.text, DIRECTORY "/%016" PRIx64 "-%016" PRIx64 "%s",
                   shuffle, attempt, suffix);
    return path;
}

static int set_on(void *context, struct sfs_disk *disk, struct sfs_error *err)
{
    const struct sfs_draft_mark *mark = context;
    struct path path = path_of(mark->shuffle, mark->attempt, "");
    char target[SFS_NAME_SIZE + 1];
    (void)snprintf(target, sizeof target, "%s%s", mark->name, mark->is_folder ? "/" : "");
    if (symlinkat(target, disk->fd, path.text) == 0)
        return 0;
    if (errno == ENOENT)
        SFS_TRY(sfs_make_directory(disk->fd, DIRECTORY, err));
    struct path fresh = path_of(mark->shuffle, mark->attempt, ".new");
    if (symlinkat(target, disk->fd, fresh.text) < 0 ||
        renameat(disk->fd, fresh.text, disk->fd, path.text) < 0)
        return SFS_FAIL_ERRNO(err, "cannot write %s", path.text);
    return 0;
}

int sfs_draft_mark_set(struct sfs_disks *disks, struct sfs_draft_mark mark, struct sfs_error *err)
{
    return sfs_disks_write_any(disks, set_on, &mark, err);
}

void sfs_draft_mark_remove(struct sfs_disks *disks, uint64_t shuffle, uint64_t attempt)
{
    struct sfs_error ignored; /* a mark that stays only brings back a hidden, failed draft */
    for (size_t i = 0; i < disks->count; i++)
        (void)sfs_remove(disks->each[i]->fd, path_of(shuffle, attempt, "").text, &ignored);
}

static int sync_on(void *context, struct sfs_disk *disk, struct sfs_error *err)
{
    (void)context;
    return sfs_disk_has(disk, DIRECTORY) ? sfs_sync_path(disk->fd, DIRECTORY, err) : 0;
}

int sfs_draft_marks_sync(struct sfs_disks *disks, struct sfs_error *err)
{
    return sfs_disks_write_all(disks, sync_on, NULL, err);
}

struct listing {
    sfs_draft_mark_fn *visit;
    void *context;
};

static int read_mark(void *context, int dir_fd, const char *file, struct sfs_error *err)
{
    const struct listing *listing = context;
    char name[SFS_NAME_SIZE + 1] = "", *end;
    struct sfs_draft_mark mark = {.shuffle = strtoull(file, &end, 16), .name = name};
    if (end == file + ID_DIGITS && *end == '-')
        mark.attempt = strtoull(end + 1, &end, 16);
    ssize_t length = mark.attempt && !*end ? readlinkat(dir_fd, file, name, sizeof name - 1) : -1;
    mark.is_folder = length > 0 && name[length - 1] == '/';
    if (mark.is_folder)
        name[length - 1] = '\0';
    if (length >= 0 && sfs_is_draft_name(name))
        return listing->visit(listing->context, mark, err);
    sfs_discard(dir_fd, file);
    return 0;
}

int sfs_draft_marks_list(const struct sfs_disks *disks, sfs_draft_mark_fn *visit, void *context,
                         struct sfs_error *err)
{
    for (size_t i = 0; i < disks->count; i++)
        if (sfs_disk_has(disks->each[i], DIRECTORY))
            SFS_TRY(sfs_list_directory(disks->each[i]->fd, DIRECTORY, read_mark,
                                       &(struct listing){visit, context}, err));
    return 0;
}

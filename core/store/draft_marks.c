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

int sfs_draft_mark_set(int store_fd, struct sfs_draft_mark mark, struct sfs_error *err)
{
    struct path path = path_of(mark.shuffle, mark.attempt, "");
    char target[SFS_NAME_SIZE + 1];
    (void)snprintf(target, sizeof target, "%s%s", mark.name, mark.is_folder ? "/" : "");
    if (symlinkat(target, store_fd, path.text) == 0)
        return 0;
    if (errno == ENOENT)
        SFS_TRY(sfs_make_directory(store_fd, DIRECTORY, err));
    struct path fresh = path_of(mark.shuffle, mark.attempt, ".new");
    if (symlinkat(target, store_fd, fresh.text) < 0 ||
        renameat(store_fd, fresh.text, store_fd, path.text) < 0)
        return SFS_FAIL_ERRNO(err, "cannot write %s", path.text);
    return 0;
}

void sfs_draft_mark_remove(int store_fd, uint64_t shuffle, uint64_t attempt)
{
    sfs_discard(store_fd, path_of(shuffle, attempt, "").text);
}

int sfs_draft_marks_sync(int store_fd, struct sfs_error *err)
{
    return sfs_sync_path(store_fd, DIRECTORY, err);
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
    if (length < 0 || !sfs_is_draft_name(name))
        return sfs_remove(dir_fd, file, err);
    return listing->visit(listing->context, mark, err);
}

int sfs_draft_marks_list(int store_fd, sfs_draft_mark_fn *visit, void *context,
                         struct sfs_error *err)
{
    if (faccessat(store_fd, DIRECTORY, F_OK, 0) < 0 && errno == ENOENT)
        return 0;
    return sfs_list_directory(store_fd, DIRECTORY, read_mark, &(struct listing){visit, context},
                              err);
}

#include "destination.h"

#include "base/hash.h"
#include "base/text.h"
#include "record/format.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define SUCCESS "_SUCCESS"

static bool exists(int dir_fd, const char *name)
{
    return faccessat(dir_fd, name, F_OK, 0) == 0;
}

static int make_folders(const char *path, struct sfs_error *err)
{
    SFS_AUTO_FREE char *start = sfs_slice_copy(sfs_slice_of(path), err);
    if (!start)
        return -1;
    /* Whatever goes wrong on the way shows at the last one. */
    for (char *slash = start; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(start, 0777);
    }
    if (mkdir(path, 0777) < 0 && errno != EEXIST)
        return SFS_FAIL_ERRNO(err, "cannot make the folder %s", path);
    return 0;
}

static int refuse_entry(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd;
    const struct sfs_destination *output = context;
    if (strcmp(name, SFS_WORK_FOLDER) == 0 || strcmp(name, "lost+found") == 0)
        return 0;
    return SFS_FAIL(err, ENOTEMPTY, "%s holds %s already; give a folder that is new or empty",
                    output->path, name);
}

static int check_is_free(struct sfs_destination *output, bool may_resume, struct sfs_error *err)
{
    if (!exists(output->fd, SFS_WORK_FOLDER "/plan"))
        return sfs_list_directory(output->fd, ".", refuse_entry, output, err);
    return may_resume ? 0
                      : SFS_FAIL(err, ENOTEMPTY,
                                 "%s is the output of a run; give a folder that is new or empty",
                                 output->path);
}

int sfs_destination_open(struct sfs_destination *output, const char *path,
                         const struct sfs_settings *settings, bool may_resume,
                         struct sfs_error *err)
{
    output->path = path;
    output->extension = sfs_format_of(settings->format)->extension;
    SFS_TRY(make_folders(path, err));
    SFS_TRY(output->fd = sfs_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, err));
    SFS_TRY(check_is_free(output, may_resume, err));
    if (sfs_make_directory(output->fd, SFS_WORK_FOLDER, err) < 0 ||
        (output->work_fd = sfs_open(output->fd, SFS_WORK_FOLDER, O_RDONLY | O_DIRECTORY, err)) <
            0 ||
        (output->lock_fd = sfs_open(output->work_fd, "lock", O_RDWR | O_CREAT, err)) < 0)
        return SFS_FAIL_WITHIN(err, "%s", path);
    /* Some shared filesystems have no locks. */
    if (flock(output->lock_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return SFS_FAIL(err, EBUSY, "another shufflefs is writing to %s", path);
    output->has_leftovers = exists(output->work_fd, "drafts");
    return check_is_free(output, may_resume, err);
}

void sfs_destination_close(struct sfs_destination *output)
{
    sfs_scope_close(&output->fd);
    sfs_scope_close(&output->work_fd);
    sfs_scope_close(&output->lock_fd);
    free(output->drafts);
    *output = SFS_NO_DESTINATION;
}

int sfs_destination_make_drafts(struct sfs_destination *output, struct sfs_error *err)
{
    uint64_t id;
    SFS_TRY(sfs_random_id(&id, err));
    SFS_TRY(sfs_make_directory(output->work_fd, "drafts", err));
    SFS_TRY(sfs_empty_directory(output->work_fd, "drafts", err));
    SFS_AUTO_BUFFER struct sfs_buffer path = {0};
    sfs_buffer_printf(&path, "%s/" SFS_WORK_FOLDER "/drafts/%016" PRIx64, output->path, id);
    if (sfs_buffer_check(&path, err) < 0 ||
        !(output->drafts = sfs_slice_copy(sfs_buffer_slice(&path), err)))
        return -1;
    return sfs_make_directory(AT_FDCWD, output->drafts, err);
}

bool sfs_destination_is_unfinished(const char *path)
{
    SFS_AUTO_FD int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && exists(fd, SFS_WORK_FOLDER) && !exists(fd, SUCCESS);
}

static bool is_part(const char *name, const char *extension)
{
    if (strncmp(name, "part-", 5) != 0)
        return false;
    size_t digits = strspn(name + 5, "0123456789");
    return digits >= 5 && name[5 + digits] == '.' && strcmp(name + 6 + digits, extension) == 0;
}

struct tally {
    const char *extension;
    uint64_t count;
};

static int count_part(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd, (void)err;
    struct tally *tally = context;
    tally->count += is_part(name, tally->extension);
    return 0;
}

static int print_part_count(const struct sfs_destination *output, struct sfs_buffer *out,
                            struct sfs_error *err)
{
    struct tally tally = {output->extension};
    SFS_TRY(sfs_list_directory(output->fd, ".", count_part, &tally, err));
    sfs_buffer_printf(out, "%" PRIu64 "\n", tally.count);
    return sfs_buffer_check(out, err);
}

bool sfs_destination_has_succeeded(const struct sfs_destination *output)
{
    return exists(output->fd, SUCCESS);
}

int sfs_destination_is_whole(const struct sfs_destination *output, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer then = {0};
    SFS_AUTO_BUFFER struct sfs_buffer now = {0};
    if (!sfs_destination_has_succeeded(output))
        return 0;
    if (sfs_read_file(output->work_fd, "parts", SFS_KIB, &then, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    SFS_TRY(print_part_count(output, &now, err));
    return sfs_slice_equal(sfs_buffer_slice(&then), sfs_buffer_slice(&now));
}

static int refuse_packed_part(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    const struct sfs_destination *output = context;
    const char *ending = strrchr(name, '.');
    char part[NAME_MAX + 1];
    (void)snprintf(part, sizeof part, "%.*s", ending ? (int)(ending - name) : 0, name);
    if (!is_part(part, output->extension) || exists(dir_fd, part))
        return 0;
    return SFS_FAIL(err, EEXIST,
                    "%s holds %s in place of %s, and would have those records twice; unpack or "
                    "remove it, or give another folder",
                    output->path, name, part);
}

int sfs_destination_check_none_is_packed(const struct sfs_destination *output,
                                         struct sfs_error *err)
{
    return sfs_list_directory(output->fd, ".", refuse_packed_part, (void *)output, err);
}

static int remove_file(int dir_fd, const char *name, struct sfs_error *err)
{
    if (unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT)
        return SFS_FAIL_ERRNO(err, "cannot remove %s", name);
    return 0;
}

static int remove_part(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    return is_part(name, context) ? remove_file(dir_fd, name, err) : 0;
}

static int refuse_part(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    const struct sfs_destination *output = context;
    return is_part(name, output->extension) ? refuse_entry(context, dir_fd, name, err) : 0;
}

int sfs_destination_clear(const struct sfs_destination *output, const char *extension,
                          struct sfs_error *err)
{
    if (strcmp(extension, output->extension) != 0)
        SFS_TRY(sfs_list_directory(output->fd, ".", refuse_part, (void *)output, err));
    SFS_TRY(remove_file(output->fd, SUCCESS, err));
    SFS_TRY(remove_file(output->work_fd, "parts", err));
    SFS_TRY(sfs_list_directory(output->fd, ".", remove_part, (void *)extension, err));
    return sfs_sync(output->fd, output->path, err);
}

static int publish(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    const struct sfs_destination *output = context;
    if (renameat(dir_fd, name, output->fd, name) < 0)
        return SFS_FAIL_ERRNO(err, "cannot make %s/%s", output->path, name);
    return 0;
}

int sfs_destination_publish_drafts(const struct sfs_destination *output, struct sfs_error *err)
{
    return sfs_list_directory(AT_FDCWD, output->drafts, publish, (void *)output, err);
}

int sfs_destination_succeed(const struct sfs_destination *output, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer count = {0};
    SFS_TRY(sfs_sync(output->fd, output->path, err));
    SFS_TRY(print_part_count(output, &count, err));
    SFS_TRY(sfs_replace_file(output->work_fd, "parts", sfs_buffer_slice(&count), err));
    SFS_AUTO_FD int fd = sfs_create_file(output->fd, SUCCESS, err);
    SFS_TRY(fd);
    SFS_TRY(sfs_close_written(&fd, SUCCESS, err));
    return sfs_sync(output->fd, output->path, err);
}

int sfs_destination_clean(const struct sfs_destination *output, struct sfs_error *err)
{
    /* Half a store would be refused as damaged. */
    SFS_TRY(sfs_remove(output->work_fd, "drafts/store", err));
    if (renameat(output->work_fd, "store", output->work_fd, "drafts/store") < 0 && errno != ENOENT)
        return SFS_FAIL_ERRNO(err, "cannot remove the store in %s", output->path);
    return sfs_remove(output->work_fd, "drafts", err);
}

void sfs_part_name(const struct sfs_settings *settings, uint32_t partition,
                   char name[SFS_NAME_SIZE])
{
    int width = 5 + (settings->partitions > 100000) + (settings->partitions > 1000000);
    (void)snprintf(name, SFS_NAME_SIZE, "part-%0*" PRIu32 ".%s", width, partition,
                   sfs_format_of(settings->format)->extension);
}

int sfs_create_file(int dir_fd, const char *name, struct sfs_error *err)
{
    int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd < 0 ? SFS_FAIL_ERRNO(err, "cannot make %s", name) : fd;
}

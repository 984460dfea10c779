#include "base/io.h"

#include "base/log.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

int sfs_open(int dir_fd, const char *name, int flags, struct sfs_error *err)
{
    int fd = (int)TEMP_FAILURE_RETRY(openat(dir_fd, name, flags | O_CLOEXEC, 0600));
    return fd < 0 ? SFS_FAIL_ERRNO(err, "cannot open %s", name) : fd;
}

int sfs_make_directory(int dir_fd, const char *name, struct sfs_error *err)
{
    if (mkdirat(dir_fd, name, 0700) < 0 && errno != EEXIST)
        return SFS_FAIL_ERRNO(err, "cannot make the directory %s", name);
    return 0;
}

/* Takes `done` bytes off the front. */
static void advance(struct iovec **vector, int *count, size_t done)
{
    for (; *count > 0 && done >= (*vector)->iov_len; ++*vector, --*count)
        done -= (*vector)->iov_len;
    if (*count > 0)
        **vector = (struct iovec){(char *)(*vector)->iov_base + done, (*vector)->iov_len - done};
}

int sfs_read_vector_at(int fd, struct iovec *vector, int count, uint64_t offset, const char *name,
                       struct sfs_error *err)
{
    while (count > 0) {
        ssize_t got = TEMP_FAILURE_RETRY(preadv(fd, vector, count, (off_t)offset));
        if (got < 0)
            return SFS_FAIL_ERRNO(err, "cannot read %s", name);
        if (got == 0)
            return SFS_FAIL(err, EIO, "%s is cut short", name);
        offset += (size_t)got;
        advance(&vector, &count, (size_t)got);
    }
    return 0;
}

int sfs_read_at(int fd, void *bytes, size_t length, uint64_t offset, const char *name,
                struct sfs_error *err)
{
    return sfs_read_vector_at(fd, &(struct iovec){bytes, length}, length > 0, offset, name, err);
}

int sfs_write_vector_at(int fd, struct iovec *vector, int count, uint64_t offset, const char *name,
                        struct sfs_error *err)
{
    while (count > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(pwritev(fd, vector, count, (off_t)offset));
        if (written < 0)
            return SFS_FAIL_ERRNO(err, "cannot write %s", name);
        offset += (size_t)written;
        advance(&vector, &count, (size_t)written);
    }
    return 0;
}

int sfs_write_at(int fd, const void *bytes, size_t length, uint64_t offset, const char *name,
                 struct sfs_error *err)
{
    struct iovec whole = {(void *)bytes, length};
    return sfs_write_vector_at(fd, &whole, length > 0, offset, name, err);
}

int sfs_write_all(int fd, struct sfs_slice bytes, const char *name, struct sfs_error *err)
{
    while (bytes.length > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.bytes, bytes.length));
        if (written < 0)
            return SFS_FAIL_ERRNO(err, "cannot write %s", name);
        bytes = sfs_slice_after(bytes, (size_t)written);
    }
    return 0;
}

int sfs_read_rest(int fd, size_t limit, struct sfs_buffer *out, const char *name,
                  struct sfs_error *err)
{
    for (size_t start = out->length; out->length - start <= limit;) {
        char *room = sfs_buffer_room(out, 4 * SFS_KIB);
        if (!room)
            return SFS_FAIL_MEMORY(err);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, out->capacity - out->length));
        if (got <= 0)
            return got < 0 ? SFS_FAIL_ERRNO(err, "cannot read %s", name) : 0;
        out->length += (size_t)got;
    }
    return SFS_FAIL(err, EFBIG, "%s is longer than %zu bytes", name, limit);
}

int sfs_read_file(int dir_fd, const char *name, size_t limit, struct sfs_buffer *out,
                  struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(dir_fd, name, O_RDONLY, err);
    return fd < 0 ? -1 : sfs_read_rest(fd, limit, out, name, err);
}

int sfs_file_size(int fd, const char *name, uint64_t *size, struct sfs_error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return SFS_FAIL_ERRNO(err, "cannot examine %s", name);
    *size = (uint64_t)status.st_size;
    return 0;
}

int sfs_sync(int fd, const char *name, struct sfs_error *err)
{
    return fsync(fd) < 0 ? SFS_FAIL_ERRNO(err, "cannot sync %s", name) : 0;
}

int sfs_sync_path(int dir_fd, const char *name, struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(dir_fd, name, O_RDONLY, err);
    return fd < 0 ? -1 : sfs_sync(fd, name, err);
}

int sfs_close_written(int *fd, const char *name, struct sfs_error *err)
{
    return close(sfs_take_fd(fd)) < 0 ? SFS_FAIL_ERRNO(err, "cannot write %s", name) : 0;
}

static int write_and_rename(int dir_fd, const char *temporary, const char *name,
                            struct sfs_slice content, struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(dir_fd, temporary, O_WRONLY | O_CREAT | O_TRUNC, err);
    SFS_TRY(fd);
    SFS_TRY(sfs_write_at(fd, content.bytes, content.length, 0, temporary, err));
    SFS_TRY(sfs_sync(fd, temporary, err));
    SFS_TRY(sfs_close_written(&fd, temporary, err));
    if (renameat(dir_fd, temporary, dir_fd, name) < 0)
        return SFS_FAIL_ERRNO(err, "cannot replace %s", name);
    return 0;
}

int sfs_replace_file(int dir_fd, const char *name, struct sfs_slice content, struct sfs_error *err)
{
    char temporary[NAME_MAX + 1];
    (void)snprintf(temporary, sizeof temporary, "%s.new", name);
    if (write_and_rename(dir_fd, temporary, name, content, err) < 0) {
        sfs_discard(dir_fd, temporary);
        return -1;
    }
    return sfs_sync(dir_fd, name, err);
}

int sfs_list_directory(int dir_fd, const char *name, sfs_visit_fn *visit, void *context,
                       struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(dir_fd, name, O_RDONLY | O_DIRECTORY, err);
    SFS_TRY(fd);
    DIR *directory = fdopendir(fd);
    if (!directory)
        return SFS_FAIL_ERRNO(err, "cannot list %s", name);
    int listed_fd = sfs_take_fd(&fd), result = 0;
    while (result == 0) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            result = errno ? SFS_FAIL_ERRNO(err, "cannot list %s", name) : 0;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = visit(context, listed_fd, entry->d_name, err);
    }
    (void)closedir(directory);
    return result;
}

static int remove_entry(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)context;
    return sfs_remove(dir_fd, name, err);
}

int sfs_empty_directory(int dir_fd, const char *name, struct sfs_error *err)
{
    return sfs_list_directory(dir_fd, name, remove_entry, NULL, err);
}

int sfs_remove(int dir_fd, const char *name, struct sfs_error *err)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno == EISDIR) {
        if (sfs_empty_directory(dir_fd, name, err) < 0)
            return err->code == ENOENT ? 0 : -1;
        if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
            return 0;
    }
    return SFS_FAIL_ERRNO(err, "cannot remove %s", name);
}

void sfs_discard(int dir_fd, const char *name)
{
    struct sfs_error err;
    if (sfs_remove(dir_fd, name, &err) < 0)
        sfs_log("%s", err.message);
}

/* File I/O that finishes or fails, and names the file when it fails. */
#pragma once

#include "base/buffer.h"

#include <fcntl.h>
#include <sys/uio.h>

/* Returns a close-on-exec descriptor. New files are private to the user. */
int sfs_open(int dir_fd, const char *name, int flags, struct sfs_error *err);
/* Succeeds if the directory is there already. */
int sfs_make_directory(int dir_fd, const char *name, struct sfs_error *err);

/* A file that ends early is EIO. */
int sfs_read_at(int fd, void *bytes, size_t length, uint64_t offset, const char *name,
                struct sfs_error *err);
int sfs_write_at(int fd, const void *bytes, size_t length, uint64_t offset, const char *name,
                 struct sfs_error *err);
/* These two use up the vector. */
int sfs_read_vector_at(int fd, struct iovec *vector, int count, uint64_t offset, const char *name,
                       struct sfs_error *err);
int sfs_write_vector_at(int fd, struct iovec *vector, int count, uint64_t offset, const char *name,
                        struct sfs_error *err);
/* At the descriptor's own position; also for pipes. */
int sfs_write_all(int fd, struct sfs_slice bytes, const char *name, struct sfs_error *err);

/* Appends what remains to be read; EFBIG past `limit` bytes. */
int sfs_read_rest(int fd, size_t limit, struct sfs_buffer *out, const char *name,
                  struct sfs_error *err);
int sfs_read_file(int dir_fd, const char *name, size_t limit, struct sfs_buffer *out,
                  struct sfs_error *err);

int sfs_file_size(int fd, const char *name, uint64_t *size, struct sfs_error *err);
int sfs_sync(int fd, const char *name, struct sfs_error *err);
/* Opens, syncs and closes a file or directory. */
int sfs_sync_path(int dir_fd, const char *name, struct sfs_error *err);
/* Closes a written file, which can report a failed write, and sets *fd to -1. */
int sfs_close_written(int *fd, const char *name, struct sfs_error *err);

/* Replaces a file atomically and durably. */
int sfs_replace_file(int dir_fd, const char *name, struct sfs_slice content, struct sfs_error *err);

/* Calls `visit` for each entry but . and .., and stops at its first failure. */
typedef int sfs_visit_fn(void *context, int dir_fd, const char *name, struct sfs_error *err);
int sfs_list_directory(int dir_fd, const char *name, sfs_visit_fn *visit, void *context,
                       struct sfs_error *err);

int sfs_empty_directory(int dir_fd, const char *name, struct sfs_error *err);
/* Removes a file or a whole tree; succeeds if there is none. */
int sfs_remove(int dir_fd, const char *name, struct sfs_error *err);
/* The same where nothing depends on it: a failure is only logged. */
void sfs_discard(int dir_fd, const char *name);

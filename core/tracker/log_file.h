/* The framing of tracker.log: a header, then numbered records with checksums. The header says how
 * much is durable, so that damage there is told from a tail that a crash tore. */
#pragma once

#include "base/buffer.h"

#define SFS_LOG_FILE "tracker.log"
enum { SFS_LOG_HEADER_SIZE = 32 };

void sfs_log_header_encode(char header[SFS_LOG_HEADER_SIZE], int format, uint64_t durable_length);
void sfs_log_record_encode(struct sfs_buffer *out, uint64_t number, struct sfs_slice body);

struct sfs_log_reader {
    int fd, format;
    uint64_t size, durable_length;
    uint64_t offset; /* just past the last record that was read */
    uint64_t number; /* of that record */
    struct sfs_buffer record;
};

#define SFS_NO_LOG_READER ((struct sfs_log_reader){.fd = -1})
#define SFS_AUTO_LOG_READER SFS_AUTO(sfs_log_reader_close)

/* ENOENT if there is no log. `flags` are those of open. */
int sfs_log_reader_open(struct sfs_log_reader *reader, int store_fd, int flags,
                        struct sfs_error *err);
void sfs_log_reader_close(struct sfs_log_reader *reader);
/* 1 for a record, whose body lasts until the next call, and 0 at the end or at a torn tail. */
int sfs_log_reader_next(struct sfs_log_reader *reader, struct sfs_slice *body,
                        struct sfs_error *err);

/* Turns a failure to read or replay the log into EIO that names it. Returns -1. */
int sfs_fail_reading_log(struct sfs_error *err);

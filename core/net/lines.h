/* A bounded pool of lines. A line carries one request at a time, and keeps its connections for the
 * next. Thread-safe. */
#pragma once

#include "base/wait.h"

#include <curl/curl.h>

struct sfs_line {
    CURL *easy;
    CURLM *multi; /* lets the waits of `easy` be cut into slices */
    char error[CURL_ERROR_SIZE];
    struct sfs_line *next;
};

struct sfs_lines {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    struct sfs_line *idle;
    size_t idle_count, lent_count, most_lent;
    long connections_each;
    uint64_t successes;
};

/* The lines will hold about this many descriptors at most. */
void sfs_lines_init(struct sfs_lines *lines, size_t descriptors);
/* None may be lent. */
void sfs_lines_destroy(struct sfs_lines *lines);

/* Waits while all are lent. Each success of a request that is ahead in the queue sets the deadline
 * of a patient wait to `timeout_ms` from then. */
struct sfs_line *sfs_line_take(struct sfs_lines *lines, struct sfs_wait *wait, int64_t timeout_ms,
                               struct sfs_error *err);
void sfs_line_return(struct sfs_lines *lines, struct sfs_line *line, bool succeeded);

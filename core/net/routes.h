/* What the server answers, apart from HTTP itself. Private to net/. */
#pragma once

#include "net/server.h"

/* A body that is produced as it is sent. */
struct sfs_body {
    uint64_t length;
    /* Fills all of `out` with the next bytes. */
    int (*produce)(struct sfs_body *stream, char *out, size_t length, struct sfs_error *err);
    void (*free)(struct sfs_body *stream);
};

/* One of the three is filled. */
struct sfs_answer {
    struct sfs_buffer body;
    struct sfs_body *stream;
    char moved_to[SFS_ADDRESS_SIZE];
};

/* `body` has been checked and has lost its checksum. */
int sfs_answer_blocks(const struct sfs_server_options *server, enum sfs_block_operation operation,
                      struct sfs_slice body, struct sfs_answer *answer, struct sfs_error *err);
/* `path` is JOB/MAP/R. */
int sfs_answer_named_block(const struct sfs_server_options *server, const char *path,
                           struct sfs_answer *answer, struct sfs_error *err);

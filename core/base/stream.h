/* The two ends of a stream of bytes, so that files, commands and shuffles can be joined. */
#pragma once

#include "base/io.h"

struct sfs_sink {
    int (*write)(void *context, struct sfs_slice bytes, struct sfs_error *err);
    void *context;
    bool is_prompt; /* it waits for a disk at most, and never for another program */
};

/* `pour` gives the sink all that there is, and stops at the sink's first failure. */
struct sfs_spring {
    int (*pour)(void *context, struct sfs_sink sink, struct sfs_error *err);
    void *context;
};

static inline int sfs_sink_write(struct sfs_sink sink, struct sfs_slice bytes,
                                 struct sfs_error *err)
{
    return sink.write(sink.context, bytes, err);
}

static inline int sfs_pour(struct sfs_spring spring, struct sfs_sink sink, struct sfs_error *err)
{
    return spring.pour(spring.context, sink, err);
}

struct sfs_named_fd {
    int fd;
    const char *name; /* for messages */
};

static inline int sfs_named_fd_write(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    const struct sfs_named_fd *file = context;
    return sfs_write_all(file->fd, bytes, file->name, err);
}

/* Borrows the file. */
static inline struct sfs_sink sfs_file_sink(struct sfs_named_fd *file)
{
    return (struct sfs_sink){sfs_named_fd_write, file};
}

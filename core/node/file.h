/* Blocks, maps and partitions as files. Content that has been removed is ESTALE. Thread-safe. */
#pragma once

#include "base/stream.h"
#include "node/catalog.h"
#include "read/reader.h"

/* Names bytes that never change. */
struct sfs_content {
    struct sfs_shuffle *shuffle;
    const char *map;     /* NULL for a partition */
    uint64_t identity;   /* tells it from others of its name: the map's content id, or the stamp */
    uint32_t first, end; /* blocks of the map, or the one partition */
    struct sfs_block_range file; /* within a partition of format=files; see partition_files.h */
};

struct sfs_file_facts {
    uint64_t size, time_ns;
};

/* A bundle starts with its list, so no file does. */
static inline bool sfs_content_is_bundled(const struct sfs_content *content)
{
    return content->file.offset > 0;
}

/* Goes by what the node last heard, so that an open file can be examined without the tracker.
 * ENODATA for a partition of a shuffle that is not complete. Without `compute`, EAGAIN for a
 * combined partition whose size is not known yet. */
int sfs_file_examine(struct sfs_read_context *reading, const struct sfs_content *content,
                     bool compute, struct sfs_file_facts *facts, const struct sfs_wait *wait,
                     struct sfs_error *err);
/* Drops what is cached of it. */
void sfs_file_forget(struct sfs_read_context *reading, const struct sfs_content *content);

struct sfs_file;

/* Moves no block data. */
struct sfs_file *sfs_file_open(struct sfs_read_context *reading, const struct sfs_content *content,
                               const struct sfs_wait *wait, struct sfs_error *err);
/* Accepts NULL. */
void sfs_file_close(struct sfs_file *file);

/* Whether a read may have to wait for a peer or a computation. */
bool sfs_file_may_block(struct sfs_file *file);
int sfs_file_read(struct sfs_file *file, struct sfs_read read, struct sfs_error *err);

/* Whether it is a combined or ordered partition. */
bool sfs_file_is_computed(const struct sfs_file *file);
/* All of such a one, as sfs_computed_pour gives it. */
int sfs_file_pour_computed(struct sfs_file *file, struct sfs_sink sink, const struct sfs_wait *wait,
                           struct sfs_error *err);

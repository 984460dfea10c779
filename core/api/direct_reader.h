/* Reads a block or a partition from a node in this process. Thread-safe. */
#pragma once

#include "node/file.h"
#include "node/node.h"

struct sfs_direct_reader {
    struct sfs_node *node;
    struct sfs_file *file;
    uint64_t size;
};

/* `map` is NULL for a partition. After a failure there is nothing to close. */
int sfs_direct_open(struct sfs_direct_reader *reader, struct sfs_node *node, const char *shuffle,
                    const char *map, uint32_t partition, struct sfs_error *err);
/* The bytes must lie within its size. */
int sfs_direct_read(const struct sfs_direct_reader *reader, void *bytes, size_t length,
                    uint64_t offset, struct sfs_error *err);
void sfs_direct_close(struct sfs_direct_reader *reader);

/* Gives the sink a whole partition, and keeps nothing of it. A prompt sink gets a computed one as
 * it is made, which saves writing it twice. */
int sfs_direct_pour(struct sfs_node *node, const char *shuffle, uint32_t partition,
                    struct sfs_sink sink, struct sfs_error *err);

/* Blocks, maps and partitions as files. These answer from what the node last heard, so refresh or
 * settle the job first. Content that has been removed since is ESTALE. */
#pragma once

#include "node/job.h"
#include "read/reader.h"

/* Names bytes that never change. */
struct sfs_content {
    const char *map;     /* NULL for a partition */
    uint64_t version;    /* the map's content id, or the shuffle's stamp */
    uint32_t first, end; /* blocks of the map; for a partition, `first` is its number */
};

struct sfs_file_facts {
    uint64_t size, time_ns;
};

/* ENODATA for a partition of a shuffle that is not complete. Without `compute_it`, EAGAIN for a
 * combined partition whose size is not known yet. */
int sfs_file_examine(struct sfs_job *job, const struct sfs_content *content, bool compute_it,
                     struct sfs_file_facts *facts, const struct sfs_wait *wait,
                     struct sfs_error *err);
/* Drops what is cached of it. */
void sfs_file_forget(struct sfs_job *job, const struct sfs_content *content);

struct sfs_file;

/* Moves no block data. */
struct sfs_file *sfs_file_open(struct sfs_job *job, const struct sfs_content *content,
                               const struct sfs_wait *wait, struct sfs_error *err);
/* Accepts NULL. */
void sfs_file_close(struct sfs_file *file);

/* Whether a read may have to wait for a peer or a computation. */
bool sfs_file_may_block(struct sfs_file *file);
int sfs_file_read(struct sfs_file *file, struct sfs_read read, struct sfs_error *err);

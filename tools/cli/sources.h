/* The input files of a job, each of which is a map. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

struct sfs_source {
    char *path, *map;
    uint64_t size;
    uint64_t stamp; /* changes whenever the file does */
    dev_t device;
    ino_t inode;
};

/* In the order of their maps' names. Zero-initialise it. */
struct sfs_sources {
    struct sfs_source *files;
    size_t count, capacity;
};

/* Takes files, and all below folders but for hidden names, the job's own output folder, and
 * `place`, which is its store or mount, or NULL. Warns of a file that has two paths. EINVAL if what
 * is named makes no job. */
int sfs_sources_find(struct sfs_sources *sources, char *const *paths, size_t path_count,
                     const char *output, const char *place, struct sfs_error *err);
void sfs_sources_free(struct sfs_sources *sources);

/* The format that their extensions tell. EINVAL if they disagree. */
const char *sfs_sources_format(const struct sfs_sources *sources, struct sfs_error *err);
/* A number that suits their size, and is the same on every machine. */
uint64_t sfs_sources_partitions(const struct sfs_sources *sources);
int sfs_sources_check_unchanged(const struct sfs_sources *sources, struct sfs_error *err);

/* `dt=1/part-0.csv` becomes `dt=1+part-0.csv`. Escapes keep the names of any two paths apart, and
 * keep a folder such as `..` from making the name a draft's. */
void sfs_spell_path(const char *path, struct sfs_buffer *out);

/* As a source has it; 0 if the file cannot be examined. */
uint64_t sfs_stamp_of_file(const char *path);

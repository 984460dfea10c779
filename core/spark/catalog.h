/* Where Spark's shuffle files lie below a directory, as of the last scan. A map's files are
 * scattered over sub-folders, even over disks, so only their names tie them together.
 * Thread-safe. */
#pragma once

#include "base/budget.h"
#include "base/buffer.h"
#include "spark/checksum.h"

#include <limits.h>

struct sfs_spark_map_id {
    uint64_t shuffle, map;
};

/* Absolute paths; empty for a file that is not there. */
struct sfs_spark_paths {
    char index[PATH_MAX], data[PATH_MAX], checksums[PATH_MAX];
    const struct sfs_spark_checksum *algorithm;
};

/* Shuffle or map ids, ascending. Zero-initialise it, and free `items`. */
struct sfs_spark_ids {
    uint64_t *items;
    size_t count, capacity;
};

static inline void sfs_spark_ids_free(struct sfs_spark_ids *ids)
{
    free(ids->items);
}

#define SFS_AUTO_SPARK_IDS SFS_AUTO(sfs_spark_ids_free)

struct sfs_spark_catalog;

/* Borrows `root`, which is absolute. Scans leave out the directory open as `avoided_fd`, symbolic
 * links, and FUSE mounts below the root: ours would wait for the scan. */
struct sfs_spark_catalog *sfs_spark_catalog_new(const char *root, int avoided_fd,
                                                struct sfs_budget *budget, struct sfs_error *err);
/* Accepts NULL. */
void sfs_spark_catalog_free(struct sfs_spark_catalog *catalog);

/* Afterwards the catalog is no older than this call. */
int sfs_spark_catalog_scan(struct sfs_spark_catalog *catalog, struct sfs_error *err);
/* Scans unless that was done a moment ago. */
int sfs_spark_catalog_freshen(struct sfs_spark_catalog *catalog, struct sfs_error *err);

/* Shuffles and maps exist by their index files. */
bool sfs_spark_catalog_has(struct sfs_spark_catalog *catalog, uint64_t shuffle);
int sfs_spark_catalog_shuffles(struct sfs_spark_catalog *catalog, struct sfs_spark_ids *ids,
                               struct sfs_error *err);
int sfs_spark_catalog_maps(struct sfs_spark_catalog *catalog, uint64_t shuffle,
                           struct sfs_spark_ids *ids, struct sfs_error *err);
/* ENOENT without an index; EIO if one of the map's files is there twice. */
int sfs_spark_catalog_find(struct sfs_spark_catalog *catalog, struct sfs_spark_map_id id,
                           struct sfs_spark_paths *paths, struct sfs_error *err);

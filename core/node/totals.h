/* Block sizes summed over a shuffle's maps. Immutable, and shared through a cache. */
#pragma once

#include "model/sizes.h"
#include "node/catalog.h"
#include "read/fetcher.h"

struct sfs_totals {
    struct sfs_cached cached;
    uint64_t stamp; /* of the maps that they sum */
    bool exact;     /* false if some map's sizes could not be had */
    size_t count;   /* of partitions that are not empty */
    struct sfs_buffer encoded;
    struct sfs_size_reader *marks; /* places to start reading that */
};

/* Of the maps that were last heard of, or of later ones. For the caller to release. Unless it
 * waits for holders, it asks each only briefly, and so may be inexact. */
struct sfs_totals *sfs_totals_get(struct sfs_read_context *reading, struct sfs_shuffle *shuffle,
                                  bool waits_for_holders, const struct sfs_wait *wait,
                                  struct sfs_error *err);
/* Only if they are in a cache. */
struct sfs_totals *sfs_totals_recall(struct sfs_shuffle *shuffle, uint64_t stamp);
/* Accepts NULL. */
void sfs_totals_release(struct sfs_totals *totals);
SFS_DEFINE_SCOPED(sfs_totals, sfs_totals_release)
#define SFS_AUTO_TOTALS SFS_AUTO(sfs_totals_release_scoped)

uint64_t sfs_totals_bytes(const struct sfs_totals *totals, uint32_t partition);
/* The number of the index-th partition that is not empty. */
uint32_t sfs_totals_partition(const struct sfs_totals *totals, size_t index);

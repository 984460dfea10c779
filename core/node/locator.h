/* Tells a shuffle's readers where to turn when a copy fails them. Thread-safe. */
#pragma once

#include "node/catalog.h"
#include "read/fetcher.h"

struct sfs_shuffle_locator {
    struct sfs_locator base;
    struct sfs_shuffle *shuffle; /* borrowed */
    uint64_t maps_version;       /* as of which the readers' roster chose its copies */
};

struct sfs_shuffle_locator sfs_locator_of(struct sfs_read_context *reading,
                                          struct sfs_shuffle *shuffle, uint64_t maps_version);

/* Puts the piece at a sound copy of the map, leaving it if it is at one. EIO if there is none. */
int sfs_locate(struct sfs_shuffle *shuffle, const struct sfs_map *map, struct sfs_piece *piece,
               struct sfs_error *err);

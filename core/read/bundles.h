/* The lists of files in the blocks of format=files, through the memory cache. Thread-safe. */
#pragma once

#include "model/bundle.h"
#include "read/plan.h"

/* One partition of a roster's maps. All is borrowed. */
struct sfs_bundles {
    struct sfs_locator *locator;
    const struct shufflefs_codec *codec;
    struct sfs_roster *roster;
    uint32_t partition;
};

/* `map` is its place in the roster. */
typedef int sfs_bundled_file_fn(void *context, uint32_t map, const struct sfs_bundled_file *file,
                                struct sfs_error *err);
/* Visits every file, in the order of the maps. */
int sfs_bundles_list(const struct sfs_bundles *bundles, sfs_bundled_file_fn *visit, void *context,
                     const struct sfs_wait *wait, struct sfs_error *err);
/* Returns 1 if that map has the file, and 0 if not. */
int sfs_bundles_find(const struct sfs_bundles *bundles, uint32_t map, const char *name,
                     struct sfs_bundled_file *file, const struct sfs_wait *wait,
                     struct sfs_error *err);

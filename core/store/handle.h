/* An open store, as its parts share it. store.h opens and closes one. */
#pragma once

#include "base/cache.h"
#include "model/block_source.h"
#include "store/identity.h"

struct sfs_store_options {
    const char *path;
    bool read_only;
    struct sfs_budget *budget;
    struct sfs_cache *memory; /* for frame tables */
    /* Called on a reading thread, once for each output that proves damaged. May be NULL. */
    void (*on_damage)(void *context, uint64_t shuffle, uint64_t attempt);
    void *context;
    size_t merge_maps; /* how many small maps of a shuffle start a merge; 0 for no merging */
};

struct sfs_store {
    struct sfs_block_source source;
    struct sfs_store_options options;
    struct sfs_identity identity;
    int root_fd, shuffles_fd, scratch_fd;
    struct sfs_cache *descriptors;
    struct sfs_holdings *holdings;
};

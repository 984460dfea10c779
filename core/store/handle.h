/* An open store, as its parts share it. store.h opens and closes one. */
#pragma once

#include "base/cache.h"
#include "model/block_source.h"
#include "store/identity.h"
#include "store/quotas.h"

/* The paths are borrowed. */
struct sfs_store_options {
    const char *path;
    bool read_only;
    struct sfs_budget *budget;
    struct sfs_cache *memory; /* for frame tables */
    /* Called on a reading thread, once for each output that proves damaged. May be NULL. */
    void (*on_damage)(void *context, uint64_t shuffle, uint64_t attempt);
    void *context;
    size_t merge_maps; /* how many small maps of a shuffle start a merge; 0 for no merging */
    /* Further disks. A read-only store that is given none takes those of its last mount. */
    char *const *disks;
    size_t disk_count;
    uint64_t reserve, user_quota;
};

struct sfs_store {
    struct sfs_block_source source;
    struct sfs_store_options options;
    struct sfs_identity identity;
    struct sfs_disks disks;
    struct sfs_disk *home;            /* the first of them, where a tracker keeps its log */
    struct sfs_scratch_space scratch; /* that counts for nobody's quota */
    struct sfs_quotas *quotas;
    struct sfs_cache *descriptors;
    struct sfs_holdings *holdings;
};

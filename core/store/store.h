/* A node's directory of map outputs. The store does not know which of them count: the tracker
 * does, and the node drops the others. Thread-safe. */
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
};

struct sfs_store {
    struct sfs_block_source source;
    struct sfs_store_options options;
    struct sfs_identity identity;
    int root_fd, shuffles_fd, scratch_fd;
    struct sfs_cache *descriptors;
    struct sfs_holdings *holdings;
};

/* Makes the store if need be, and locks it: EBUSY if another process has. Unless it is
 * read-only, it also removes the debris of a crash. */
struct sfs_store *sfs_store_open(const struct sfs_store_options *options, struct sfs_error *err);
/* Accepts NULL. */
void sfs_store_close(struct sfs_store *store);

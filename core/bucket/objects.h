/* The block source for copies in an object store. Each object that a request touches is read by
 * itself and beside the others, and frames that adjoin in one come in one request. Thread-safe. */
#pragma once

#include "bucket/bucket.h"
#include "store/handle.h"

struct sfs_objects {
    struct sfs_block_source blocks;
    struct sfs_store *store;   /* for its cache of tables */
    struct sfs_bucket *bucket; /* may be NULL, and every read then says what is missing */
    struct sfs_pool *readers;
    /* Copies the location of an object store that is not this node's. */
    bool (*find_peer)(void *context, uint64_t node, char address[SFS_ADDRESS_SIZE]);
    void *context;
};

/* The owner has set `store`, `bucket`, `find_peer` and `context`. */
int sfs_objects_open(struct sfs_objects *objects, struct sfs_error *err);
void sfs_objects_close(struct sfs_objects *objects);

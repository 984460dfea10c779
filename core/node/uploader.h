/* Makes objects of this node's outputs. The tracker names each beforehand, and keeps it from being
 * swept away until it counts or this node has done with it. Thread-safe. */
#pragma once

#include "node/link.h"
#include "node/original.h"

struct sfs_uploader {
    struct sfs_runtime *runtime;
    struct sfs_link *link;
    pthread_mutex_t lock;
    struct sfs_uploaded *open;
    uint64_t last_ticket;
};

/* Zero-initialise it. */
struct sfs_uploaded {
    uint64_t object; /* 0 unless the object store has acknowledged it */
    uint64_t ticket; /* 0 unless it is open */
    UT_hash_handle hh;
};

/* The node must have an object store. Afterwards the caller tells the tracker of the object, and in
 * any case ends the upload. An earlier one in `uploaded` is ended first. */
int sfs_uploader_upload(struct sfs_uploader *uploader, struct sfs_original original,
                        struct sfs_uploaded *uploaded, const struct sfs_wait *caller,
                        struct sfs_error *err);
/* May be repeated. */
void sfs_uploader_end(struct sfs_uploader *uploader, struct sfs_uploaded *uploaded);

/* Says what the next heartbeat has to tell about the uploads that this news lists. */
void sfs_uploader_review(struct sfs_uploader *uploader, const Sfs__News *news,
                         Sfs__Heartbeat *heartbeat, struct sfs_region *region);

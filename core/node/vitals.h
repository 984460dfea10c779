/* What a node's heartbeats tell about it, for those who watch. */
#pragma once

#include "messages/watching.h"
#include "node/attempts.h"

struct sfs_vitals {
    /* The owner sets these four. */
    struct sfs_attempts *attempts;
    const _Atomic uint64_t *fetched_bytes, *served_bytes;
    pthread_mutex_t lock; /* for `disks` */

    struct sfs_disk_vitals {
        enum sfs_disk_state state;
        struct sfs_space space;
        char trouble[200];
    } disks[SFS_MOST_DISKS];
    int64_t told_ms;
    uint64_t written, fetched, served; /* by then */
};

/* This can wait for a disk, which a heartbeat must not. Thread-safe. */
void sfs_vitals_measure_disks(struct sfs_vitals *vitals);
/* NULL if they were told only just now. One thread at a time. */
Sfs__Vitals *sfs_vitals_tell(struct sfs_vitals *vitals, struct sfs_region *region);

/* Moves this node's maps to the object store: its oldest when its disks fill, and any that a drain
 * or a repair names. Thread-safe. */
#pragma once

#include "node/attempts.h"

struct sfs_mover {
    struct sfs_attempts *attempts;
    struct sfs_membership *membership;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_running;
    size_t waiting;            /* writers that have found the disks full */
    uint64_t moves, failures;  /* each rises when that has happened */
    struct sfs_error obstacle; /* the last failure */
    int64_t resting_until_ms;  /* after the object store or the tracker has failed */
};

void sfs_mover_init(struct sfs_mover *mover, struct sfs_attempts *attempts,
                    struct sfs_membership *membership);

/* In between, the store's writers wait for sfs_mover_work when the disks are full. */
void sfs_mover_start(struct sfs_mover *mover);
void sfs_mover_stop(struct sfs_mover *mover);

/* Whether every node could still read a map that is only in this node's object store. */
bool sfs_mover_may_move(const struct sfs_mover *mover);
/* Gives the map an object, unless it has one that is still there. With `gives_up_own` it then takes
 * this node's copy away. The node must have an object store. */
int sfs_mover_move(struct sfs_mover *mover, struct sfs_original original, const struct sfs_map *map,
                   bool gives_up_own, const struct sfs_wait *wait, struct sfs_error *err);
/* Takes away this node's damaged copy of a map that has an object. */
int sfs_mover_discard(struct sfs_mover *mover, struct sfs_original original,
                      const struct sfs_wait *wait, struct sfs_error *err);

/* For one thread, again and again. It waits a moment, and then moves maps while room is short. */
void sfs_mover_work(struct sfs_mover *mover, const struct sfs_wait *wait);

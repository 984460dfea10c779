/* A node's disks, and which of them takes the next file. Thread-safe once all have been added. */
#pragma once

#include "volume/disk.h"

enum { SFS_MOST_DISKS = 64 };

#define SFS_NO_DISKS ((struct sfs_disks){.lock = PTHREAD_MUTEX_INITIALIZER})

struct sfs_disks {
    struct sfs_disk *each[SFS_MOST_DISKS];
    size_t count;
    /* May be NULL. It returns once some space has been freed, or says why none can be. */
    int (*make_room)(void *context, struct sfs_error *err);
    void *context;
    pthread_mutex_t lock;
};

/* Adds a disk that has not been opened yet. */
struct sfs_disk *sfs_disks_add(struct sfs_disks *disks, const char *path, struct sfs_error *err);
void sfs_disks_clear(struct sfs_disks *disks);

/* Each filesystem counts once. One that has failed does not, and one that is read-only has no room.
 */
struct sfs_space sfs_disks_space(const struct sfs_disks *disks);

/* Sound disks take turns, in proportion to their room. If none has enough, it still gives a disk,
 * on which the write will fail with the reason. */
struct sfs_disk *sfs_disks_choose(struct sfs_disks *disks, uint64_t needed);

/* The tries of one write. Set the first three fields. */
struct sfs_placing {
    struct sfs_disks *disks;
    struct sfs_disk *disk;
    bool may_move; /* to another disk */
    size_t moves;
    bool is_last_try;
};

/* After the failure in `err`: whether to try again, on `placing->disk`, which may be another now.
 * It can wait for room. `needed` is all that another disk would have to take. */
bool sfs_placing_retry(struct sfs_placing *placing, uint64_t needed, struct sfs_error *err);

/* For the few small files that tell of the node, which must outlast any one disk. These write to
 * every sound disk, or to the first that takes it, and fail only if none does. */
typedef int sfs_disk_write_fn(void *context, struct sfs_disk *disk, struct sfs_error *err);
int sfs_disks_write_all(struct sfs_disks *disks, sfs_disk_write_fn *write_to, void *context,
                        struct sfs_error *err);
int sfs_disks_write_any(struct sfs_disks *disks, sfs_disk_write_fn *write_to, void *context,
                        struct sfs_error *err);

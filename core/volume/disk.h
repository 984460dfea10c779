/* A directory on a local filesystem, as a volume. It refuses writes that would eat into its
 * reserve, and notes when it fails. Thread-safe. */
#pragma once

#include "base/pool.h"
#include "volume/volume.h"

#include <stdatomic.h>
#include <sys/types.h>

#define SFS_DEFAULT_RESERVE UINT64_MAX /* 1% of the filesystem, and at most 1 GiB */
#define SFS_SCRATCH_DIRECTORY "scratch"

enum sfs_disk_state {
    SFS_DISK_SOUND,
    SFS_DISK_READ_ONLY, /* writes fail, but what it holds can be read */
    SFS_DISK_FAILED,
};

struct sfs_disk {
    struct sfs_volume volume;
    int fd; /* of the directory; -1 if that could not be opened */
    dev_t device;
    ino_t inode;
    uint64_t reserve;
    _Atomic enum sfs_disk_state state;
    double credit; /* for sfs_disks_choose */

    pthread_mutex_t lock;
    uint64_t allowance; /* may be written before the free space is looked at again */
    uint64_t in_flight;
    struct sfs_error trouble;
    int64_t troubled_ms;
    char path[];
};

/* It has not been opened yet. */
struct sfs_disk *sfs_disk_new(const char *path, struct sfs_error *err);
int sfs_disk_open(struct sfs_disk *disk, uint64_t reserve, struct sfs_error *err);
void sfs_disk_free(struct sfs_disk *disk);

static inline struct sfs_disk *sfs_disk_of(struct sfs_volume *volume)
{
    return SFS_CONTAINER(volume, struct sfs_disk, volume);
}

static inline struct sfs_space sfs_disk_space(struct sfs_disk *disk)
{
    return disk->volume.kind->space(&disk->volume);
}

void sfs_disk_mark(struct sfs_disk *disk, enum sfs_disk_state state, const struct sfs_error *why);
/* What is wrong with a disk that is not sound. */
struct sfs_error sfs_disk_trouble(struct sfs_disk *disk);
/* For a write that has failed outside this interface. Marks the disk if it is at fault, and then
 * makes the error an EIO that names it. Returns -1. */
int sfs_disk_blame_write(struct sfs_disk *disk, struct sfs_error *err);
/* Call it every second or so. The disk has failed if it cannot read `witness`, a file that it
 * always has. One that was in trouble is sound again once a trial write succeeds. */
void sfs_disk_examine(struct sfs_disk *disk, const char *witness);

/* What only a disk can do. */
int sfs_disk_make_directory(struct sfs_disk *disk, const char *name, struct sfs_error *err);
bool sfs_disk_has(const struct sfs_disk *disk, const char *name);
int sfs_disk_rename(struct sfs_disk *disk, const char *from, const char *to, struct sfs_error *err);
int sfs_disk_sync_all(struct sfs_disk *disk, struct sfs_error *err);
int sfs_disk_resize(struct sfs_volume_file *file, uint64_t size, struct sfs_error *err);
int sfs_disk_punch_hole(struct sfs_volume_file *file, uint64_t start, uint64_t end,
                        struct sfs_error *err);
bool sfs_disk_file_is_removed(const struct sfs_volume_file *file);

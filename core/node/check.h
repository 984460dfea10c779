/* Verifies every byte of a store that no daemon has. */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct sfs_check {
    const char *path;
    char *const *disks; /* if there are none, those of the last mount */
    size_t disk_count;
    /* Names are quoted; where the store does not know one, an id stands in. */
    void (*on_damage)(void *context, const char *shuffle, const char *map, const char *problem);
    void (*on_bad_disk)(void *context, const char *path, const char *problem);
    void *context;
    size_t maps, damaged, disks_read, bad_disks; /* results */
};

/* Fails if the store cannot be checked at all, which includes damage to the tracker's log. */
int sfs_check_store(struct sfs_check *check, struct sfs_error *err);

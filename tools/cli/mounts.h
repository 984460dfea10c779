/* Mount points, also those whose daemon has died. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* The absolute path, for the caller to free. */
char *sfs_resolve_mount_point(const char *path, struct sfs_error *err);

enum sfs_mount_state { SFS_NOT_MOUNTED, SFS_MOUNTED, SFS_STALE };
int sfs_mount_state(const char *mount_point, enum sfs_mount_state *state, struct sfs_error *err);

/* `even_if_busy` is for a stale mount, whose open files are dead anyway. */
int sfs_detach(const char *mount_point, bool even_if_busy, struct sfs_error *err);

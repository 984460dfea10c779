/* `mount -t fuse.shufflefs STORE DIR -o OPTIONS` runs `shufflefs STORE DIR -o OPTIONS`. */
#pragma once

#include <stdbool.h>

bool sfs_is_mount_helper_call(int count, char **words);
/* Each option is a generic one, or a flag of `shufflefs mount`. Returns the exit status. */
int sfs_run_mount_helper(char **words);

/* A result as a Hive table: FIELD=VALUE/part.EXT for each key, with a level for each key field. */
#pragma once

#include "result.h"

/* The folder must be empty. Memory and descriptors do not grow with the number of keys. */
int sfs_hive_write(const struct sfs_result *result, const char *folder, struct sfs_error *err);

#pragma once

#include "model/settings.h"

/* Sets the range partitioner, and bounds that split the files' keys evenly. It reads evenly
 * spaced pieces of large files, and the same files always give the same bounds. */
int sfs_sample_bounds(struct sfs_settings *settings, char *const *paths, size_t path_count,
                      struct sfs_error *err);

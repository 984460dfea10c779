/* create --sample: which parts of which files are read. */
#pragma once

#include "model/settings.h"

/* Sets the range partitioner, and bounds that split the files' keys evenly. The same files always
 * give the same bounds. `encoding` may be NULL. Keys are thinned to `most_bytes`, unless that is 0.
 */
int sfs_sample_files(struct sfs_settings *settings, const char *const *paths, size_t path_count,
                     const char *encoding, size_t most_bytes, struct sfs_error *err);

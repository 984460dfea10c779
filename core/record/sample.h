/* Keys taken from some of a shuffle's input, and the range bounds that split them evenly. The same
 * records in the same order always give the same bounds. Not thread-safe. */
#pragma once

#include "record/parser.h"

struct sfs_sample;

/* The settings must be those of a range partitioning that has no bounds yet. */
struct sfs_sample *sfs_sample_new(const struct sfs_settings *settings, struct sfs_error *err);
void sfs_sample_free(struct sfs_sample *sample);
SFS_DEFINE_SCOPED(sfs_sample, sfs_sample_free)
#define SFS_AUTO_SAMPLE SFS_AUTO(sfs_sample_free_scoped)

/* A parser that adds about one record in `one_in` to the sample. Use one at a time. */
struct sfs_parser *sfs_sample_parser(struct sfs_sample *sample, enum sfs_stream stream,
                                     uint64_t one_in, struct sfs_error *err);

size_t sfs_sample_count(const struct sfs_sample *sample);
/* Forgets all but the first `count` keys. */
void sfs_sample_truncate(struct sfs_sample *sample, size_t count);
/* Drops keys evenly, those to come as well, if there are more than is worth keeping. */
void sfs_sample_thin(struct sfs_sample *sample);
/* Sets how much that is. */
void sfs_sample_limit(struct sfs_sample *sample, size_t most_bytes);

/* Adds the bounds to the settings. ENODATA if there are no keys. */
int sfs_sample_choose_bounds(struct sfs_sample *sample, struct sfs_settings *settings,
                             struct sfs_error *err);

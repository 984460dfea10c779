/* A partition's records with their keys, as the maps stored them. They come from blocks/, so the
 * partition is neither sorted nor combined for this, and the shuffle need not be complete. */
#pragma once

#include "record/parser.h"

struct sfs_stored_keys {
    const char *job; /* borrowed */
    struct sfs_recipe *recipe;
    enum sfs_stream stream;
    struct sfs_settings settings;
    struct sfs_buffer config, header;
    bool maps_combine;
};

/* Zero-initialise *keys, and close it also after a failure. EINVAL if the shuffle has no keys to
 * speak of. */
int sfs_stored_keys_open(struct sfs_stored_keys *keys, const char *job, struct sfs_error *err);
/* Call it once before reading. It takes the maps' header from `small_partition`. */
int sfs_stored_keys_prepare(struct sfs_stored_keys *keys, uint32_t small_partition,
                            struct sfs_error *err);
void sfs_stored_keys_close(struct sfs_stored_keys *keys);

/* In the batches, `keys` are equal where the shuffle takes records to have one key. */
int sfs_stored_keys_read(const struct sfs_stored_keys *keys, uint32_t partition, sfs_batch_fn *sink,
                         void *context, struct sfs_error *err);

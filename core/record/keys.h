/* Sort keys: fields encoded so that comparing bytes gives the order that the settings ask for. */
#pragma once

#include "record/recipe_parts.h"

enum sfs_key_use {
    SFS_KEY_RANGE,  /* the key fields */
    SFS_KEY_ORDER,  /* those and order_by's; for order=random, the record's lot */
    SFS_KEY_GROUP,  /* the key fields, where order=numeric keeps 1 and 1.0 apart */
    SFS_KEY_RANKED, /* that, then order_by's fields, then the first part's length */
};

/* The part that all records of one key share. */
static inline struct sfs_slice sfs_ranked_key_group(struct sfs_slice key)
{
    return (struct sfs_slice){key.bytes, sfs_load_le32(key.bytes + key.length - sizeof(uint32_t))};
}

/* Whether the key is one field, and its own encoding. */
bool sfs_key_is_plain(const struct sfs_recipe *recipe, enum sfs_key_use use);

/* Fills batch->keys. */
int sfs_keys_build(const struct sfs_recipe *recipe, enum sfs_key_use use, struct sfs_batch *batch,
                   struct sfs_error *err);

/* Appends the SFS_KEY_RANGE key of the first `count` key fields. */
int sfs_key_encode(const struct sfs_recipe *recipe, const struct sfs_field *fields, size_t count,
                   struct sfs_buffer *out, struct sfs_error *err);

/* Refuses what ordering or combining would, so that the map fails and not its readers. */
int sfs_batch_check_numbers(const struct sfs_recipe *recipe, const struct sfs_batch *batch,
                            struct sfs_error *err);

/* Adds the line, the field and its setting to an error, and returns -1. */
int sfs_fail_in_field(const struct sfs_recipe *recipe, size_t column, uint64_t line,
                      struct sfs_error *err);

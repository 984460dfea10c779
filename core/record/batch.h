/* Records move from scanner to writer in batches: each step then runs a tight loop, and a hash
 * table can fetch its cache lines well ahead of their use. */
#pragma once

#include "base/buffer.h"

enum { SFS_BATCH_SIZE = 256 };

struct sfs_field {
    struct sfs_slice value;  /* unquoted and unescaped */
    struct sfs_slice source; /* as the record spells it */
};

/* Everything points into the scanned bytes or the batch's own buffers, until the next scan. */
struct sfs_batch {
    size_t count;
    struct sfs_slice records[SFS_BATCH_SIZE]; /* the bytes to store */
    uint64_t lines[SFS_BATCH_SIZE];           /* where each starts; for binary, its number */
    uint32_t partitions[SFS_BATCH_SIZE];
    uint64_t hashes[SFS_BATCH_SIZE]; /* of the key, if `hashed` */
    struct sfs_slice keys[SFS_BATCH_SIZE];
    uint64_t lots[SFS_BATCH_SIZE]; /* drawn by whoever partitions or orders at random */
    bool hashed;
    const char *scanned_end;

    size_t columns;
    struct sfs_field *fields;       /* `columns` for each record, laid out as in sfs_recipe */
    struct sfs_slice *member_names; /* beside `fields`: the JSON name of a numbered field */
    bool has_escapes;               /* some values are NULL, and wait to be unescaped */
    struct sfs_buffer unescaped, encoded_keys, trimmed_records, unified_keys;
};

/* Frees a working buffer that a long record has grown, since the budget does not count it. */
static inline void sfs_release_if_large(struct sfs_buffer *buffer)
{
    if (buffer->capacity > 128 * SFS_KIB)
        sfs_buffer_free(buffer);
}

static inline struct sfs_field *sfs_batch_fields(const struct sfs_batch *batch, size_t record)
{
    return batch->fields + record * batch->columns;
}

enum { SFS_READ_BEYOND = 16 };

/* Of a field of a delimited record: whether SFS_READ_BEYOND bytes may be loaded from the start of
 * its value, however short that is. */
static inline bool sfs_may_read_beyond(const struct sfs_field *field, const char *scanned_end)
{
    return field->value.bytes == field->source.bytes &&
           scanned_end - field->value.bytes >= SFS_READ_BEYOND;
}

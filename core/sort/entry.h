/* What is sorted: a body under a partition and a key. */
#pragma once

#include "base/arena.h"

/* The same layout in memory and in runs, which only the process that wrote them reads. */
struct __attribute__((packed)) sfs_entry {
    uint32_t partition, key_length, body_length;
    char bytes[]; /* the key, then the body */
};

static inline struct sfs_slice sfs_entry_key(const struct sfs_entry *entry)
{
    return (struct sfs_slice){entry->bytes, entry->key_length};
}

static inline struct sfs_slice sfs_entry_body(const struct sfs_entry *entry)
{
    return (struct sfs_slice){entry->bytes + entry->key_length, entry->body_length};
}

static inline size_t sfs_entry_size(const struct sfs_entry *entry)
{
    return sizeof *entry + entry->key_length + entry->body_length;
}

static inline void sfs_entry_fill(struct sfs_entry *entry, uint32_t partition, struct sfs_slice key,
                                  struct sfs_slice body)
{
    entry->partition = partition;
    entry->key_length = (uint32_t)key.length;
    entry->body_length = (uint32_t)body.length;
    if (key.length)
        memcpy(entry->bytes, key.bytes, key.length);
    if (body.length)
        memcpy(entry->bytes + key.length, body.bytes, body.length);
}

typedef int sfs_entry_fn(void *context, uint32_t partition, struct sfs_slice key,
                         struct sfs_slice body, struct sfs_error *err);

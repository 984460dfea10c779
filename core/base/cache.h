/* A bounded cache of reference-counted entries, least recently used out first. It is split into
 * shards, so that readers of different entries share no lock. Thread-safe. */
#pragma once

#include "base/budget.h"
#include "base/table.h"

/* `owner` is a shuffle's id, so that its entries can go with it. */
struct sfs_cache_key {
    uint64_t owner, item, part;
};

/* Embed one in each entry, and set `key`, `cost` and `destroy`. What a look-up touches is together.
 */
struct sfs_cached {
    UT_hash_handle hh;
    struct sfs_cache_key key;
    unsigned users;
    bool listed, queued;
    uint64_t last_use;
    struct sfs_cache *cache;
    struct sfs_cache_shard *shard;
    struct sfs_cached *prev, *next;
    size_t cost;
    void (*destroy)(struct sfs_cached *entry);
};

struct sfs_cache;

/* With a budget, costs are bytes claimed from it, and the cache gives way to its other users.
 * Entries in use are never evicted, so they can exceed the capacity. */
struct sfs_cache *sfs_cache_new(size_t capacity, struct sfs_budget *budget, struct sfs_error *err);
/* No entry may be in use. Accepts NULL. */
void sfs_cache_free(struct sfs_cache *cache);
size_t sfs_cache_cost(const struct sfs_cache *cache);
/* Evicts down to the capacity, which otherwise happens only when the cost rises. */
void sfs_cache_trim(struct sfs_cache *cache);

/* These two return an entry that the caller releases. If the key is taken, sfs_cache_insert
 * destroys the new entry and returns the old one. */
struct sfs_cached *sfs_cache_find(struct sfs_cache *cache, struct sfs_cache_key key);
struct sfs_cached *sfs_cache_insert(struct sfs_cache *cache, struct sfs_cached *entry);
/* Inserts the entry, which the caller still releases, and drops any other with its key. */
void sfs_cache_replace(struct sfs_cache *cache, struct sfs_cached *entry);
/* Charges an entry that needs no key, and that is destroyed when its last user lets go. */
void sfs_cache_lend(struct sfs_cache *cache, struct sfs_cached *entry);
void sfs_cache_retain(struct sfs_cached *entry);
void sfs_cache_release(struct sfs_cached *entry);

/* Adds to the cost of an entry that the caller holds. */
void sfs_cache_charge(struct sfs_cached *entry, size_t cost);

/* Dropped entries are found no more, and are destroyed when their last user lets go. */
void sfs_cache_drop_entry(struct sfs_cached *entry);
void sfs_cache_drop(struct sfs_cache *cache, struct sfs_cache_key key);
/* All of an owner's entries, or with a non-zero `item` only that item's. */
void sfs_cache_drop_all(struct sfs_cache *cache, uint64_t owner, uint64_t item);

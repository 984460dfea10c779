#include "base/cache.h"

#include "base/buffer.h"
#include "base/pool.h"

enum { SHARDS = 64 };

struct sfs_cache_shard {
    _Alignas(64) pthread_mutex_t lock;
    struct sfs_cached *entries;
    /* Every unused entry, oldest first. One in use stays until eviction reaches it, since relinking
     * on each use would make the cores fight over its neighbours. */
    struct sfs_cached *queue;
    _Atomic uint64_t oldest; /* of `queue`, readable without the lock */
};

struct sfs_cache {
    struct sfs_cache_shard shards[SHARDS];
    struct sfs_claim claim;
    size_t capacity;
    atomic_size_t cost;
    _Atomic uint64_t clock; /* advances with insertions, which is as fine as eviction needs */
};

static struct sfs_cache_shard *shard_for(struct sfs_cache *cache, struct sfs_cache_key key)
{
    return &cache->shards[sfs_mix(key.owner + sfs_mix(key.item) + key.part) % SHARDS];
}

static void note_oldest(struct sfs_cache_shard *shard)
{
    atomic_store_explicit(&shard->oldest, shard->queue ? shard->queue->last_use : UINT64_MAX,
                          memory_order_relaxed);
}

static void dequeue(struct sfs_cached *entry)
{
    if (!entry->queued)
        return;
    DL_DELETE(entry->shard->queue, entry);
    entry->queued = false;
    note_oldest(entry->shard);
}

/* Among many entries, one that is already near the end of the queue keeps its place. */
static void enqueue(struct sfs_cached *entry)
{
    uint64_t now = atomic_load_explicit(&entry->cache->clock, memory_order_relaxed);
    if (entry->queued && now - entry->last_use < HASH_COUNT(entry->shard->entries) / 2)
        return;
    dequeue(entry);
    entry->last_use = now;
    entry->queued = true;
    DL_APPEND(entry->shard->queue, entry);
    note_oldest(entry->shard);
}

static void unlist(struct sfs_cached *entry)
{
    dequeue(entry);
    if (entry->listed)
        HASH_DELETE(hh, entry->shard->entries, entry);
    entry->listed = false;
}

static struct sfs_cache_shard *oldest_shard(struct sfs_cache *cache)
{
    struct sfs_cache_shard *shard = &cache->shards[0];
    for (int i = 1; i < SHARDS; i++)
        if (cache->shards[i].oldest < shard->oldest)
            shard = &cache->shards[i];
    return shard->oldest == UINT64_MAX ? NULL : shard;
}

/* Returns the entry, which the caller must release to destroy it. */
static struct sfs_cached *take_oldest(struct sfs_cache *cache)
{
    for (struct sfs_cache_shard *shard; (shard = oldest_shard(cache));) {
        SFS_LOCKED(&shard->lock);
        struct sfs_cached *entry = shard->queue;
        if (entry && entry->users == 0) {
            entry->users++;
            unlist(entry);
            return entry;
        }
        if (entry)
            dequeue(entry);
    }
    return NULL;
}

/* Returns the cost if this destroyed the entry. */
static size_t let_go(struct sfs_cached *entry)
{
    struct sfs_cache *cache = entry->cache;
    {
        SFS_LOCKED(&entry->shard->lock);
        if (--entry->users > 0)
            return 0;
        if (entry->listed) {
            enqueue(entry);
            return 0;
        }
    }
    size_t cost = entry->cost;
    entry->destroy(entry);
    cache->cost -= cost;
    if (cache->claim.budget)
        sfs_claim_return(&cache->claim, cost);
    return cost;
}

static void evict(struct sfs_cache *cache, size_t wanted)
{
    struct sfs_cached *entry;
    for (size_t freed = 0; freed < wanted && (entry = take_oldest(cache));)
        freed += let_go(entry);
}

static void shrink(struct sfs_claim *claim, size_t wanted)
{
    evict(SFS_CONTAINER(claim, struct sfs_cache, claim), wanted);
}

void sfs_cache_trim(struct sfs_cache *cache)
{
    size_t total = cache->cost;
    if (total > cache->capacity)
        evict(cache, total - cache->capacity);
}

static void add_cost(struct sfs_cache *cache, size_t cost)
{
    cache->cost += cost;
    sfs_cache_trim(cache);
    if (cache->claim.budget && !sfs_claim_try(&cache->claim, cost))
        sfs_claim_force(&cache->claim, cost);
}

struct sfs_cache *sfs_cache_new(size_t capacity, struct sfs_budget *budget, struct sfs_error *err)
{
    struct sfs_cache *cache = aligned_alloc(_Alignof(struct sfs_cache), sizeof *cache);
    if (!cache) {
        (void)SFS_FAIL_MEMORY(err);
        return NULL;
    }
    *cache =
        (struct sfs_cache){.capacity = capacity, .claim = {.shrink = shrink, .is_cache = true}};
    for (int i = 0; i < SHARDS; i++) {
        pthread_mutex_init(&cache->shards[i].lock, NULL);
        note_oldest(&cache->shards[i]);
    }
    if (budget)
        sfs_claim_open(&cache->claim, budget);
    return cache;
}

void sfs_cache_free(struct sfs_cache *cache)
{
    if (!cache)
        return;
    evict(cache, SIZE_MAX);
    if (cache->claim.budget)
        sfs_claim_close(&cache->claim);
    free(cache);
}

size_t sfs_cache_cost(const struct sfs_cache *cache)
{
    return cache->cost;
}

static struct sfs_cached *find_and_use(struct sfs_cache_shard *shard, struct sfs_cache_key key)
{
    struct sfs_cached *entry;
    HASH_FIND(hh, shard->entries, &key, sizeof key, entry);
    if (entry)
        entry->users++;
    return entry;
}

struct sfs_cached *sfs_cache_find(struct sfs_cache *cache, struct sfs_cache_key key)
{
    struct sfs_cache_shard *shard = shard_for(cache, key);
    SFS_LOCKED(&shard->lock);
    return find_and_use(shard, key);
}

void sfs_cache_lend(struct sfs_cache *cache, struct sfs_cached *entry)
{
    entry->cache = cache;
    entry->shard = shard_for(cache, entry->key);
    entry->users = 1;
    entry->listed = entry->queued = false;
    cache->clock++;
    add_cost(cache, entry->cost);
}

/* Returns NULL, or the entry that has the key already, for the caller to release. */
static struct sfs_cached *list_if_absent(struct sfs_cached *entry)
{
    SFS_LOCKED(&entry->shard->lock);
    struct sfs_cached *earlier = find_and_use(entry->shard, entry->key);
    if (!earlier) {
        HASH_ADD(hh, entry->shard->entries, key, sizeof entry->key, entry);
        entry->listed = SFS_HASH_ADDED(entry); /* if not, it still serves this caller */
    }
    return earlier;
}

struct sfs_cached *sfs_cache_insert(struct sfs_cache *cache, struct sfs_cached *entry)
{
    sfs_cache_lend(cache, entry);
    struct sfs_cached *earlier = list_if_absent(entry);
    if (!earlier)
        return entry;
    (void)let_go(entry);
    return earlier;
}

void sfs_cache_replace(struct sfs_cache *cache, struct sfs_cached *entry)
{
    sfs_cache_lend(cache, entry);
    for (struct sfs_cached *earlier; (earlier = list_if_absent(entry));) {
        sfs_cache_drop_entry(earlier);
        sfs_cache_release(earlier);
    }
}

void sfs_cache_retain(struct sfs_cached *entry)
{
    SFS_LOCKED(&entry->shard->lock);
    entry->users++;
}

void sfs_cache_release(struct sfs_cached *entry)
{
    (void)let_go(entry);
}

void sfs_cache_charge(struct sfs_cached *entry, size_t cost)
{
    add_cost(entry->cache, cost);
    SFS_LOCKED(&entry->shard->lock);
    entry->cost += cost;
}

void sfs_cache_drop_entry(struct sfs_cached *entry)
{
    SFS_LOCKED(&entry->shard->lock);
    unlist(entry);
}

void sfs_cache_drop(struct sfs_cache *cache, struct sfs_cache_key key)
{
    struct sfs_cached *entry = sfs_cache_find(cache, key);
    if (entry) {
        sfs_cache_drop_entry(entry);
        (void)let_go(entry);
    }
}

void sfs_cache_drop_all(struct sfs_cache *cache, uint64_t owner, uint64_t item)
{
    for (struct sfs_cache_shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        struct sfs_cached *doomed = NULL, *entry, *following;
        pthread_mutex_lock(&shard->lock);
        HASH_ITER (hh, shard->entries, entry, following) {
            if (entry->key.owner != owner || (item && entry->key.item != item))
                continue;
            entry->users++;
            unlist(entry);
            LL_PREPEND(doomed, entry);
        }
        pthread_mutex_unlock(&shard->lock);
        LL_FOREACH_SAFE (doomed, entry, following)
            (void)let_go(entry);
    }
}

#include "bucket/read_ahead.h"

#include "base/wire.h"
#include "bucket/trail.h"

enum { OWNER = 1, MOST_PREFETCHES = 16 };

struct chunk {
    struct sfs_cached cached;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sfs_budget *budget;
    char *bytes;
    uint64_t offset, size, length;
    enum { COMING, HERE, FAILED } state;
};

struct reading {
    struct sfs_read_ahead *ahead;
    const char *key;
    const struct sfs_wait *wait;
    struct sfs_trail *trail;
    struct iovec *vector;
    int count;
    uint64_t offset;
};

struct prefetch {
    struct sfs_task task;
    struct sfs_read_ahead *ahead;
    struct sfs_trail *trail;
    struct chunk *chunk;
    char key[];
};

int sfs_read_ahead_open(struct sfs_read_ahead *ahead, struct sfs_error *err)
{
    ahead->cache = sfs_cache_new(sfs_budget_limit(ahead->budget) / 3, ahead->budget, err);
    return ahead->cache && (ahead->prefetchers = sfs_pool_new(MOST_PREFETCHES, err)) ? 0 : -1;
}

void sfs_read_ahead_close(struct sfs_read_ahead *ahead)
{
    ahead->is_closing = true;
    sfs_pool_free(SFS_TAKE(ahead->prefetchers));
    sfs_cache_free(SFS_TAKE(ahead->cache));
}

void sfs_read_ahead_forget(struct sfs_read_ahead *ahead)
{
    sfs_cache_drop_all(ahead->cache, OWNER, 0);
}

static void free_chunk(struct sfs_cached *entry)
{
    struct chunk *chunk = SFS_CONTAINER(entry, struct chunk, cached);
    sfs_pages_free(chunk->budget, chunk->bytes, chunk->size);
    free(chunk);
}

static struct sfs_cache_key key_of_chunk(const struct sfs_trail *trail, uint64_t offset,
                                         uint64_t size)
{
    /* The offset is a multiple of the size, so this tells both. */
    return (struct sfs_cache_key){OWNER, trail->cached.key.item, offset + size / 2};
}

static int get(const struct reading *reading, struct sfs_s3_range *range, struct sfs_error *err)
{
    struct sfs_s3_request request = {"GET", reading->key, .range = range};
    return sfs_s3_ask(reading->ahead->s3, &request, reading->wait, err);
}

/* `reading->offset` is where the readers are. */
static int fetch(const struct reading *reading, struct chunk *chunk, struct sfs_error *err)
{
    struct sfs_trail *trail = reading->trail;
    uint64_t at = reading->offset / chunk->size * chunk->size;
    /* Its pages are warm, and the readers have passed it. */
    if (at >= 2 * chunk->size)
        sfs_cache_drop(reading->ahead->cache,
                       key_of_chunk(trail, at - 2 * chunk->size, chunk->size));
    int result = 0;
    struct iovec whole = {.iov_len = chunk->size};
    struct sfs_s3_range range = {chunk->offset, &whole, 1};
    if (sfs_trail_note_fetch(trail, chunk->offset, chunk->size, chunk->offset > at)) {
        whole.iov_base = chunk->bytes = sfs_pages_alloc(chunk->budget, chunk->size, err);
        result = chunk->bytes ? get(reading, &range, err) : -1;
    }
    bool is_here = result == 0 && range.received > 0;
    if (!is_here)
        sfs_cache_drop_entry(&chunk->cached);
    SFS_LOCKED(&chunk->lock);
    chunk->length = range.received;
    chunk->state = is_here ? HERE : FAILED;
    pthread_cond_broadcast(&chunk->changed);
    return result;
}

static int await(const struct reading *reading, struct chunk *chunk, struct sfs_error *err)
{
    SFS_LOCKED(&chunk->lock);
    while (chunk->state == COMING) {
        if (reading->wait)
            SFS_TRY(sfs_wait_check(reading->wait, "the object store", err));
        sfs_cond_wait_ms(&chunk->changed, &chunk->lock, SFS_WAIT_SLICE_MS);
    }
    return 0;
}

static void copy_out(struct reading *reading, const struct chunk *chunk)
{
    while (reading->count > 0 && reading->offset < chunk->offset + chunk->length) {
        struct iovec *part = reading->vector;
        size_t length = MIN(part->iov_len, chunk->offset + chunk->length - reading->offset);
        memcpy(part->iov_base, chunk->bytes + (reading->offset - chunk->offset), length);
        *part = (struct iovec){(char *)part->iov_base + length, part->iov_len - length};
        reading->offset += length;
        reading->count -= part->iov_len == 0;
        reading->vector += part->iov_len == 0;
    }
}

/* The caller releases the chunk, and must fetch it if it is new. */
static struct chunk *find_chunk(const struct reading *reading, uint64_t offset, uint64_t size,
                                bool *is_new, struct sfs_error *err)
{
    struct sfs_cache *cache = reading->ahead->cache;
    struct sfs_cache_key key = key_of_chunk(reading->trail, offset, size);
    struct sfs_cached *entry = sfs_cache_find(cache, key);
    *is_new = false;
    if (!entry) {
        struct chunk *made = sfs_calloc(1, sizeof *made, err);
        if (!made)
            return NULL;
        *made = (struct chunk){{.key = key, .cost = size, .destroy = free_chunk},
                               PTHREAD_MUTEX_INITIALIZER,
                               PTHREAD_COND_INITIALIZER,
                               reading->ahead->budget,
                               .offset = offset,
                               .size = size};
        uintptr_t address = (uintptr_t)&made->cached;
        entry = sfs_cache_insert(cache, &made->cached);
        *is_new = (uintptr_t)entry == address;
    }
    return SFS_CONTAINER(entry, struct chunk, cached);
}

static bool is_closing(void *ahead)
{
    return ((struct sfs_read_ahead *)ahead)->is_closing;
}

static uint64_t prefetch_allowance(const struct sfs_read_ahead *ahead)
{
    return sfs_budget_limit(ahead->budget) / 8;
}

/* At least one thread's share, so that no prefetch waits in the pool's queue. */
static uint64_t prefetch_cost(const struct sfs_read_ahead *ahead, uint64_t size)
{
    return MAX(size, prefetch_allowance(ahead) / MOST_PREFETCHES);
}

/* If it fails, whoever needs the chunk asks again, and hears why. */
static void run_prefetch(struct sfs_task *task)
{
    SFS_AUTO_FREE struct prefetch *prefetch = SFS_CONTAINER(task, struct prefetch, task);
    struct sfs_read_ahead *ahead = prefetch->ahead;
    struct chunk *chunk = prefetch->chunk;
    struct sfs_wait wait = {sfs_now_ms() + ahead->timeout_ms, is_closing, ahead, .patient = true};
    struct reading reading = {ahead, prefetch->key, &wait, prefetch->trail,
                              .offset = chunk->offset - chunk->size};
    (void)fetch(&reading, chunk, &(struct sfs_error){0});
    ahead->prefetching -= prefetch_cost(ahead, chunk->size);
    sfs_cache_release(&chunk->cached);
    sfs_cache_release(&prefetch->trail->cached);
}

static void start_prefetch(const struct reading *reading, uint64_t offset, uint64_t size)
{
    struct sfs_read_ahead *ahead = reading->ahead;
    uint64_t cost = prefetch_cost(ahead, size);
    size_t key_size = strlen(reading->key) + 1;
    struct sfs_error ignored;
    struct prefetch *prefetch =
        atomic_fetch_add(&ahead->prefetching, cost) + cost <= prefetch_allowance(ahead)
            ? sfs_calloc(1, sizeof *prefetch + key_size, &ignored)
            : NULL;
    bool is_new = false;
    struct chunk *chunk = prefetch ? find_chunk(reading, offset, size, &is_new, &ignored) : NULL;
    if (chunk && is_new) {
        *prefetch = (struct prefetch){{run_prefetch}, ahead, reading->trail, chunk};
        memcpy(prefetch->key, reading->key, key_size);
        sfs_cache_retain(&reading->trail->cached);
        sfs_pool_submit(ahead->prefetchers, &prefetch->task);
        return;
    }
    if (chunk)
        sfs_cache_release(&chunk->cached);
    free(prefetch);
    ahead->prefetching -= cost;
}

/* Returns 1 if the chunk has taken the read to its own end, so that the next may go on. */
static int read_from_chunk(struct reading *reading, uint64_t size, struct sfs_error *err)
{
    bool is_new;
    struct chunk *chunk = find_chunk(reading, reading->offset / size * size, size, &is_new, err);
    if (!chunk)
        return -1;
    int result = is_new ? fetch(reading, chunk, err) : await(reading, chunk, err);
    if (result == 0 && chunk->state == HERE) {
        result = chunk->length == size;
        if (result && sfs_trail_wants_prefetch(reading->trail, chunk->offset + size, size))
            start_prefetch(reading, chunk->offset + size, size);
        copy_out(reading, chunk);
    }
    sfs_cache_release(&chunk->cached);
    return result;
}

static uint64_t length_left(const struct reading *reading)
{
    uint64_t length = 0;
    for (int i = 0; i < reading->count; i++)
        length += reading->vector[i].iov_len;
    return length;
}

int sfs_read_ahead_read(struct sfs_read_ahead *ahead, const char *key, struct iovec *vector,
                        int count, uint64_t offset, const struct sfs_wait *wait,
                        struct sfs_error *err)
{
    struct sfs_trail *trail =
        sfs_trail_find(ahead->cache, (struct sfs_cache_key){OWNER, sfs_hash(key, strlen(key))},
                       sfs_budget_limit(ahead->budget), err);
    if (!trail)
        return -1;
    struct reading reading = {ahead, key, wait, trail, vector, count, offset};
    uint64_t size = sfs_trail_follow(reading.trail, offset, length_left(&reading));
    int goes_on = size > 0;
    while (goes_on > 0 && reading.count > 0)
        goes_on = read_from_chunk(&reading, size, err);
    sfs_cache_release(&reading.trail->cached);
    if (goes_on < 0 || reading.count == 0)
        return MIN(goes_on, 0);
    struct sfs_s3_range range = {reading.offset, reading.vector, reading.count};
    SFS_TRY(get(&reading, &range, err));
    return range.received == length_left(&reading) ? 0 : SFS_FAIL(err, EIO, "%s is cut short", key);
}

#include "bucket/read_ahead.h"

#include "base/pool.h"
#include "base/wire.h"

#define SMALLEST_CHUNK (64 * SFS_KIB)
#define LARGEST_CHUNK (8 * SFS_MIB)
enum { OWNER = 1, READS_IN_A_CHUNK = 16, READS_THAT_MAKE_A_RUN = 4 };

/* The run of reads that an object has seen last. */
struct trail {
    struct sfs_cached cached;
    pthread_mutex_t lock;
    uint64_t start, end, reads, bytes, strays;
    uint64_t chunk_size, largest_chunk_size; /* the first is 0 until the run is long enough */
    uint64_t fetched_end;
};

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
    struct trail *trail;
    struct iovec *vector;
    int count;
    uint64_t offset;
};

int sfs_read_ahead_open(struct sfs_read_ahead *ahead, struct sfs_error *err)
{
    ahead->cache = sfs_cache_new(sfs_budget_limit(ahead->budget) / 3, ahead->budget, err);
    return ahead->cache ? 0 : -1;
}

void sfs_read_ahead_close(struct sfs_read_ahead *ahead)
{
    sfs_cache_free(SFS_TAKE(ahead->cache));
}

void sfs_read_ahead_forget(struct sfs_read_ahead *ahead)
{
    sfs_cache_drop_all(ahead->cache, OWNER, 0);
}

static void free_trail(struct sfs_cached *entry)
{
    free(SFS_CONTAINER(entry, struct trail, cached));
}

static void free_chunk(struct sfs_cached *entry)
{
    struct chunk *chunk = SFS_CONTAINER(entry, struct chunk, cached);
    sfs_pages_free(chunk->budget, chunk->bytes, chunk->size);
    free(chunk);
}

static struct trail *find_trail(struct sfs_read_ahead *ahead, const char *name,
                                struct sfs_error *err)
{
    struct sfs_cache_key key = {OWNER, sfs_hash(name, strlen(name))};
    struct sfs_cached *found = sfs_cache_find(ahead->cache, key);
    if (found)
        return SFS_CONTAINER(found, struct trail, cached);
    struct trail *trail = sfs_calloc(1, sizeof *trail, err);
    if (!trail)
        return NULL;
    /* Dozens of chunks can be in use at once, and those cannot be evicted. */
    *trail = (struct trail){{.key = key, .cost = sizeof *trail, .destroy = free_trail},
                            PTHREAD_MUTEX_INITIALIZER,
                            .largest_chunk_size =
                                MIN(sfs_budget_limit(ahead->budget) / 64, LARGEST_CHUNK)};
    return SFS_CONTAINER(sfs_cache_insert(ahead->cache, &trail->cached), struct trail, cached);
}

static uint64_t chunk_size_for(const struct trail *trail)
{
    uint64_t usual = trail->bytes / trail->reads, size = SMALLEST_CHUNK;
    while (size < usual * READS_IN_A_CHUNK && 2 * size <= trail->largest_chunk_size)
        size *= 2;
    /* Little is wasted if the run ends at once, or if the gaps in it are another node's to read. */
    bool pays = trail->reads >= READS_THAT_MAKE_A_RUN && trail->bytes >= size / 4 &&
                size >= 2 * usual && 3 * trail->bytes >= 2 * (trail->end - trail->start);
    return pays && size <= trail->largest_chunk_size ? size : 0;
}

static void start_run(struct trail *trail, uint64_t offset)
{
    trail->start = trail->end = offset;
    trail->reads = trail->bytes = trail->chunk_size = trail->fetched_end = 0;
}

/* Returns the size of the chunks that should serve this read, or 0. */
static uint64_t follow(struct trail *trail, uint64_t offset, uint64_t length)
{
    SFS_LOCKED(&trail->lock);
    /* Readers of neighbouring partitions overtake each other. */
    uint64_t slack = MAX(trail->chunk_size, READS_IN_A_CHUNK * length);
    bool is_stray = offset + slack < trail->end || offset > trail->end + slack;
    /* Looks into the object's table come between those at its frames. */
    if (is_stray && ++trail->strays < READS_THAT_MAKE_A_RUN &&
        trail->reads >= READS_THAT_MAKE_A_RUN)
        return 0;
    trail->strays = 0;
    if (is_stray || !trail->reads)
        start_run(trail, offset);
    trail->start = MIN(trail->start, offset);
    trail->end = MAX(trail->end, offset + length);
    trail->reads++;
    trail->bytes += length;
    trail->chunk_size = trail->chunk_size ?: chunk_size_for(trail);
    return trail->chunk_size;
}

static struct sfs_cache_key key_of_chunk(const struct trail *trail, uint64_t offset, uint64_t size)
{
    /* The offset is a multiple of the size, so this tells both. */
    return (struct sfs_cache_key){OWNER, trail->cached.key.item, offset + size / 2};
}

/* False if it was fetched before and has been evicted: then chunks are too large for the cache. */
static bool note_fetch(struct trail *trail, uint64_t offset, uint64_t size)
{
    SFS_LOCKED(&trail->lock);
    if (trail->fetched_end == offset + size) {
        trail->largest_chunk_size = size / 2;
        start_run(trail, offset);
        return false;
    }
    trail->fetched_end = MAX(trail->fetched_end, offset + size);
    return true;
}

static int get(const struct reading *reading, struct sfs_s3_range *range, struct sfs_error *err)
{
    struct sfs_s3_request request = {"GET", reading->key, .range = range};
    return sfs_s3_ask(reading->ahead->s3, &request, reading->wait, err);
}

static int fetch(const struct reading *reading, struct chunk *chunk, struct sfs_error *err)
{
    struct trail *trail = reading->trail;
    /* Its pages are warm, and the readers have passed it. */
    if (chunk->offset >= 2 * chunk->size)
        sfs_cache_drop(reading->ahead->cache,
                       key_of_chunk(trail, chunk->offset - 2 * chunk->size, chunk->size));
    int result = 0;
    struct iovec whole = {.iov_len = chunk->size};
    struct sfs_s3_range range = {chunk->offset, &whole, 1};
    if (note_fetch(trail, chunk->offset, chunk->size)) {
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

/* Returns 1 if the chunk has taken the read to its own end, so that the next may go on. */
static int read_from_chunk(struct reading *reading, uint64_t size, struct sfs_error *err)
{
    uint64_t offset = reading->offset / size * size;
    struct sfs_cache *cache = reading->ahead->cache;
    struct sfs_cache_key key = key_of_chunk(reading->trail, offset, size);
    struct sfs_cached *entry = sfs_cache_find(cache, key);
    bool is_ours = false;
    if (!entry) {
        struct chunk *made = sfs_calloc(1, sizeof *made, err);
        if (!made)
            return -1;
        *made = (struct chunk){{.key = key, .cost = size, .destroy = free_chunk},
                               PTHREAD_MUTEX_INITIALIZER,
                               PTHREAD_COND_INITIALIZER,
                               reading->ahead->budget,
                               .offset = offset,
                               .size = size};
        uintptr_t address = (uintptr_t)&made->cached;
        entry = sfs_cache_insert(cache, &made->cached);
        is_ours = (uintptr_t)entry == address;
    }
    struct chunk *chunk = SFS_CONTAINER(entry, struct chunk, cached);
    int result = is_ours ? fetch(reading, chunk, err) : await(reading, chunk, err);
    if (result == 0 && chunk->state == HERE) {
        copy_out(reading, chunk);
        result = chunk->length == size;
    }
    sfs_cache_release(entry);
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
    struct reading reading = {ahead, key, wait, find_trail(ahead, key, err), vector, count, offset};
    if (!reading.trail)
        return -1;
    uint64_t size = follow(reading.trail, offset, length_left(&reading));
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

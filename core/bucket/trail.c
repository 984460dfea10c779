#include "bucket/trail.h"

#include "base/buffer.h"
#include "base/pool.h"
#include "base/scope.h"

#define SMALLEST_CHUNK (64 * SFS_KIB)
#define LARGEST_CHUNK (8 * SFS_MIB)
enum { READS_IN_A_CHUNK = 16, READS_THAT_MAKE_A_RUN = 4 };

static void free_trail(struct sfs_cached *entry)
{
    free(SFS_CONTAINER(entry, struct sfs_trail, cached));
}

struct sfs_trail *sfs_trail_find(struct sfs_cache *cache, struct sfs_cache_key key,
                                 size_t budget_limit, struct sfs_error *err)
{
    struct sfs_cached *found = sfs_cache_find(cache, key);
    if (found)
        return SFS_CONTAINER(found, struct sfs_trail, cached);
    struct sfs_trail *trail = sfs_calloc(1, sizeof *trail, err);
    if (!trail)
        return NULL;
    /* Dozens of chunks can be in use at once, and those cannot be evicted. */
    *trail = (struct sfs_trail){{.key = key, .cost = sizeof *trail, .destroy = free_trail},
                                PTHREAD_MUTEX_INITIALIZER,
                                .largest_chunk_size = MIN(budget_limit / 64, LARGEST_CHUNK)};
    return SFS_CONTAINER(sfs_cache_insert(cache, &trail->cached), struct sfs_trail, cached);
}

static uint64_t chunk_size_for(const struct sfs_trail *trail)
{
    uint64_t usual = trail->bytes / trail->reads, size = SMALLEST_CHUNK;
    while (size < usual * READS_IN_A_CHUNK && 2 * size <= trail->largest_chunk_size)
        size *= 2;
    /* Little is wasted if the run ends at once, or if the gaps in it are another node's to read. */
    bool pays = trail->reads >= READS_THAT_MAKE_A_RUN && trail->bytes >= size / 4 &&
                size >= 2 * usual && 3 * trail->bytes >= 2 * (trail->end - trail->start);
    return pays && size <= trail->largest_chunk_size ? size : 0;
}

static void start_run(struct sfs_trail *trail, uint64_t offset)
{
    trail->start = trail->end = offset;
    trail->reads = trail->bytes = trail->chunk_size = 0;
    trail->fetched_start = trail->fetched_end = 0;
}

uint64_t sfs_trail_follow(struct sfs_trail *trail, uint64_t offset, uint64_t length)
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

bool sfs_trail_note_fetch(struct sfs_trail *trail, uint64_t offset, uint64_t size, bool is_prefetch)
{
    SFS_LOCKED(&trail->lock);
    if (offset >= trail->fetched_start && offset < trail->fetched_end) {
        if (trail->is_crowded)
            trail->largest_chunk_size = size / 2;
        trail->is_crowded = true;
        start_run(trail, offset);
        return false;
    }
    if (offset >= trail->fetched_end) {
        trail->fetched_start = is_prefetch && offset == trail->fetched_end ? offset - size : offset;
        trail->fetched_end = offset + size;
    }
    return true;
}

bool sfs_trail_wants_prefetch(struct sfs_trail *trail, uint64_t offset, uint64_t size)
{
    SFS_LOCKED(&trail->lock);
    return !trail->is_crowded && trail->bytes >= size && trail->fetched_end == offset;
}

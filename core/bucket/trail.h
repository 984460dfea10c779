/* The run of reads that an object has seen last, which decides how much to read ahead in it.
 * Thread-safe. */
#pragma once

#include "base/cache.h"

struct sfs_trail {
    struct sfs_cached cached;
    pthread_mutex_t lock;
    uint64_t start, end, reads, bytes, strays;
    uint64_t chunk_size, largest_chunk_size; /* the first is 0 until the run is long enough */
    uint64_t fetched_start, fetched_end;     /* of the last chunks, which should be cached */
    bool is_crowded;                         /* one was not, so there is no room for the next */
};

/* Makes it if there is none. The caller releases it. */
struct sfs_trail *sfs_trail_find(struct sfs_cache *cache, struct sfs_cache_key key,
                                 size_t budget_limit, struct sfs_error *err);

/* Returns the size of the chunks that should serve this read, or 0. */
uint64_t sfs_trail_follow(struct sfs_trail *trail, uint64_t offset, uint64_t length);
/* False if the chunk was fetched before and has been evicted. The first time that ends prefetching,
 * and from then on it halves the chunks. */
bool sfs_trail_note_fetch(struct sfs_trail *trail, uint64_t offset, uint64_t size,
                          bool is_prefetch);
/* Once a run has used a whole chunk, so that a short one wastes little. */
bool sfs_trail_wants_prefetch(struct sfs_trail *trail, uint64_t offset, uint64_t size);

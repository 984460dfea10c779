/* Many small allocations, freed together, charged to a claim. An arena never refuses for lack of
 * budget: it raises `over`, and its owner spills at the next convenient point. Not thread-safe. */
#pragma once

#include "base/budget.h"
#include "base/bytes.h"

/* No allocation starts further than this into its chunk. */
#define SFS_ARENA_CHUNK_LIMIT (2 * SFS_MIB)

struct sfs_chunk {
    char *bytes;
    size_t used, size;
};

/* Zero-initialise all but `claim`. */
struct sfs_arena {
    struct sfs_claim *claim;
    struct sfs_chunk *chunks;
    size_t count, capacity;
    size_t charged; /* to the claim: the chunks and sfs_arena_charge */
    bool over;
};

void *sfs_arena_extend(struct sfs_arena *arena, size_t size, struct sfs_error *err);

/* Aligned to 8 bytes, at the end of the last chunk. */
static inline void *sfs_arena_alloc(struct sfs_arena *arena, size_t size, struct sfs_error *err)
{
    size = roundup(size, 8);
    if (arena->count > 0) {
        struct sfs_chunk *last = &arena->chunks[arena->count - 1];
        if (last->used + size <= last->size) {
            last->used += size;
            return last->bytes + last->used - size;
        }
    }
    return sfs_arena_extend(arena, size, err);
}

/* Claims memory that the owner will need along with the arena's content. */
void sfs_arena_charge(struct sfs_arena *arena, size_t bytes);

/* Frees everything. The arena can be used again. */
void sfs_arena_clear(struct sfs_arena *arena);

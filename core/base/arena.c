#include "base/arena.h"

#include "base/buffer.h"

#define SMALLEST_CHUNK (64 * SFS_KIB)
/* Spilling less than this would cost more in run headers and merging than it frees. */
#define SMALLEST_SPILL (192 * SFS_KIB)

void sfs_arena_charge(struct sfs_arena *arena, size_t bytes)
{
    if (!sfs_claim_try(arena->claim, bytes)) {
        sfs_claim_force(arena->claim, bytes);
        arena->over |= arena->charged + bytes >= SMALLEST_SPILL;
    }
    arena->charged += bytes;
}

void *sfs_arena_extend(struct sfs_arena *arena, size_t size, struct sfs_error *err)
{
    if (SFS_GROW(arena->chunks, arena->capacity, arena->count, err) < 0)
        return NULL;
    size_t roomy = SMALLEST_CHUNK;
    while (roomy < SFS_ARENA_CHUNK_LIMIT && roomy < arena->charged / 2)
        roomy *= 2;
    roomy = MAX(roomy, size);
    if (sfs_claim_try(arena->claim, roomy)) {
        arena->charged += roomy;
    } else {
        roomy = MAX(SMALLEST_CHUNK, size);
        sfs_arena_charge(arena, roomy);
    }
    char *bytes = sfs_pages_alloc(arena->claim->budget, roomy, err);
    if (bytes)
        arena->chunks[arena->count++] = (struct sfs_chunk){bytes, size, roomy};
    return bytes;
}

void sfs_arena_clear(struct sfs_arena *arena)
{
    if (arena->charged > 0)
        sfs_claim_return(arena->claim, arena->charged);
    for (size_t i = 0; i < arena->count; i++)
        sfs_pages_free(arena->claim->budget, arena->chunks[i].bytes, arena->chunks[i].size);
    free(arena->chunks);
    *arena = (struct sfs_arena){.claim = arena->claim};
}

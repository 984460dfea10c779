/* Keeps things apart by their partition as they come, in up to 256 bins of neighbouring partitions.
 * Sorting them all at once would fetch each from memory at random; a bin is read in order, and is
 * then sorted within the processor's cache, if at all. Not thread-safe. */
#pragma once

#include "base/arena.h"

struct sfs_page {
    struct sfs_page *next;
    char *end; /* of the things, which lie in `bytes` one after another */
    char bytes[];
};

struct sfs_bin {
    char *free, *limit; /* the room in the last page, whose `end` waits for sfs_bin_pages */
    struct sfs_page *first, *last;
    size_t count, size; /* of its things, and of its pages together */
};

/* Zero-initialise all but `arena.claim` and `partitions`. */
struct sfs_bins {
    struct sfs_arena arena;
    uint32_t partitions;
    struct sfs_bin *each; /* in the order of their partitions; NULL until sfs_bins_open */
    size_t count;
    int shift;          /* from a partition to its bin */
    size_t most_things; /* in any one bin, as of the last sfs_bins_claim_sorting */
};

/* Call it before adding. It does nothing if the bins are open. */
int sfs_bins_open(struct sfs_bins *bins, struct sfs_error *err);
/* Frees everything. They can be opened again. */
void sfs_bins_clear(struct sfs_bins *bins);

int sfs_bins_add_page(struct sfs_bins *bins, struct sfs_bin *bin, size_t size,
                      struct sfs_error *err);

/* Room for one thing. Pages are aligned to 8 bytes, and nothing is put between things. */
static inline void *sfs_bins_add(struct sfs_bins *bins, uint32_t partition, size_t size,
                                 struct sfs_error *err)
{
    struct sfs_bin *bin = &bins->each[partition >> bins->shift];
    if ((uintptr_t)bin->limit - (uintptr_t)bin->free < size &&
        sfs_bins_add_page(bins, bin, size, err) < 0)
        return NULL;
    char *room = bin->free;
    bin->free += size;
    bin->count++;
    /* There are more bins than the processor's own prefetcher follows. */
    __builtin_prefetch(bin->free + 64, 1);
    __builtin_prefetch(bin->free + 128, 1);
    return room;
}

/* Charges the arena for sorting the fullest bin. Call it after adding. */
void sfs_bins_claim_sorting(struct sfs_bins *bins);

const struct sfs_page *sfs_bin_pages(struct sfs_bin *bin);

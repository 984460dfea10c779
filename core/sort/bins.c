#include "sort/bins.h"

#include "sort/radix.h"

enum {
    MOST_BINS = 256,
    MEMORY_PER_BIN =
        64 << 10, /* of the claim's share, since each bin has a page that is not full */
    SMALLEST_PAGE = 256,
    LARGEST_PAGE = 32 << 10,
    CHARGE_STEP = 1024, /* things whose sorting is claimed at once */
};

int sfs_bins_open(struct sfs_bins *bins, struct sfs_error *err)
{
    if (bins->each)
        return 0;
    size_t affordable = MIN(sfs_claim_share(bins->arena.claim) / MEMORY_PER_BIN + 1, MOST_BINS);
    int shift = 0;
    while ((bins->partitions - 1) >> shift >= affordable)
        shift++;
    size_t count = ((bins->partitions - 1) >> shift) + 1;
    if (!(bins->each = sfs_arena_alloc(&bins->arena, count * sizeof *bins->each, err)))
        return -1;
    memset(bins->each, 0, count * sizeof *bins->each);
    bins->count = count;
    bins->shift = shift;
    return 0;
}

void sfs_bins_clear(struct sfs_bins *bins)
{
    sfs_arena_clear(&bins->arena);
    *bins = (struct sfs_bins){bins->arena, bins->partitions};
}

const struct sfs_page *sfs_bin_pages(struct sfs_bin *bin)
{
    if (bin->last)
        bin->last->end = bin->free;
    return bin->first;
}

int sfs_bins_add_page(struct sfs_bins *bins, struct sfs_bin *bin, size_t size,
                      struct sfs_error *err)
{
    /* Pages grow with their bin, so little room is unused. Things tend to be of one size. */
    size_t room = MIN(MAX(bin->size / 4, SMALLEST_PAGE), LARGEST_PAGE - sizeof(struct sfs_page));
    room = MAX(room - room % size, size);
    struct sfs_page *page = sfs_arena_alloc(&bins->arena, sizeof *page + room, err);
    if (!page)
        return -1;
    page->next = NULL;
    if (sfs_bin_pages(bin))
        bin->last->next = page;
    else
        bin->first = page;
    bin->last = page;
    bin->free = page->bytes;
    bin->limit = page->bytes + room;
    bin->size += room;
    return 0;
}

void sfs_bins_claim_sorting(struct sfs_bins *bins)
{
    size_t claimed = roundup(bins->most_things, CHARGE_STEP);
    for (size_t i = 0; i < bins->count; i++)
        bins->most_things = MAX(bins->most_things, bins->each[i].count);
    size_t needed = roundup(bins->most_things, CHARGE_STEP);
    if (needed > claimed)
        sfs_arena_charge(&bins->arena, (needed - claimed) * SFS_SORT_COST);
}

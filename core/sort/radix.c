/* A most-significant-digit radix sort of (word, entry) pairs. The word is first the partition and
 * then seven key bytes at a time, so entries themselves are rarely touched. Each pass takes its
 * digit from the highest bits that differ, which skips common prefixes and constant bits. */
#include "sort/radix.h"

enum {
    MOST_DIGIT_BITS = 11,
    INSERTION_LIMIT = 24,
    WORD_BYTES = 7,
    LOOK_AHEAD = 12,
};

struct item {
    uint64_t word;
    const struct sfs_entry *entry;
};

/* Items that agree on all that comes before their words, and as much room beside them. */
struct range {
    struct item *items, *spare;
    size_t count;
    size_t depth; /* key bytes before the word */
};

/* Seven bytes and then how many are left, up to 8, so that a key sorts before its extensions. */
static inline uint64_t key_word(const struct sfs_entry *entry, size_t depth)
{
    struct sfs_slice rest = sfs_slice_after(sfs_entry_key(entry), depth);
    return (sfs_slice_prefix(rest) & ~UINT64_C(0xff)) | MIN(rest.length, WORD_BYTES + 1);
}

static inline bool key_goes_on(uint64_t word)
{
    return (word & 0xff) > WORD_BYTES;
}

static inline bool is_before(struct item a, struct item b, size_t depth)
{
    if (a.word != b.word || !key_goes_on(a.word))
        return a.word < b.word;
    return sfs_slice_compare(sfs_slice_after(sfs_entry_key(a.entry), depth + WORD_BYTES),
                             sfs_slice_after(sfs_entry_key(b.entry), depth + WORD_BYTES)) < 0;
}

static void insertion_sort(struct range range)
{
    for (size_t i = 1; i < range.count; i++) {
        struct item moving = range.items[i];
        size_t place = i;
        for (; place > 0 && is_before(moving, range.items[place - 1], range.depth); place--)
            range.items[place] = range.items[place - 1];
        range.items[place] = moving;
    }
}

static void load_words(struct range range)
{
    for (size_t i = 0; i < range.count; i++) {
        if (i + LOOK_AHEAD < range.count)
            __builtin_prefetch(range.items[i + LOOK_AHEAD].entry->bytes + range.depth);
        range.items[i].word = key_word(range.items[i].entry, range.depth);
    }
}

/* Moves items to `spare` in order of a digit, and leaves the end of each bucket in `ends`. */
static void distribute(struct range range, int shift, int bits, uint32_t *ends)
{
    uint64_t mask = (UINT64_C(1) << bits) - 1;
    memset(ends, 0, sizeof *ends << bits);
    for (size_t i = 0; i < range.count; i++)
        ends[range.items[i].word >> shift & mask]++;
    for (uint32_t bucket = 0, start = 0; bucket <= mask; bucket++) {
        uint32_t size = ends[bucket];
        ends[bucket] = start;
        start += size;
    }
    for (size_t i = 0; i < range.count; i++)
        range.spare[ends[range.items[i].word >> shift & mask]++] = range.items[i];
}

static int bit_width(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* Recurses on all buckets but the largest, which bounds the depth by log2(count). */
static void sort_by_key(struct range range) // NOLINT(misc-no-recursion)
{
    while (range.count > INSERTION_LIMIT) {
        uint64_t differing = 0;
        for (size_t i = 1; i < range.count; i++)
            differing |= range.items[i].word ^ range.items[0].word;
        if (!differing) {
            if (!key_goes_on(range.items[0].word))
                return;
            range.depth += WORD_BYTES;
            load_words(range);
            continue;
        }
        int width = bit_width(differing);
        int bits = MIN(MIN(bit_width(range.count), MOST_DIGIT_BITS), width);
        uint32_t ends[1 << MOST_DIGIT_BITS];
        distribute(range, width - bits, bits, ends);
        memcpy(range.items, range.spare, range.count * sizeof *range.items);

        struct range largest = {0};
        for (uint32_t bucket = 0, start = 0; start < range.count; start = ends[bucket++]) {
            struct range part = {range.items + start, range.spare + start, ends[bucket] - start,
                                 range.depth};
            if (part.count < 2)
                continue;
            sort_by_key(part.count > largest.count ? largest : part);
            if (part.count > largest.count)
                largest = part;
        }
        range = largest;
    }
    insertion_sort(range);
}

/* Partitions have at most 20 bits: two passes, least significant first. */
static void sort_by_partition(struct range *range, uint32_t differing)
{
    int width = bit_width(differing), bits = width > MOST_DIGIT_BITS ? (width + 1) / 2 : width;
    for (int shift = 0; shift < width; shift += bits) {
        uint32_t ends[1 << MOST_DIGIT_BITS];
        distribute(*range, shift, bits, ends);
        *range = (struct range){range->spare, range->items, range->count, 0};
    }
}

/* Returns the bits in which partitions differ. */
static uint32_t gather(const struct sfs_arena *arena, size_t lead, struct item *items, bool *keyed)
{
    uint32_t differing = 0;
    struct item *item = items;
    for (const struct sfs_chunk *chunk = arena->chunks; chunk < arena->chunks + arena->count;
         chunk++)
        for (size_t at = 0; at < chunk->used; item++) {
            const struct sfs_entry *entry = (const void *)(chunk->bytes + at + lead);
            __builtin_prefetch(chunk->bytes + at + 1024);
            *item = (struct item){entry->partition, entry};
            differing |= entry->partition ^ (uint32_t)items->word;
            *keyed |= entry->key_length > 0;
            at += roundup(lead + sfs_entry_size(entry), 8);
        }
    return differing;
}

static int visit_range(struct range range, size_t lead, sfs_sorted_fn *visit, void *context,
                       struct sfs_error *err)
{
    for (size_t i = 0; i < range.count; i++) {
        if (i + LOOK_AHEAD < range.count) {
            const char *ahead = (const char *)range.items[i + LOOK_AHEAD].entry - lead;
            __builtin_prefetch(ahead);
            __builtin_prefetch(ahead + 64);
        }
        SFS_TRY(visit(context, range.items[i].entry, err));
    }
    return 0;
}

/* Each partition is sorted just before its visit, while its entries are still in cache. */
static int visit_by_key(struct range all, size_t lead, sfs_sorted_fn *visit, void *context,
                        struct sfs_error *err)
{
    for (size_t start = 0, end = 0; start < all.count; start = end) {
        while (end < all.count && all.items[end].word == all.items[start].word)
            end++;
        struct range partition = {all.items + start, all.spare + start, end - start, 0};
        load_words(partition);
        sort_by_key(partition);
        SFS_TRY(visit_range(partition, lead, visit, context, err));
    }
    return 0;
}

int sfs_visit_sorted(const struct sfs_arena *arena, size_t count, size_t lead, sfs_sorted_fn *visit,
                     void *context, struct sfs_error *err)
{
    _Static_assert(SFS_SORT_COST >= 2 * sizeof(struct item), "two items for each entry");
    if (count == 0)
        return 0;
    struct item *items = sfs_pages_alloc(arena->claim->budget, count * SFS_SORT_COST, err);
    if (!items)
        return -1;
    struct range all = {items, items + count, count, 0};
    bool keyed = false;
    sort_by_partition(&all, gather(arena, lead, items, &keyed));
    int result = keyed ? visit_by_key(all, lead, visit, context, err)
                       : visit_range(all, lead, visit, context, err);
    sfs_pages_free(arena->claim->budget, items, count * SFS_SORT_COST);
    return result;
}

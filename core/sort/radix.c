/* A radix sort of (word, thing) pairs. The word is first the partition and then seven key bytes at
 * a time, so things themselves are rarely touched. A range is sorted by as many of the word's
 * leading bytes as are likely to tell its items apart, and those that still tie form new ranges. */
#include "sort/radix.h"

enum {
    CACHED_ITEMS = 1 << 16, /* with their spares 2 MiB, which the last-level cache holds */
    INSERTION_LIMIT = 24,
    WORD_BYTES = 7,
    LOOK_AHEAD = 12,
};

/* Items that agree on all that comes before their words, and as much room beside them. */
struct range {
    struct sfs_item *items, *spare;
    size_t count;
    size_t depth; /* key bytes before the word */
    sfs_key_fn *key_of;
};

/* Seven bytes and then how many are left, up to 8, so that a key sorts before its extensions. */
static inline uint64_t key_word(struct sfs_slice key, size_t depth)
{
    struct sfs_slice rest = sfs_slice_after(key, depth);
    return (sfs_slice_prefix(rest) & ~UINT64_C(0xff)) | MIN(rest.length, WORD_BYTES + 1);
}

static inline bool key_goes_on(uint64_t word)
{
    return (word & 0xff) > WORD_BYTES;
}

static inline bool is_before(struct sfs_item a, struct sfs_item b, struct range range)
{
    if (a.word != b.word || !key_goes_on(a.word))
        return a.word < b.word;
    return sfs_slice_compare(sfs_slice_after(range.key_of(a.thing), range.depth + WORD_BYTES),
                             sfs_slice_after(range.key_of(b.thing), range.depth + WORD_BYTES)) < 0;
}

static void insertion_sort(struct range range)
{
    for (size_t i = 1; i < range.count; i++) {
        struct sfs_item moving = range.items[i];
        size_t place = i;
        for (; place > 0 && is_before(moving, range.items[place - 1], range); place--)
            range.items[place] = range.items[place - 1];
        range.items[place] = moving;
    }
}

static void load_words(struct range range)
{
    for (size_t i = 0; i < range.count; i++) {
        if (i + LOOK_AHEAD < range.count)
            __builtin_prefetch((const char *)range.items[i + LOOK_AHEAD].thing + range.depth + 12);
        range.items[i].word = key_word(range.key_of(range.items[i].thing), range.depth);
    }
}

static inline uint8_t byte_at(uint64_t word, int shift)
{
    return (uint8_t)(word >> shift);
}

/* Finds where each value of a byte starts in sorted order, and returns how many values occur. */
static size_t find_starts(struct range range, int shift, uint32_t starts[256])
{
    memset(starts, 0, 256 * sizeof *starts);
    for (size_t i = 0; i < range.count; i++)
        starts[byte_at(range.items[i].word, shift)]++;
    size_t values = 0;
    for (uint32_t value = 0, start = 0; value < 256; value++) {
        uint32_t size = starts[value];
        starts[value] = start;
        start += size;
        values += size > 0;
    }
    return values;
}

/* Sorts by the leading bytes that differ, until they allow `spread` combinations. Returns the shift
 * of the last one. Its tables stay out of the recursion's frames. */
static __attribute__((noinline)) int sort_by_bytes(struct range range, uint64_t differing,
                                                   size_t spread)
{
    uint32_t starts[8][256];
    int shifts[8] = {0}, passes = 0;
    for (size_t shift = 64, combinations = 1; shift > 0 && combinations < spread;) {
        shift -= 8;
        if (byte_at(differing, (int)shift)) {
            combinations *= find_starts(range, (int)shift, starts[passes]);
            shifts[passes++] = (int)shift;
        }
    }
    struct sfs_item *from = range.items, *to = range.spare;
    for (int pass = passes - 1; pass >= 0; pass--) {
        for (size_t i = 0; i < range.count; i++)
            to[starts[pass][byte_at(from[i].word, shifts[pass])]++] = from[i];
        struct sfs_item *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != range.items)
        memcpy(range.items, from, range.count * sizeof *from);
    return shifts[MAX(passes - 1, 0)];
}

/* The items from `start` on whose words agree above `shift`. */
static inline struct range ties_at(struct range range, size_t start, int shift)
{
    size_t end = start + 1;
    while (end < range.count && (range.items[end].word ^ range.items[start].word) >> shift == 0)
        end++;
    return (struct range){range.items + start, range.spare + start, end - start, range.depth,
                          range.key_of};
}

/* Moves past what all keys share, once that is most of the word. Returns the bits that differ. */
static uint64_t skip_common_prefix(struct range *range)
{
    for (;;) {
        uint64_t first = range->items[0].word, differing = 0;
        size_t shortest = WORD_BYTES;
        bool goes_on = false;
        for (size_t i = 0; i < range->count; i++) {
            uint64_t word = range->items[i].word;
            differing |= word ^ first;
            shortest = MIN(shortest, byte_at(word, 0));
            goes_on |= key_goes_on(word);
        }
        size_t common = MIN((size_t)__builtin_clzll(differing | 1) / 8, shortest);
        if (!goes_on || common <= WORD_BYTES / 2)
            return differing;
        range->depth += common;
        load_words(*range);
    }
}

/* Recurses on all ties but the largest, which bounds the depth by log2(count). */
static void sort_by_key(struct range range) // NOLINT(misc-no-recursion)
{
    while (range.count > INSERTION_LIMIT) {
        uint64_t differing = skip_common_prefix(&range);
        if (!differing)
            return;
        /* A range that is too large for the cache is only cut into ones that fit. */
        size_t spread =
            range.count > CACHED_ITEMS ? range.count / CACHED_ITEMS + 1 : 2 * range.count;
        int shift = sort_by_bytes(range, differing, spread);
        struct range largest = {0}, part;
        for (size_t start = 0; start < range.count; start += part.count) {
            if ((part = ties_at(range, start, shift)).count < 2)
                continue;
            sort_by_key(part.count > largest.count ? largest : part);
            if (part.count > largest.count)
                largest = part;
        }
        range = largest;
    }
    insertion_sort(range);
}

void sfs_sort_by_partition(struct sfs_item *items, struct sfs_item *spare, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= items[i].word ^ items[0].word;
    (void)sort_by_bytes((struct range){items, spare, count}, differing, SIZE_MAX);
}

size_t sfs_sort_next_by_key(struct sfs_item *items, struct sfs_item *spare, size_t count,
                            sfs_key_fn *key_of)
{
    struct range partition = ties_at((struct range){items, spare, count, 0, key_of}, 0, 0);
    load_words(partition);
    sort_by_key(partition);
    return partition.count;
}

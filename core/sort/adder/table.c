#include "sort/adder/table.h"

enum { LEAST_BITS = 11, MOST_BITS = 30, LOOK_AHEAD = 24, FEW_LEFT = 12 };
_Static_assert((1 << LEAST_BITS) % SFS_BATCH_SIZE == 0, "slots are copied by the batch");

/* A large table is made of pieces as large as an arena's, so that the pages which one table or pile
 * frees can serve any other. Fresh pages cost more than filling them. */
enum { SEGMENT_BITS = 16 };

static size_t bytes_of(const struct sfs_row_table *table, int bits)
{
    return table->words * sizeof(uint64_t) << bits;
}

static size_t segment_size(const struct sfs_row_table *table)
{
    return bytes_of(table, MIN(table->bits, SEGMENT_BITS));
}

static size_t segment_count(const struct sfs_row_table *table)
{
    return (size_t)1 << MAX(table->bits - SEGMENT_BITS, 0);
}

SFS_ROWS_INLINE uint64_t *slot_at(uint64_t *const *segments, size_t place, size_t words)
{
    return segments[place >> SEGMENT_BITS] + (place & ((1 << SEGMENT_BITS) - 1)) * words;
}

void sfs_row_table_free(struct sfs_row_table *table)
{
    for (size_t i = 0; table->segments && i < segment_count(table); i++)
        sfs_pages_free(table->claim->budget, table->segments[i], segment_size(table));
    free(table->segments);
    if (table->claimed)
        sfs_claim_return(table->claim, table->claimed);
    *table = (struct sfs_row_table){table->claim, table->words, table->seed};
}

void sfs_row_table_release_room(struct sfs_row_table *table)
{
    sfs_claim_return(table->claim, table->claimed - bytes_of(table, table->bits));
    table->claimed = bytes_of(table, table->bits);
}

/* Adds a row to the slot if that is free or matches, without a branch: which it is cannot be
 * predicted. */
SFS_ROWS_INLINE bool try_slot(uint64_t *slot, const uint64_t *row, size_t *added, size_t words)
{
    bool is_free = slot[SFS_ROW_PARTITION] == 0, fits = is_free | sfs_rows_match(slot, row);
#pragma GCC unroll 3
    for (size_t word = 0; word < SFS_ROW_TOTALS; word++)
        slot[word] |= row[word] & -(uint64_t)fits;
    for (size_t word = SFS_ROW_TOTALS; word < words; word++)
        slot[word] += row[word] & -(uint64_t)fits;
    *added += is_free;
    return fits;
}

/* The first pass tries each row's own slot, which it has fetched some rows earlier. Each later pass
 * tries the next slot for the rows that are left, until so few are that each goes on by itself. */
SFS_ROWS_INLINE void add_rows(struct sfs_row_table *table, const uint64_t *rows, size_t count,
                              size_t words)
{
    uint64_t *const *segments = table->segments;
    const size_t mask = sfs_row_table_size(table) - 1;
    const uint64_t seed = table->seed;
    const int shift = 64 - table->bits;
    uint32_t places[SFS_BATCH_SIZE];
    uint64_t *slots[SFS_BATCH_SIZE];
    uint16_t waiting[SFS_BATCH_SIZE];
    size_t added = 0, left = 0;
    for (size_t ahead = 0; ahead < count + LOOK_AHEAD; ahead++) {
        if (ahead < count) {
            places[ahead] = (uint32_t)(sfs_row_hash(rows + ahead * words, seed) >> shift);
            __builtin_prefetch(slots[ahead] = slot_at(segments, places[ahead], words), 1);
        }
        if (ahead >= LOOK_AHEAD) {
            size_t i = ahead - LOOK_AHEAD;
            waiting[left] = (uint16_t)i;
            left += !try_slot(slots[i], rows + i * words, &added, words);
        }
    }
    while ((count = left) > FEW_LEFT) {
        for (const uint16_t *i = waiting; i < waiting + count; i++) {
            places[*i] = (uint32_t)((places[*i] + 1) & mask);
            __builtin_prefetch(slots[*i] = slot_at(segments, places[*i], words), 1);
        }
        left = 0;
        for (size_t next = 0; next < count; next++) {
            size_t i = waiting[left] = waiting[next];
            left += !try_slot(slots[i], rows + i * words, &added, words);
        }
    }
    for (const uint16_t *i = waiting; i < waiting + left; i++)
        __builtin_prefetch(slot_at(segments, (places[*i] + 2) & mask, words), 1);
    for (const uint16_t *i = waiting; i < waiting + left; i++)
        for (size_t place = places[*i] + 1;
             !try_slot(slot_at(segments, place & mask, words), rows + *i * words, &added, words);)
            place++;
    table->count += added;
}

void sfs_row_table_add(struct sfs_row_table *table, const uint64_t *rows, size_t count)
{
    SFS_FOR_ROWS_OF(table->words, add_rows, table, rows, count);
}

SFS_ROWS_INLINE size_t take_rows(const uint64_t *slots, uint64_t *restrict rows, size_t words)
{
    size_t count = 0;
    for (const uint64_t *slot = slots; slot < slots + SFS_BATCH_SIZE * words; slot += words) {
        memcpy(rows + count * words, slot, words * sizeof *slot);
        count += slot[SFS_ROW_PARTITION] != 0;
    }
    return count;
}

size_t sfs_row_table_copy(const struct sfs_row_table *table, size_t first_slot, uint64_t *rows)
{
    return SFS_FOR_ROWS_OF(table->words, take_rows,
                           slot_at(table->segments, first_slot, table->words), rows);
}

void sfs_row_table_empty(struct sfs_row_table *table)
{
    for (size_t i = 0; i < segment_count(table); i++)
        memset(table->segments[i], 0, segment_size(table));
    table->count = 0;
}

static int make_segments(struct sfs_row_table *table, struct sfs_error *err)
{
    if (!(table->segments = sfs_calloc(segment_count(table), sizeof *table->segments, err)))
        return -1;
    for (size_t i = 0; i < segment_count(table); i++)
        if (!(table->segments[i] = sfs_pages_alloc(table->claim->budget, segment_size(table), err)))
            return -1;
    sfs_row_table_empty(table);
    return 0;
}

int sfs_row_table_reserve(struct sfs_row_table *table, size_t rows, struct sfs_error *err)
{
    if (2 * rows <= sfs_row_table_size(table))
        return 1;
    struct sfs_row_table grown = {table->claim, table->words, table->seed, .bits = LEAST_BITS};
    while ((size_t)1 << grown.bits < 2 * rows)
        grown.bits++;
    /* Until there is a copy of the rows, its room holds the old slots. */
    size_t size = bytes_of(table, grown.bits), more = size + size / 2 - table->claimed;
    if (grown.bits == LEAST_BITS)
        sfs_claim_force(table->claim, more);
    else if (grown.bits > MOST_BITS || !sfs_claim_try(table->claim, more))
        return 0;
    table->claimed += more;
    if (make_segments(&grown, err) < 0) {
        sfs_row_table_free(&grown);
        return -1;
    }
    uint64_t moving[SFS_BATCH_SIZE * SFS_ROW_MOST_WORDS];
    for (size_t slot = 0; slot < sfs_row_table_size(table); slot += SFS_BATCH_SIZE)
        sfs_row_table_add(&grown, moving, sfs_row_table_copy(table, slot, moving));
    grown.claimed = table->claimed;
    table->claimed = 0;
    sfs_row_table_free(table);
    *table = grown;
    return 1;
}

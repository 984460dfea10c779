/* An adder's rows: a short key, its partition and its totals, in a few words with no pointers. */
#pragma once

#include "record/number.h"
#include "record/recipe_parts.h"

enum { SFS_ROW_KEY_BYTES = 15, SFS_ROW_MOST_TOTALS = 5 };

/* The words of a row. The key's two hold its bytes, then zeros, and its length in the last byte. */
enum { SFS_ROW_KEY, SFS_ROW_PARTITION = 2, SFS_ROW_TOTALS };
enum { SFS_ROW_MOST_WORDS = SFS_ROW_TOTALS + SFS_ROW_MOST_TOTALS };
/* Set above the partition, so that no row is all zeros. */
#define SFS_ROW_IN_USE (UINT64_C(1) << 32)

/* Calls an inline function whose last argument is the number of words in a row, so that the
 * compiler makes a copy without loops for the usual case of one total. */
#define SFS_FOR_ROWS_OF(words, function, ...)                                                      \
    ((words) == SFS_ROW_TOTALS + 1 ? function(__VA_ARGS__, SFS_ROW_TOTALS + 1)                     \
                                   : function(__VA_ARGS__, words))
#define SFS_ROWS_INLINE static inline __attribute__((always_inline))

/* Decides which records become rows, and remembers what it takes to print them. */
struct sfs_row_maker {
    size_t words;
    char delimiter;
    bool reads_field[SFS_ROW_MOST_TOTALS]; /* else the total counts records */
    bool is_count[SFS_ROW_MOST_TOTALS];
    uint8_t places[SFS_ROW_MOST_TOTALS]; /* of every term, as in the first row */
    bool has_made_rows;
    int64_t room; /* what the terms' magnitudes may still add up to, so that no total overflows */
    bool closed;
};

/* Whether any record of this recipe could become a row. */
bool sfs_rows_suit(const struct sfs_recipe *recipe);
/* `combined` says that the records hold printed totals. */
void sfs_row_maker_init(struct sfs_row_maker *maker, const struct sfs_recipe *recipe,
                        bool combined);

/* Makes rows of the records that fit, and returns how many. The batch, whose partitions are set, is
 * left with the others. */
size_t sfs_rows_make(struct sfs_row_maker *maker, struct sfs_batch *batch, uint64_t *rows);

enum {
    SFS_LONGEST_PRINTED_ROW = SFS_ROW_KEY_BYTES + 1 + SFS_ROW_MOST_TOTALS * (1 + SFS_LONGEST_SMALL)
};

/* Writes it as a combined record, and returns the end. There must be room for the longest. */
char *sfs_row_print(const struct sfs_row_maker *maker, const uint64_t *row, char *out);

static inline struct sfs_slice sfs_row_key(const void *row)
{
    return (struct sfs_slice){row, ((const uint8_t *)row)[SFS_ROW_KEY_BYTES]};
}

static inline uint32_t sfs_row_partition(const uint64_t *row)
{
    return (uint32_t)row[SFS_ROW_PARTITION];
}

static inline bool sfs_rows_match(const uint64_t *a, const uint64_t *b)
{
    return ((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2])) == 0;
}

/* Of the key and the partition. The high bits are the good ones. */
static inline uint64_t sfs_row_hash(const uint64_t *row, uint64_t seed)
{
    uint64_t first = (row[0] ^ seed) * 0x9e3779b97f4a7c15U;
    uint64_t second = (row[1] ^ seed) * 0xbf58476d1ce4e5b9U + row[2];
    return ((first ^ first >> 32) + (second ^ second >> 29)) * 0x94d049bb133111ebU;
}

/* Sets the key's words from its bytes, of which 16 must be readable however short it is. */
static inline void sfs_row_set_key(uint64_t *row, const char *bytes, size_t length)
{
    static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX};
    const char *mask = (const char *)ones_then_zeros + 16 - length;
    row[0] = htole64(sfs_load_le64(bytes) & sfs_load_le64(mask));
    row[1] = htole64((sfs_load_le64(bytes + 8) & sfs_load_le64(mask + 8)) | (uint64_t)length << 56);
}

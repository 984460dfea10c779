/* A row is packed as the key's length, the key, and then its partition and totals. Each of those is
 * a count of bytes and that many low bytes. That leaves little for a codec to find. */
#include "sort/adder/dumps.h"

#include "base/hash.h"

enum {
    LONGEST_PACKED = 16 + 9 * (1 + SFS_ROW_MOST_TOTALS),
    FULL_BLOCK = 48 << 10,
    /* The last slots may all be in use, and whole words are copied past the last row. */
    BUFFER_SIZE = FULL_BLOCK + SFS_BATCH_SIZE * LONGEST_PACKED + 16,
};

void sfs_dumps_clear(struct sfs_dumps *dumps)
{
    sfs_scratch_remove(&dumps->file);
    free(SFS_TAKE(dumps->newest));
}

static inline char *pack_number(char *out, uint64_t number)
{
    size_t length = 8 - (size_t)__builtin_clzll(number | 1) / 8;
    *out = (char)length;
    sfs_store_le64(out + 1, number);
    return out + 1 + length;
}

static inline const char *unpack_number(const char *packed, uint64_t *number)
{
    size_t length = (uint8_t)*packed;
    *number = sfs_load_le64(packed + 1) & UINT64_MAX >> (64 - 8 * length);
    return packed + 1 + length;
}

SFS_ROWS_INLINE char *pack_rows(char *out, const uint64_t *rows, size_t count, size_t words)
{
    for (const uint64_t *row = rows; row < rows + count * words; row += words) {
        size_t length = sfs_row_key(row).length;
        *out = (char)length;
        memcpy(out + 1, row, 16);
        out = pack_number(out + 1 + length, sfs_row_partition(row));
        for (size_t word = SFS_ROW_TOTALS; word < words; word++)
            out = pack_number(out, row[word]);
    }
    return out;
}

/* Takes up to a batch of rows off the front, and returns how many. */
SFS_ROWS_INLINE size_t unpack_rows(struct sfs_slice *packed, uint64_t *restrict rows, size_t words)
{
    const char *at = packed->bytes, *end = at + packed->length;
    size_t count = 0;
    for (uint64_t *row = rows; at < end && count < SFS_BATCH_SIZE; row += words, count++) {
        size_t length = (uint8_t)*at;
        sfs_row_set_key(row, at + 1, length);
        at = unpack_number(at + 1 + length, &row[SFS_ROW_PARTITION]);
        row[SFS_ROW_PARTITION] |= SFS_ROW_IN_USE;
        for (size_t word = SFS_ROW_TOTALS; word < words; word++)
            at = unpack_number(at, &row[word]);
    }
    *packed = sfs_slice_between(at, end);
    return count;
}

static int write_block(struct sfs_dumps *dumps, size_t range, char *buffer, size_t length,
                       struct sfs_error *err)
{
    struct sfs_dump_block *newest = &dumps->newest[range];
    memcpy(buffer, newest, sizeof *newest);
    *newest = (struct sfs_dump_block){dumps->file.size, length, sfs_hash(buffer, length)};
    return sfs_scratch_append(&dumps->file, (struct sfs_slice){buffer, length}, err);
}

/* A row that has slipped over the end of its range is only added up later, when runs are merged. */
static int write_table(struct sfs_dumps *dumps, const struct sfs_row_table *table, char *buffer,
                       struct sfs_error *err)
{
    const size_t size = sfs_row_table_size(table);
    char *const start = buffer + sizeof(struct sfs_dump_block), *out = start;
    uint64_t rows[SFS_BATCH_SIZE * SFS_ROW_MOST_WORDS];
    for (size_t slot = 0; slot < size; slot += SFS_BATCH_SIZE) {
        size_t count = sfs_row_table_copy(table, slot, rows);
        out = SFS_FOR_ROWS_OF(table->words, pack_rows, out, rows, count);
        size_t range = slot * SFS_DUMP_RANGES / size;
        bool ends_range = (slot + SFS_BATCH_SIZE) * SFS_DUMP_RANGES / size != range;
        if (out > start && (ends_range || out - buffer >= FULL_BLOCK)) {
            SFS_TRY(write_block(dumps, range, buffer, (size_t)(out - buffer), err));
            out = start;
        }
    }
    return sfs_scratch_close(&dumps->file, err);
}

int sfs_dumps_add(struct sfs_dumps *dumps, const struct sfs_row_table *table, struct sfs_error *err)
{
    if (!dumps->newest &&
        !(dumps->newest = sfs_calloc(SFS_DUMP_RANGES, sizeof *dumps->newest, err)))
        return -1;
    char *buffer = sfs_claim_alloc(table->claim, BUFFER_SIZE, err);
    int result = buffer ? write_table(dumps, table, buffer, err) : -1;
    sfs_claim_free(table->claim, buffer, BUFFER_SIZE);
    return result;
}

static int replay_through(struct sfs_dumps *dumps, char *buffer, size_t words, sfs_rows_fn *visit,
                          void *context, struct sfs_error *err)
{
    uint64_t rows[SFS_BATCH_SIZE * SFS_ROW_MOST_WORDS];
    for (size_t range = 0; range < SFS_DUMP_RANGES; range++)
        for (struct sfs_dump_block block = dumps->newest[range]; block.length > 0;
             memcpy(&block, buffer, sizeof block)) {
            SFS_TRY(sfs_scratch_read(&dumps->file, buffer, block.length, block.offset, err));
            if (sfs_hash(buffer, block.length) != block.hash)
                return SFS_FAIL(err, EIO, "a spill file is damaged");
            struct sfs_slice packed =
                sfs_slice_between(buffer + sizeof block, buffer + block.length);
            while (packed.length > 0)
                SFS_TRY(
                    visit(context, rows, SFS_FOR_ROWS_OF(words, unpack_rows, &packed, rows), err));
        }
    return 0;
}

int sfs_dumps_replay(struct sfs_dumps *dumps, struct sfs_claim *claim, size_t words,
                     sfs_rows_fn *visit, void *context, struct sfs_error *err)
{
    char *buffer = sfs_claim_alloc(claim, BUFFER_SIZE, err);
    int result = buffer ? replay_through(dumps, buffer, words, visit, context, err) : -1;
    sfs_claim_free(claim, buffer, BUFFER_SIZE);
    return result;
}

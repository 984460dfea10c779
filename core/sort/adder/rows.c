#include "sort/adder/rows.h"

#include "record/combiner.h"
#include "record/keys.h"

static bool is_combiner(const struct sfs_recipe *recipe, size_t aggregate, const char *name)
{
    return strcmp(recipe->combiners[aggregate]->name, name) == 0;
}

bool sfs_rows_suit(const struct sfs_recipe *recipe)
{
    for (size_t i = 0; i < recipe->aggregate_count; i++)
        if (!is_combiner(recipe, i, "count") && !is_combiner(recipe, i, "sum"))
            return false;
    return recipe->aggregate_count > 0 && recipe->aggregate_count <= SFS_ROW_MOST_TOTALS &&
           sfs_settings_delimited(&recipe->settings) && sfs_key_is_plain(recipe, SFS_KEY_GROUP);
}

void sfs_row_maker_init(struct sfs_row_maker *maker, const struct sfs_recipe *recipe, bool combined)
{
    *maker = (struct sfs_row_maker){.words = SFS_ROW_TOTALS + recipe->aggregate_count,
                                    .delimiter = (char)recipe->settings.delimiter,
                                    .room = INT64_MAX};
    for (size_t i = 0; i < recipe->aggregate_count; i++) {
        maker->is_count[i] = is_combiner(recipe, i, "count");
        maker->reads_field[i] = combined || !maker->is_count[i];
    }
}

static bool read_term(struct sfs_row_maker *maker, size_t total, struct sfs_slice text,
                      uint64_t *word)
{
    struct sfs_small term;
    uint64_t count;
    if (!sfs_small_parse(text, &term) || (maker->is_count[total] && !sfs_parse_count(text, &count)))
        return false;
    if (!maker->has_made_rows)
        maker->places[total] = term.places;
    if (term.places != maker->places[total] || llabs(term.units) > maker->room)
        return false;
    maker->room -= llabs(term.units);
    *word = (uint64_t)term.units;
    return true;
}

/* Sets all but the partition. False if the record fits no row. */
static __attribute__((noinline)) bool make_any_row(struct sfs_row_maker *maker,
                                                   const struct sfs_field *fields, uint64_t *row)
{
    struct sfs_slice key = fields->value;
    if (key.length > SFS_ROW_KEY_BYTES)
        return false;
    /* A key is printed as its first record spelled it, and a row cannot keep quotes. So rows must
     * all be earlier than the first short key that has them. */
    if ((maker->closed |= key.bytes != fields->source.bytes))
        return false;
    for (size_t i = 0; i < maker->words - SFS_ROW_TOTALS; i++) {
        row[SFS_ROW_TOTALS + i] = 1;
        if (maker->reads_field[i] &&
            !read_term(maker, i, fields[1 + i].value, &row[SFS_ROW_TOTALS + i]))
            return false;
    }
    char padded[SFS_READ_BEYOND] = {0};
    sfs_row_set_key(row, memcpy(padded, key.bytes, key.length), key.length);
    return maker->has_made_rows = true;
}

/* The same, for the usual record: unquoted, and with whole terms of up to eight digits. */
SFS_ROWS_INLINE bool make_usual_row(const bool *reads_field, const char *scanned_end,
                                    const struct sfs_field *fields, uint64_t *row, size_t words)
{
    if (fields->value.length > SFS_ROW_KEY_BYTES || !sfs_may_read_beyond(fields, scanned_end))
        return false;
    for (size_t i = 0; i < words - SFS_ROW_TOTALS; i++) {
        uint64_t term = 1;
        if (reads_field[i] && !(sfs_may_read_beyond(&fields[1 + i], scanned_end) &&
                                sfs_parse_eight_digits(fields[1 + i].value, &term)))
            return false;
        row[SFS_ROW_TOTALS + i] = term;
    }
    sfs_row_set_key(row, fields->value.bytes, fields->value.length);
    return true;
}

static bool expects_usual_rows(const struct sfs_row_maker *maker)
{
    static const uint8_t no_places[SFS_ROW_MOST_TOTALS];
    return maker->has_made_rows && !maker->closed &&
           memcmp(maker->places, no_places, sizeof no_places) == 0;
}

static void move_record(struct sfs_batch *batch, size_t from, size_t to)
{
    if (from == to)
        return;
    batch->records[to] = batch->records[from];
    batch->lines[to] = batch->lines[from];
    batch->partitions[to] = batch->partitions[from];
    batch->hashes[to] = batch->hashes[from];
    memcpy(sfs_batch_fields(batch, to), sfs_batch_fields(batch, from),
           batch->columns * sizeof *batch->fields);
}

SFS_ROWS_INLINE size_t make_rows(struct sfs_row_maker *maker, struct sfs_batch *batch,
                                 uint64_t *restrict rows, size_t words)
{
    const size_t count = batch->count, columns = batch->columns;
    const struct sfs_field *fields = batch->fields;
    const char *const scanned_end = batch->scanned_end;
    bool reads_field[SFS_ROW_MOST_TOTALS];
    memcpy(reads_field, maker->reads_field, sizeof reads_field);
    bool usual = expects_usual_rows(maker);
    uint64_t *row = rows;
    size_t left = 0;
    for (size_t i = 0; i < count; i++, fields += columns) {
        if (__builtin_expect(
                !usual || !make_usual_row(reads_field, scanned_end, fields, row, words), false)) {
            bool fits = make_any_row(maker, fields, row);
            usual &= !maker->closed;
            if (!fits) {
                move_record(batch, i, left++);
                continue;
            }
        }
        row[SFS_ROW_PARTITION] = batch->partitions[i] | SFS_ROW_IN_USE;
        row += words;
    }
    batch->count = left;
    return count - left;
}

size_t sfs_rows_make(struct sfs_row_maker *maker, struct sfs_batch *batch, uint64_t *rows)
{
    /* Usual terms are not counted one by one. */
    int64_t most_of_usual = (int64_t)batch->count * 100000000;
    if ((maker->closed |= maker->room < most_of_usual))
        return 0;
    maker->room -= most_of_usual;
    return SFS_FOR_ROWS_OF(maker->words, make_rows, maker, batch, rows);
}

char *sfs_row_print(const struct sfs_row_maker *maker, const uint64_t *row, char *out)
{
    memcpy(out, row, SFS_ROW_KEY_BYTES + 1);
    out += sfs_row_key(row).length;
    for (size_t i = 0; i < maker->words - SFS_ROW_TOTALS; i++) {
        *out++ = maker->delimiter;
        out = sfs_small_put((struct sfs_small){(int64_t)row[SFS_ROW_TOTALS + i], maker->places[i]},
                            out);
    }
    *out++ = '\n';
    return out;
}

#include "sort/adder/rows.h"

#include "record/combiner.h"
#include "record/keys.h"
#include "record/number.h"

enum { KEY_LOAD = 16 };

static bool is_combiner(const struct sfs_recipe *recipe, size_t aggregate, const char *name)
{
    return recipe->combiners[aggregate] == sfs_combiner_find(sfs_slice_of(name));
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

/* Terms with a sign, a point or many digits, and those near the end of the scanned bytes. */
static __attribute__((noinline)) bool read_any_term(struct sfs_row_maker *maker, size_t total,
                                                    struct sfs_slice text, int64_t *units)
{
    struct sfs_small term;
    uint64_t count;
    if (!sfs_small_parse(text, &term) || (maker->is_count[total] && !sfs_parse_count(text, &count)))
        return false;
    if (!maker->has_made_rows)
        maker->places[total] = term.places;
    *units = term.units;
    return term.places == maker->places[total];
}

SFS_ROWS_INLINE bool read_terms(struct sfs_row_maker *maker, const struct sfs_field *fields,
                                const char *end, uint64_t *room, uint64_t *row, size_t words)
{
    for (size_t i = 0; i < words - SFS_ROW_TOTALS; i++) {
        uint64_t magnitude = 1, term = 1;
        /* An unescaped value lies elsewhere, and a quoted one is rare. */
        struct sfs_slice text = fields[i].value;
        if (!maker->reads_field[i]) {
        } else if (maker->places[i] == 0 && text.bytes == fields[i].source.bytes &&
                   end - text.bytes >= 8 && sfs_parse_eight_digits(text, &magnitude)) {
            term = magnitude;
        } else {
            int64_t units;
            if (!read_any_term(maker, i, text, &units))
                return false;
            term = (uint64_t)units;
            magnitude = (uint64_t)llabs(units);
        }
        if (magnitude > *room)
            return false;
        *room -= magnitude;
        row[SFS_ROW_TOTALS + i] = term;
    }
    return true;
}

static void move_record(struct sfs_batch *batch, size_t from, size_t to)
{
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
    const char *const end = batch->scanned_end;
    const size_t count = batch->count, columns = batch->columns;
    const struct sfs_field *fields = batch->fields;
    uint64_t *row = rows, room = maker->room;
    size_t left = 0;
    for (size_t i = 0; i < count; i++, fields += columns) {
        struct sfs_slice key = fields->value;
        bool is_short = key.length <= SFS_ROW_KEY_BYTES;
        /* A key is printed as its first record spelled it, and a row cannot keep quotes. So rows
         * must all be earlier than the first short key that has them. */
        if (__builtin_expect(is_short && key.bytes != fields->source.bytes, false))
            maker->closed = true;
        if (!is_short || maker->closed || !read_terms(maker, fields + 1, end, &room, row, words)) {
            if (left < i)
                move_record(batch, i, left);
            left++;
            continue;
        }
        char padded[KEY_LOAD];
        if (__builtin_expect(end - key.bytes < KEY_LOAD, false))
            key.bytes = memcpy(memset(padded, 0, sizeof padded), key.bytes, key.length);
        sfs_row_set_key(row, key.bytes, key.length);
        row[SFS_ROW_PARTITION] = batch->partitions[i] | SFS_ROW_IN_USE;
        row += words;
        maker->has_made_rows = true;
    }
    maker->room = room;
    batch->count = left;
    return count - left;
}

size_t sfs_rows_make(struct sfs_row_maker *maker, struct sfs_batch *batch, uint64_t *rows)
{
    return maker->closed ? 0 : SFS_FOR_ROWS_OF(maker->words, make_rows, maker, batch, rows);
}

int sfs_row_print(const struct sfs_row_maker *maker, const uint64_t *row, struct sfs_buffer *out,
                  struct sfs_error *err)
{
    out->length = 0;
    char *at = sfs_buffer_room(out, KEY_LOAD + SFS_ROW_MOST_TOTALS * (1 + SFS_LONGEST_SMALL));
    if (!at)
        return SFS_FAIL_MEMORY(err);
    memcpy(at, row, KEY_LOAD);
    at += sfs_row_key(row).length;
    for (size_t i = 0; i < maker->words - SFS_ROW_TOTALS; i++) {
        *at++ = maker->delimiter;
        at = sfs_small_put((struct sfs_small){(int64_t)row[SFS_ROW_TOTALS + i], maker->places[i]},
                           at);
    }
    *at++ = '\n';
    out->length = (size_t)(at - out->bytes);
    return 0;
}

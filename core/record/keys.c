#include "record/keys.h"

#include "base/text.h"
#include "record/combiner.h"
#include "record/number.h"
#include "record/scanner.h"

int sfs_fail_in_field(const struct sfs_recipe *recipe, size_t column, uint64_t line,
                      struct sfs_error *err)
{
    const struct sfs_column *named = &recipe->columns[column];
    if (err->code == EINVAL && named->spelled.bytes) {
        bool may_be_header =
            line == 1 && sfs_settings_delimited(&recipe->settings) && !recipe->settings.header;
        sfs_error_prefix(err, "field %.*s, which %s reads%s", SFS_EXCERPT(named->spelled),
                         column < recipe->key_count ? "order" : named->setting,
                         may_be_header ? " (set header=true if this is a header)" : "");
    }
    return sfs_fail_at(recipe, line, err);
}

/* NUL becomes 00 ff and the end 00 00, so that a shorter field sorts first whatever follows. */
static void encode_bytes(struct sfs_slice value, struct sfs_buffer *out)
{
    for (struct sfs_slice piece; sfs_split(&value, '\0', &piece);) {
        sfs_buffer_add(out, piece);
        sfs_buffer_append(out, value.bytes ? "\0\xff" : "\0\0", 2);
    }
}

static int encode_field(const struct sfs_column *column, struct sfs_slice value,
                        struct sfs_buffer *out, struct sfs_error *err)
{
    size_t start = out->length;
    if (column->numeric) {
        struct sfs_number number;
        SFS_TRY(sfs_number_parse(value, &number, err));
        sfs_number_encode(&number, out);
    } else {
        encode_bytes(value, out);
    }
    for (size_t i = start; column->descending && i < out->length; i++)
        out->bytes[i] = (char)~out->bytes[i];
    return 0;
}

/* Whether the key is its own encoding. */
static bool is_plain(const struct sfs_recipe *recipe, enum sfs_key_use use)
{
    return recipe->key_count == 1 && !recipe->columns[0].numeric &&
           !recipe->columns[0].descending && (use != SFS_KEY_ORDER || recipe->order_count == 0);
}

int sfs_key_encode(const struct sfs_recipe *recipe, const struct sfs_field *fields, size_t count,
                   struct sfs_buffer *out, struct sfs_error *err)
{
    if (is_plain(recipe, SFS_KEY_RANGE))
        sfs_buffer_add(out, fields[0].value);
    else
        for (size_t i = 0; i < count; i++)
            SFS_TRY(encode_field(&recipe->columns[i], fields[i].value, out, err));
    return sfs_buffer_check(out, err);
}

static int encode_columns(const struct sfs_recipe *recipe, struct sfs_batch *batch, size_t record,
                          size_t first, size_t count, struct sfs_error *err)
{
    const struct sfs_field *fields = sfs_batch_fields(batch, record);
    for (size_t i = first; i < first + count; i++)
        if (encode_field(&recipe->columns[i], fields[i].value, &batch->encoded_keys, err) < 0)
            return sfs_fail_in_field(recipe, i, batch->lines[record], err);
    return 0;
}

int sfs_keys_build(const struct sfs_recipe *recipe, enum sfs_key_use use, struct sfs_batch *batch,
                   struct sfs_error *err)
{
    if (is_plain(recipe, use)) {
        for (size_t i = 0; i < batch->count; i++)
            batch->keys[i] = sfs_batch_fields(batch, i)->value;
        return 0;
    }
    struct sfs_buffer *out = &batch->encoded_keys;
    out->length = 0;
    for (size_t i = 0; i < batch->count; i++) {
        size_t start = out->length;
        SFS_TRY(encode_columns(recipe, batch, i, 0, recipe->key_count, err));
        if (use == SFS_KEY_ORDER)
            SFS_TRY(encode_columns(recipe, batch, i, recipe->key_count + recipe->aggregate_count,
                                   recipe->order_count, err));
        if (use == SFS_KEY_GROUP && recipe->columns[0].numeric)
            for (size_t field = 0; field < recipe->key_count; field++)
                encode_bytes(sfs_batch_fields(batch, i)[field].value, out);
        batch->keys[i].length = out->length - start;
    }
    SFS_TRY(sfs_buffer_check(out, err));
    const char *next = out->bytes;
    for (size_t i = 0; i < batch->count; next += batch->keys[i++].length)
        batch->keys[i].bytes = next;
    return 0;
}

static int check_value(const struct sfs_recipe *recipe, size_t column, struct sfs_slice value,
                       struct sfs_error *err)
{
    struct sfs_small small;
    struct sfs_number number;
    if (sfs_small_parse(value, &small))
        return 0;
    if (recipe->columns[column].numeric)
        return sfs_number_parse(value, &number, err);
    return recipe->combiners[column - recipe->key_count]->check(value, err);
}

int sfs_batch_check_numbers(const struct sfs_recipe *recipe, const struct sfs_batch *batch,
                            struct sfs_error *err)
{
    size_t columns[SFS_MAX_COLUMNS], count = 0;
    for (size_t i = 0; i < recipe->column_count; i++) {
        size_t aggregate = i - recipe->key_count;
        if (recipe->columns[i].numeric ||
            (aggregate < recipe->aggregate_count && recipe->combiners[aggregate]->check))
            columns[count++] = i;
    }
    for (size_t record = 0; count > 0 && record < batch->count; record++)
        for (const size_t *column = columns; column < columns + count; column++)
            if (check_value(recipe, *column, sfs_batch_fields(batch, record)[*column].value, err) <
                0)
                return sfs_fail_in_field(recipe, *column, batch->lines[record], err);
    return 0;
}

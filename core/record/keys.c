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
                         column < recipe->key_count && !recipe->unifies_numbers ? "order"
                                                                                : named->setting,
                         may_be_header ? " (set header=true if this is a header)" : "");
    }
    return sfs_fail_at(recipe, line, err);
}

/* A null's key is its text, `null`. The string "null" stays apart by a NUL after it, and so must
 * every string that is "null" and NULs. */
static inline bool needs_padding(const struct sfs_field *field)
{
    if (field->value.length < 4 || memcmp(field->value.bytes, "null", 4) != 0)
        return false;
    for (size_t i = 4; i < field->value.length; i++)
        if (field->value.bytes[i])
            return false;
    return field->source.bytes[0] == '"';
}

static bool any_needs_padding(const struct sfs_recipe *recipe, const struct sfs_batch *batch)
{
    for (size_t column = 0; column < recipe->key_count; column++)
        for (size_t i = 0; i < batch->count; i++)
            if (needs_padding(sfs_batch_fields(batch, i) + column))
                return true;
    return false;
}

/* NUL becomes 00 ff and the end 00 00, so that a shorter field sorts first whatever follows. */
static void encode_bytes(struct sfs_slice value, bool padded, struct sfs_buffer *out)
{
    for (const char *nul; (nul = memchr(value.bytes, '\0', value.length));) {
        struct sfs_slice piece = sfs_slice_between(value.bytes, nul + 1);
        sfs_buffer_add(out, piece);
        sfs_buffer_put(out, '\xff');
        value = sfs_slice_after(value, piece.length);
    }
    sfs_buffer_add(out, value);
    if (padded)
        sfs_buffer_append(out, "\0\xff", 2);
    sfs_buffer_append(out, "\0\0", 2);
}

static int parse_number(const struct sfs_recipe *recipe, size_t column, struct sfs_slice value,
                        struct sfs_number *number, struct sfs_error *err)
{
    /* A unified key has lost its marker already, and may now be spelled like one. */
    if (sfs_is_null_marker(recipe, value) && !sfs_is_unified_key(recipe, column))
        value.length = 0;
    return sfs_number_parse(value, number, err);
}

static inline __attribute__((always_inline)) int encode_field(const struct sfs_recipe *recipe,
                                                              size_t index, struct sfs_slice value,
                                                              bool padded, struct sfs_buffer *out,
                                                              struct sfs_error *err)
{
    const struct sfs_column *column = &recipe->columns[index];
    size_t start = out->length;
    if (column->numeric) {
        struct sfs_number number;
        SFS_TRY(parse_number(recipe, index, value, &number, err));
        sfs_number_encode(&number, out);
    } else {
        encode_bytes(value, padded, out);
    }
    for (size_t i = start; column->descending && i < out->length; i++)
        out->bytes[i] = (char)~out->bytes[i];
    return 0;
}

bool sfs_key_is_plain(const struct sfs_recipe *recipe, enum sfs_key_use use)
{
    return recipe->key_count == 1 && !recipe->columns[0].numeric &&
           !recipe->columns[0].descending && use != SFS_KEY_RANKED &&
           (use != SFS_KEY_ORDER || recipe->order_count == 0);
}

int sfs_key_encode(const struct sfs_recipe *recipe, const struct sfs_field *fields, size_t count,
                   struct sfs_buffer *out, struct sfs_error *err)
{
    if (sfs_key_is_plain(recipe, SFS_KEY_RANGE))
        sfs_buffer_add(out, fields[0].value);
    else
        for (size_t i = 0; i < count; i++)
            SFS_TRY(encode_field(recipe, i, fields[i].value, false, out, err));
    return sfs_buffer_check(out, err);
}

static inline int encode_columns(const struct sfs_recipe *recipe, struct sfs_batch *batch,
                                 size_t record, size_t first, size_t count, bool pads,
                                 struct sfs_error *err)
{
    const struct sfs_field *fields = sfs_batch_fields(batch, record);
    for (size_t i = first; i < first + count; i++)
        if (encode_field(recipe, i, fields[i].value, pads && needs_padding(&fields[i]),
                         &batch->encoded_keys, err) < 0)
            return sfs_fail_in_field(recipe, i, batch->lines[record], err);
    return 0;
}

/* No value counts as an empty one, or `null` would be later than every date. */
static int encode_rank(const struct sfs_recipe *recipe, struct sfs_batch *batch, size_t record,
                       size_t group_length, struct sfs_error *err)
{
    const struct sfs_field *fields = sfs_batch_fields(batch, record);
    for (size_t i = recipe->key_count; i < recipe->key_count + recipe->order_count; i++) {
        struct sfs_slice value = fields[i].value;
        if (sfs_is_null_text(recipe, &fields[i]) || sfs_is_null_marker(recipe, value))
            value.length = 0;
        if (encode_field(recipe, i, value, false, &batch->encoded_keys, err) < 0)
            return sfs_fail_in_field(recipe, i, batch->lines[record], err);
    }
    char length[sizeof(uint32_t)];
    sfs_store_le32(length, (uint32_t)group_length);
    sfs_buffer_append(&batch->encoded_keys, length, sizeof length);
    return 0;
}

static int encode_record(const struct sfs_recipe *recipe, enum sfs_key_use use,
                         struct sfs_batch *batch, size_t record, bool pads, struct sfs_error *err)
{
    const struct sfs_field *fields = sfs_batch_fields(batch, record);
    struct sfs_buffer *out = &batch->encoded_keys;
    if (pads && sfs_key_is_plain(recipe, use)) {
        sfs_buffer_add(out, fields->value);
        sfs_buffer_append(out, "", needs_padding(fields));
        return 0;
    }
    size_t start = out->length;
    SFS_TRY(encode_columns(recipe, batch, record, 0, recipe->key_count, pads, err));
    if (use == SFS_KEY_ORDER)
        SFS_TRY(encode_columns(recipe, batch, record, recipe->key_count + recipe->aggregate_count,
                               recipe->order_count, false, err));
    if (use >= SFS_KEY_GROUP && recipe->columns[0].numeric && !recipe->unifies_numbers)
        for (size_t i = 0; i < recipe->key_count; i++)
            encode_bytes(fields[i].value, pads && needs_padding(&fields[i]), out);
    return use == SFS_KEY_RANKED ? encode_rank(recipe, batch, record, out->length - start, err) : 0;
}

static int use_lots_as_keys(struct sfs_batch *batch, struct sfs_error *err)
{
    batch->encoded_keys.length = 0;
    char *out = sfs_buffer_room(&batch->encoded_keys, batch->count * sizeof *batch->lots);
    if (!out)
        return SFS_FAIL_MEMORY(err);
    for (size_t i = 0; i < batch->count; i++, out += sizeof *batch->lots) {
        sfs_store_be64(out, batch->lots[i]);
        batch->keys[i] = (struct sfs_slice){out, sizeof *batch->lots};
    }
    return 0;
}

int sfs_keys_build(const struct sfs_recipe *recipe, enum sfs_key_use use, struct sfs_batch *batch,
                   struct sfs_error *err)
{
    if (use == SFS_KEY_ORDER && recipe->settings.order == SFS_ORDER_RANDOM)
        return use_lots_as_keys(batch, err);
    bool pads = use != SFS_KEY_RANGE && sfs_recipe_has_json_null(recipe) &&
                any_needs_padding(recipe, batch);
    if (sfs_key_is_plain(recipe, use) && !pads) {
        for (size_t i = 0; i < batch->count; i++)
            batch->keys[i] = sfs_batch_fields(batch, i)->value;
        return 0;
    }
    struct sfs_buffer *out = &batch->encoded_keys;
    out->length = 0;
    for (size_t i = 0; i < batch->count; i++) {
        size_t start = out->length;
        SFS_TRY(encode_record(recipe, use, batch, i, pads, err));
        batch->keys[i].length = out->length - start;
    }
    SFS_TRY(sfs_buffer_check(out, err));
    const char *next = out->bytes;
    for (size_t i = 0; i < batch->count; next += batch->keys[i++].length)
        batch->keys[i].bytes = next;
    return 0;
}

static int check_value(const struct sfs_recipe *recipe, const struct sfs_batch *batch,
                       size_t record, size_t column, struct sfs_error *err)
{
    const struct sfs_field *field = sfs_batch_fields(batch, record) + column;
    struct sfs_slice value = field->value;
    uint64_t count;
    if (sfs_settings_delimited(&recipe->settings) &&
        sfs_may_read_beyond(field, batch->scanned_end) && sfs_parse_eight_digits(value, &count))
        return 0;
    struct sfs_small small;
    struct sfs_number number;
    if (sfs_small_parse(value, &small))
        return 0;
    if (recipe->columns[column].numeric)
        return parse_number(recipe, column, value, &number, err);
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
            if (check_value(recipe, batch, record, *column, err) < 0)
                return sfs_fail_in_field(recipe, *column, batch->lines[record], err);
    return 0;
}

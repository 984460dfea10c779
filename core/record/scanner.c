#include "record/scanner.h"

#include "base/text.h"
#include "record/number.h"

#include <inttypes.h>

/* One allocation, of which only what a scan may leave unfilled is cleared. */
static int make_batch(struct sfs_scanner *scanner, struct sfs_error *err)
{
    size_t count = scanner->columns * scanner->batch_room;
    size_t names = scanner->recipe->settings.format == SFS_JSONL ? count : 0;
    size_t tail = count * sizeof(struct sfs_field) + names * sizeof(struct sfs_slice);
    struct sfs_batch *batch = scanner->batch = malloc(sizeof *batch + tail);
    if (!batch)
        return SFS_FAIL_MEMORY(err);
    batch->count = 0;
    batch->hashed = batch->has_escapes = false;
    batch->columns = scanner->columns;
    batch->fields = memset(batch + 1, 0, tail);
    batch->member_names = (struct sfs_slice *)(batch->fields + count);
    batch->unescaped = batch->encoded_keys = batch->trimmed_records = batch->unified_keys =
        (struct sfs_buffer){0};
    return 0;
}

struct sfs_scanner *sfs_scanner_new(const struct sfs_recipe *recipe, size_t columns,
                                    size_t batch_limit, struct sfs_error *err)
{
    SFS_AUTO_SCANNER struct sfs_scanner *scanner = sfs_calloc(1, sizeof *scanner, err);
    if (!scanner)
        return NULL;
    scanner->recipe = recipe;
    scanner->batch_limit = scanner->batch_room = batch_limit;
    scanner->max_record = scanner->max_key = UINT32_MAX;
    scanner->most_fields = UINT32_MAX;
    scanner->line = 1;
    scanner->columns = columns;
    if (!(scanner->wanted = sfs_calloc(columns + 1, sizeof *scanner->wanted, err)) ||
        make_batch(scanner, err) < 0)
        return NULL;
    scanner->wanted[0].position = SFS_NO_POSITION;
    return SFS_TAKE(scanner);
}

void sfs_scanner_free(struct sfs_scanner *scanner)
{
    if (!scanner)
        return;
    sfs_scanner_rest(scanner);
    free(scanner->wanted);
    free(scanner);
}

void sfs_scanner_rest(struct sfs_scanner *scanner)
{
    struct sfs_batch *batch = SFS_TAKE(scanner->batch);
    if (!batch)
        return;
    sfs_buffer_free(&batch->unescaped);
    sfs_buffer_free(&batch->encoded_keys);
    sfs_buffer_free(&batch->trimmed_records);
    sfs_buffer_free(&batch->unified_keys);
    free(batch);
}

static int by_position(const void *a, const void *b)
{
    const struct sfs_wanted *left = a, *right = b;
    return (left->position > right->position) - (left->position < right->position);
}

static bool keyed_by_whole_record(const struct sfs_recipe *recipe)
{
    return !recipe->columns[0].by_name && recipe->columns[0].number == 0;
}

void sfs_scanner_want(struct sfs_scanner *scanner, enum sfs_shape shape, const uint32_t *positions)
{
    const struct sfs_recipe *recipe = scanner->recipe;
    size_t count = 0;
    scanner->shape = shape;
    scanner->clears_nulls = shape == SFS_SHAPE_INPUT && recipe->null_count > 0;
    scanner->unifies_keys = recipe->unifies_numbers;
    for (uint32_t i = 0; i < recipe->column_count; i++) {
        const struct sfs_column *column = &recipe->columns[i];
        if (shape == SFS_SHAPE_COMBINED) {
            if (i < recipe->key_count + recipe->aggregate_count)
                scanner->wanted[count++] = (struct sfs_wanted){i + 1, i};
        } else if (column->by_name && !positions) {
            scanner->named_columns |= UINT64_C(1) << i;
            /* An empty name starts with its closing quote. */
            scanner->name_initials |= sfs_initial_bit(column->name.bytes[0]) | sfs_initial_bit('"');
            scanner->path_columns |= (uint64_t)column->may_be_path << i;
        } else if (column->by_name || column->number > 0) {
            scanner->wanted[count++] =
                (struct sfs_wanted){column->by_name ? positions[i] : column->number, i};
        } else if (column->spelled.bytes) {
            scanner->whole_columns |= UINT64_C(1) << i;
        }
    }
    qsort(scanner->wanted, count, sizeof *scanner->wanted, by_position);
    scanner->wanted[count].position = SFS_NO_POSITION;
}

int sfs_fail_at(const struct sfs_recipe *recipe, uint64_t line, struct sfs_error *err)
{
    return SFS_FAIL_WITHIN(err, "%s %" PRIu64, recipe->format->text ? "line" : "record", line);
}

int sfs_fail_too_long(const struct sfs_recipe *recipe, struct sfs_error *err)
{
    return SFS_FAIL(err, EINVAL, "the record is longer than max_record=%" PRIu64 "%s",
                    recipe->settings.max_record,
                    recipe->settings.format == SFS_CSV ? ", or a quote is not closed" : "");
}

int sfs_scanner_fail_too_long(const struct sfs_scanner *scanner, uint64_t line,
                              struct sfs_error *err)
{
    (void)sfs_fail_too_long(scanner->recipe, err);
    return sfs_fail_at(scanner->recipe, line, err);
}

static int check_key_lengths(const struct sfs_scanner *scanner, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = scanner->recipe;
    const struct sfs_batch *batch = scanner->batch;
    for (size_t i = 0; i < batch->count; i++) {
        const struct sfs_field *fields = sfs_batch_fields(batch, i);
        size_t length = 0;
        for (size_t column = 0; column < recipe->column_count; column++)
            length += fields[column].source.length;
        if (length <= scanner->max_key)
            continue;
        sfs_error_set(err, ENOMEM,
                      "a key of %zu bytes is over the limit of %" PRIu64
                      " for combining and ordering, "
                      "which is a 16th of the memory budget and at least 2 MiB; mount with more "
                      "--memory, or choose a shorter key",
                      length, scanner->max_key);
        return sfs_fail_at(recipe, batch->lines[i], err);
    }
    return 0;
}

/* Keys keep their markers, since their bytes decide their partition. */
static void clear_null_markers(struct sfs_scanner *scanner)
{
    const struct sfs_recipe *recipe = scanner->recipe;
    struct sfs_batch *batch = scanner->batch;
    for (size_t column = recipe->key_count; column < recipe->column_count; column++) {
        bool is_aggregate = column < recipe->key_count + recipe->aggregate_count;
        if (!recipe->columns[column].spelled.bytes ||
            !(is_aggregate || recipe->columns[column].numeric))
            continue;
        for (size_t i = 0; i < batch->count; i++) {
            struct sfs_slice *value = &sfs_batch_fields(batch, i)[column].value;
            if (sfs_is_null_marker(recipe, *value))
                value->length = 0;
        }
    }
}

/* Returns the end of what it wrote. What is no number stays, to be refused where keys are checked.
 */
static char *unify_number(const struct sfs_recipe *recipe, struct sfs_slice *value, char *out)
{
    uint64_t count;
    struct sfs_number number;
    struct sfs_error refused_later;
    if (sfs_is_null_marker(recipe, *value))
        value->length = 0;
    if ((sfs_parse_count(*value, &count) && value->bytes[0] != '0') ||
        sfs_number_parse(*value, &number, &refused_later) < 0)
        return out;
    char *end = sfs_number_put(&number, out);
    *value = sfs_slice_between(out, end);
    return end;
}

static int unify_keys(struct sfs_scanner *scanner, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = scanner->recipe;
    struct sfs_batch *batch = scanner->batch;
    size_t needed = 0;
    for (size_t column = 0; column < recipe->key_count; column++)
        for (size_t i = 0; sfs_is_unified_key(recipe, column) && i < batch->count; i++)
            needed += sfs_batch_fields(batch, i)[column].value.length + SFS_MOST_PADDING;
    char *out = sfs_buffer_room(&batch->unified_keys, needed);
    if (!out)
        return SFS_FAIL_MEMORY(err);
    for (size_t column = 0; column < recipe->key_count; column++)
        for (size_t i = 0; sfs_is_unified_key(recipe, column) && i < batch->count; i++)
            out = unify_number(recipe, &sfs_batch_fields(batch, i)[column].value, out);
    return 0;
}

static int unescape_values(struct sfs_scanner *scanner, struct sfs_error *err)
{
    struct sfs_batch *batch = scanner->batch;
    struct sfs_field *end = sfs_batch_fields(batch, batch->count);
    size_t needed = 0;
    for (const struct sfs_field *field = batch->fields; field < end; field++)
        needed += field->value.bytes ? 0 : field->source.length;
    char *out = sfs_buffer_room(&batch->unescaped, needed);
    if (!out)
        return SFS_FAIL_MEMORY(err);
    for (struct sfs_field *field = batch->fields; field < end; field++)
        if (!field->value.bytes && field->source.bytes) {
            field->value = (struct sfs_slice){
                out, scanner->recipe->format->unescape(scanner->recipe, field->source, out)};
            out += field->value.length;
        }
    return 0;
}

static int trim_trailing_fields(struct sfs_scanner *scanner, struct sfs_error *err)
{
    struct sfs_batch *batch = scanner->batch;
    size_t needed = 0;
    for (size_t i = 0; i < batch->count; i++)
        needed += batch->records[i].length;
    /* A field that is the whole record will lie here, and not in the scanned bytes. */
    char *out = sfs_buffer_room(&batch->trimmed_records, needed + SFS_READ_BEYOND);
    if (!out)
        return SFS_FAIL_MEMORY(err);
    for (struct sfs_slice *record = batch->records; record < batch->records + batch->count;
         record++) {
        struct sfs_slice content = sfs_line_content(*record);
        char *start = out;
        out = mempcpy(out, content.bytes, content.length - scanner->trailing_fields);
        out = mempcpy(out, content.bytes + content.length, record->length - content.length);
        *record = sfs_slice_between(start, out);
    }
    return 0;
}

static void fill_whole_columns(struct sfs_scanner *scanner)
{
    const struct sfs_recipe *recipe = scanner->recipe;
    struct sfs_batch *batch = scanner->batch;
    for (size_t i = 0; i < batch->count; i++) {
        struct sfs_slice whole = batch->records[i];
        if (recipe->format->text)
            whole = sfs_line_content(whole);
        if (recipe->settings.format == SFS_JSONL)
            whole = sfs_trim(whole);
        for (uint64_t bits = scanner->whole_columns; bits; bits &= bits - 1)
            sfs_batch_fields(batch, i)[__builtin_ctzll(bits)] = (struct sfs_field){whole, whole};
    }
}

/* Under key=0 a combined record's key is a whole input record, delimiters and all, so the
 * aggregates are counted from the end. */
static void regroup_whole_keys(struct sfs_scanner *scanner)
{
    const struct sfs_recipe *recipe = scanner->recipe;
    struct sfs_batch *batch = scanner->batch;
    for (size_t i = 0; i < batch->count; i++) {
        struct sfs_field *fields = sfs_batch_fields(batch, i);
        struct sfs_slice key = fields[0].source;
        if (sfs_settings_delimited(&recipe->settings)) {
            key = sfs_line_content(batch->records[i]);
            for (size_t column = recipe->aggregate_count; column > 0; column--) {
                const char *cut = memrchr(key.bytes, (int)recipe->settings.delimiter, key.length);
                struct sfs_slice value = sfs_slice_between(cut + 1, key.bytes + key.length);
                fields[column] = (struct sfs_field){value, value};
                key = sfs_slice_between(key.bytes, cut);
            }
        }
        fields[0] = (struct sfs_field){key, key};
    }
}

ssize_t sfs_scanner_scan(struct sfs_scanner *scanner, struct sfs_slice data, struct sfs_error *err)
{
    if (!scanner->batch)
        SFS_TRY(make_batch(scanner, err));
    struct sfs_batch *batch = scanner->batch;
    batch->count = 0;
    batch->hashed = batch->has_escapes = false;
    batch->scanned_end = data.bytes + data.length;
    ssize_t used = scanner->recipe->format->scan(scanner, data, err);
    SFS_TRY(used);
    if ((uint64_t)used > scanner->max_record && scanner->recipe->format->text)
        for (size_t i = 0; i < batch->count; i++)
            if (sfs_line_content(batch->records[i]).length > scanner->max_record)
                return sfs_scanner_fail_too_long(scanner, batch->lines[i], err);
    scanner->has_scanned |= batch->count > 0;
    if (scanner->trailing_fields)
        SFS_TRY(trim_trailing_fields(scanner, err));
    if (scanner->whole_columns)
        fill_whole_columns(scanner);
    if ((uint64_t)used > scanner->max_key)
        SFS_TRY(check_key_lengths(scanner, err));
    if (batch->has_escapes)
        SFS_TRY(unescape_values(scanner, err));
    if (scanner->clears_nulls)
        clear_null_markers(scanner);
    if (scanner->shape == SFS_SHAPE_COMBINED && keyed_by_whole_record(scanner->recipe))
        regroup_whole_keys(scanner);
    if (scanner->unifies_keys)
        SFS_TRY(unify_keys(scanner, err));
    return used;
}

#include "record/review.h"

#include "base/text.h"
#include "record/json_path.h"
#include "record/utf8.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

enum { KEPT_RECORDS = 64, KEPT_BYTES = 4096, MOST_WARNING_BYTES = 2000 };

void sfs_review_free(struct sfs_review *review)
{
    sfs_buffer_free(&review->first_records);
    sfs_buffer_free(&review->warnings);
}

/* What spreadsheets put below a table. */
static const char *footer_oddity(struct sfs_slice line, char delimiter)
{
    size_t bare = 0;
    while (bare < line.length && line.bytes[bare] == delimiter)
        bare++;
    if (bare == line.length)
        return "has only empty fields";
    static const char *const words[] = {"total", "totals", "total:", "grand total", "sum"};
    line = sfs_slice_after(line, bare + (line.bytes[bare] == '"'));
    for (size_t i = 0; i < SFS_COUNT(words); i++) {
        size_t length = strlen(words[i]);
        if (line.length > length &&
            (line.bytes[length] == delimiter || line.bytes[length] == '"') &&
            strncasecmp(line.bytes, words[i], length) == 0)
            return "looks like a row of totals";
    }
    return NULL;
}

/* Returns its line, or 0. Files that were joined with cat have one each. */
static uint64_t find_header(const struct sfs_batch *batch, struct sfs_slice header)
{
    const struct sfs_slice *end = batch->records + batch->count;
#pragma GCC unroll 8
    for (const struct sfs_slice *record = batch->records; record < end; record++)
        if (record->length == header.length && record->bytes[0] == header.bytes[0] &&
            sfs_slice_equal(*record, header))
            return batch->lines[record - batch->records];
    return 0;
}

static uint64_t find_bom(const struct sfs_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (sfs_starts_with_bom(batch->records[i]))
            return batch->lines[i];
    return 0;
}

void sfs_review_note(struct sfs_review *review, const struct sfs_opening *opening,
                     const struct sfs_scanner *scanner)
{
    const struct sfs_batch *batch = scanner->batch;
    struct sfs_buffer *kept = &review->first_records;
    for (size_t i = 0; i < batch->count && review->records + i < KEPT_RECORDS && !review->cut_short;
         i++) {
        size_t room = KEPT_BYTES - kept->length;
        review->cut_short = batch->records[i].length > room;
        sfs_buffer_append(kept, batch->records[i].bytes, MIN(batch->records[i].length, room));
    }
    review->records += batch->count;
    review->last_line = batch->lines[batch->count - 1];
    if (scanner->header_fields > 0 && !review->repeated_header_line)
        review->repeated_header_line = find_header(batch, sfs_buffer_slice(&opening->header_line));
    if (opening->has_bom && !review->repeated_bom_line)
        review->repeated_bom_line = find_bom(batch);
    if (scanner->header_fields > 1)
        review->last_record_oddity =
            footer_oddity(sfs_line_content(batch->records[batch->count - 1]),
                          (char)scanner->recipe->settings.delimiter);
}

__attribute__((format(printf, 2, 3))) static void warn(struct sfs_review *review,
                                                       const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct sfs_buffer *out = &review->warnings;
    size_t before = out->length;
    sfs_text_printable(out, sfs_slice_of(text));
    sfs_buffer_put(out, '\n');
    if (out->length > MOST_WARNING_BYTES)
        out->length = before;
}

static bool starts_with(struct sfs_slice text, const char *start)
{
    return text.length >= strlen(start) && memcmp(text.bytes, start, strlen(start)) == 0;
}

static void warn_of_absent_field(struct sfs_review *review, const struct sfs_column *column)
{
    char nearest[SFS_PATH_SIZE] = "";
    if (column->by_name)
        sfs_json_nearest_path(sfs_buffer_slice(&review->first_records), column->name, nearest);
    warn(review, "no record has the field '%.*s', which %s names%s%s%s",
         SFS_EXCERPT(column->spelled), column->setting, nearest[0] ? "; the nearest is '" : "",
         nearest, nearest[0] ? "'" : "");
}

static void review_json(struct sfs_review *review, const struct sfs_scanner *scanner)
{
    const struct sfs_recipe *recipe = scanner->recipe;
    for (size_t i = 0; i < recipe->column_count; i++) {
        const struct sfs_column *column = &recipe->columns[i];
        if ((!column->by_name && column->number == 0) || scanner->seen_columns >> i & 1)
            continue;
        warn_of_absent_field(review, column);
        if (i < recipe->key_count && recipe->settings.edition > SFS_FIRST_EDITION)
            review->absent_keys |= UINT32_C(1) << i;
    }
    struct sfs_slice text = sfs_trim(sfs_buffer_slice(&review->first_records));
    const char *colon = memchr(text.bytes, ':', text.length);
    if (review->records > 1 || !colon)
        return;
    if (starts_with(text, "[{"))
        warn(review, "the map is one JSON array, which counts as one record; jq -c '.[]' makes a "
                     "record of each element");
    else if (starts_with(sfs_slice_between(colon, text.bytes + text.length), ":{\"0\":"))
        warn(review,
             "the map is one JSON object of columns, which counts as one record; in pandas, "
             "use to_json(orient=\"records\", lines=True)");
}

/* Whether the first line holds this byte, and most of the others do. */
static bool splits_lines(struct sfs_slice first, struct sfs_slice text, char byte)
{
    size_t lines = 0, split = 0;
    for (struct sfs_slice line; sfs_split(&text, '\n', &line);) {
        lines += line.length > 0;
        split += memchr(line.bytes, byte, line.length) != NULL;
    }
    return memchr(first.bytes, byte, first.length) && 2 * split > lines;
}

/* Whether this byte comes before any delimiter or quote, in each line that is not blank. */
static bool splits_first(struct sfs_slice text, char byte, char delimiter)
{
    for (struct sfs_slice line; sfs_split(&text, '\n', &line);) {
        size_t at = 0;
        while (at < line.length && line.bytes[at] != byte && line.bytes[at] != delimiter &&
               line.bytes[at] != '"')
            at++;
        if (sfs_trim(line).length > 0 && (at == line.length || line.bytes[at] != byte))
            return false;
    }
    return true;
}

/* Decimal commas, or a comma in a name, let a file of semicolons pass for one of commas. */
static void review_commas(struct sfs_review *review, struct sfs_slice first)
{
    struct sfs_slice text = sfs_buffer_slice(&review->first_records);
    const char *last_end = memrchr(text.bytes, '\n', text.length - 1);
    if (review->cut_short && last_end)
        text = sfs_slice_between(text.bytes, last_end);
    for (size_t i = 0; i < SFS_USUAL_DELIMITERS; i++) {
        const char *const *other = sfs_usual_delimiters[i];
        if (other[0][0] != ',' && splits_first(first, other[0][0], ',') &&
            splits_first(text, other[0][0], ','))
            warn(review,
                 "the lines are split at commas, but each holds '%s' before its first; set "
                 "delimiter to the one that is meant",
                 other[1]);
    }
}

/* `first` is the header, or else the first record. */
static void review_format(struct sfs_review *review, const struct sfs_recipe *recipe,
                          struct sfs_slice first)
{
    const struct sfs_settings *settings = &recipe->settings;
    struct sfs_slice text = sfs_buffer_slice(&review->first_records);
    bool is_tsv = settings->format == SFS_TSV;
    bool is_one_field = !memchr(first.bytes, (int)settings->delimiter, first.length);
    if (!recipe->columns[0].by_name && recipe->columns[0].number == 0)
        return;
    if (starts_with(first, "{\"") && (is_one_field || !is_tsv)) {
        warn(review, "the lines look like JSON, but format=%s; use format=jsonl",
             recipe->format->extension);
        return;
    }
    if (!is_tsv && !is_one_field && !settings->delimiter_given)
        review_commas(review, first);
    for (size_t i = 0; is_one_field && i < SFS_USUAL_DELIMITERS; i++) {
        const char *const *other = sfs_usual_delimiters[i];
        if (!splits_lines(first, text, other[0][0]) ||
            (!is_tsv && starts_with(first, "\"") && settings->header))
            continue;
        warn(review,
             "the lines seem split by '%s' and hold no %s, so each whole line is a key; use "
             "format=csv with delimiter=%s, or key=0 if that is meant",
             other[1], settings->delimiter == '\t' ? "tab" : "delimiter", other[1]);
        return;
    }
}

static void review_table(struct sfs_review *review, const struct sfs_scanner *scanner,
                         struct sfs_slice header)
{
    char delimiter = (char)scanner->recipe->settings.delimiter;
    const char *first_delimiter = memchr(header.bytes, delimiter, header.length);
    if (scanner->header_fields > 2 && first_delimiter &&
        header.bytes + header.length - first_delimiter == scanner->header_fields - 1)
        warn(review, "the header '%.*s' names at most one column; if it is a title, set skip",
             SFS_EXCERPT(header));
    if (review->repeated_header_line)
        warn(review,
             "line %" PRIu64
             " repeats the header, and counts as a record; give each file a map of its own",
             review->repeated_header_line);
    if (scanner->short_records > 0)
        warn(review,
             "line %" PRIu64 " has fewer fields than the header, and counts as a record (%" PRIu64
             " such in all); check for a footer, or a line break within a value",
             scanner->first_short_line, scanner->short_records);
    if (review->last_record_oddity)
        warn(review, "line %" PRIu64 ", the last, %s, and counts as a record", review->last_line,
             review->last_record_oddity);
}

static void review_line_ends(struct sfs_review *review, struct sfs_slice first)
{
    if (first.length > 0 && memchr(first.bytes, '\r', first.length - 1))
        warn(review, "the first line holds a CR, which is read as data; tr '\\r' '\\n' makes it a "
                     "line end");
}

static void review_encoding(struct sfs_review *review)
{
    struct sfs_slice text = sfs_buffer_slice(&review->first_records);
    while (review->cut_short && text.length > 0 && text.bytes[text.length - 1] & 0x80)
        text.length--;
    if (review->repeated_bom_line)
        warn(review,
             "line %" PRIu64 " starts with another BOM, which counts as data, as does a header "
             "after it; give each file a map of its own",
             review->repeated_bom_line);
    if (!sfs_is_utf8(text))
        warn(review,
             "the map is not UTF-8 text, and its bytes are kept as they are; if it is in "
             "another encoding, use shufflefs put --encoding, and if it is packed, unpack it");
    else if (memchr(text.bytes, '\0', text.length))
        warn(review, "the map holds NUL bytes, which are kept as data; if it is UTF-16, use "
                     "shufflefs put --encoding, and if they end records, tr '\\0' '\\n'");
}

int sfs_review_finish(struct sfs_review *review, const struct sfs_opening *opening,
                      const struct sfs_scanner *scanner, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = scanner->recipe;
    if (opening->titles > 0)
        warn(review,
             "skipped %" PRIu64 " line%s above the header, as a title or comment; skip or comment "
             "says that this is meant",
             opening->titles, opening->titles > 1 ? "s" : "");
    if (review->records > 0)
        review_encoding(review);
    if (review->cut_short)
        sfs_buffer_put(&review->first_records, '\n');
    SFS_TRY(sfs_buffer_check(&review->first_records, err));
    const struct sfs_buffer *start =
        recipe->settings.header ? &opening->header_line : &review->first_records;
    struct sfs_slice first =
        sfs_dialect_line(sfs_dialect_of(recipe), sfs_buffer_slice(start), true).content;
    if (recipe->settings.format == SFS_TSV)
        review_line_ends(review, first);
    if (review->records > 0 && recipe->settings.format == SFS_JSONL) {
        review_json(review, scanner);
    } else if (review->records > 0) {
        review_format(review, recipe, first);
        review_table(review, scanner, first);
    }
    return sfs_buffer_check(&review->warnings, err);
}

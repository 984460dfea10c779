/* The formats tsv and csv. */
#include "record/irregular.h"
#include "record/marks.h"
#include "record/scanner.h"

static inline bool is_empty_line(const char *start, const char *newline)
{
    return newline == start || (newline == start + 1 && *start == '\r');
}

static inline bool is_regular(const struct sfs_scanner *scanner, const struct sfs_wanted *unfilled,
                              uint32_t fields, const char *start, const char *newline)
{
    return unfilled->position == SFS_NO_POSITION && fields >= scanner->least_fields &&
           fields <= scanner->most_fields && (fields > 1 || !is_empty_line(start, newline));
}

static ssize_t scan_tsv(struct sfs_scanner *scanner, struct sfs_slice data, struct sfs_error *err)
{
    struct sfs_batch *batch = scanner->batch;
    const char values[] = {'\n', (char)scanner->recipe->settings.delimiter};
    struct sfs_mark_list list;
    struct sfs_marks marks =
        sfs_marks_start(&list, (struct sfs_slice){values, sizeof values}, data);
    const struct sfs_wanted *const first_wanted = scanner->wanted, *wanted = first_wanted;
    const size_t limit = scanner->batch_limit, columns = batch->columns;
    struct sfs_field *fields = batch->fields;
    const char *record = data.bytes, *field = record;
    size_t count = 0;
    uint64_t line = scanner->line;
    uint32_t position = 1;
    for (const char *mark; (mark = sfs_marks_next(&marks)); field = mark + 1) {
        struct sfs_slice value = sfs_slice_between(field, mark);
        if (*mark != '\n') {
            if (position++ == wanted->position)
                wanted = sfs_fill_columns(wanted, fields, value, value);
            continue;
        }
        if (position == wanted->position) {
            value.length -= value.length > 0 && mark[-1] == '\r';
            wanted = sfs_fill_columns(wanted, fields, value, value);
        }
        int kept = 1;
        if (__builtin_expect(!is_regular(scanner, wanted, position, record, mark), false)) {
            batch->count = count;
            scanner->line = line;
            kept = sfs_judge_irregular(scanner, sfs_slice_between(record, mark + 1), wanted,
                                       position, err);
            SFS_TRY(kept);
        }
        if (kept) {
            batch->records[count] = sfs_slice_between(record, mark + 1);
            batch->lines[count++] = line;
            fields += columns;
        }
        line++;
        record = mark + 1;
        position = 1;
        wanted = first_wanted;
        if (count == limit)
            break;
    }
    batch->count = count;
    scanner->line = line;
    return record - data.bytes;
}

int sfs_fail_open_quote(struct sfs_error *err)
{
    return SFS_FAIL(err, EINVAL,
                    "a quote is not closed; set escape=\\ if quotes are escaped with backslashes, "
                    "or format=tsv if they mean nothing");
}

int sfs_fail_after_quote(char follower, struct sfs_error *err)
{
    if (follower == ':')
        return SFS_FAIL(
            err, EINVAL,
            "':' follows a closing quote; check delimiter, or use format=jsonl if this is JSON");
    return SFS_FAIL(err, EINVAL,
                    "'%c' follows a closing quote; check delimiter, or set escape=\\ if quotes are "
                    "escaped with backslashes",
                    follower);
}

enum outcome { NEEDS_MORE, FOUND, INVALID };

struct csv {
    struct sfs_marks marks;
    char escape;
    uint64_t line;
};

/* Finds the quote that closes a field. The value is left NULL if it holds escapes. */
SFS_MARKS_INLINE const char *find_closing_quote(struct csv *csv, const char *opening,
                                                struct sfs_slice *value)
{
    bool escapes = false;
    for (const char *mark; (mark = sfs_marks_next(&csv->marks));) {
        csv->line += *mark == '\n';
        if (*mark != '"' && *mark != csv->escape)
            continue;
        if (mark + 1 == csv->marks.end)
            return NULL;
        if (mark[1] == '"' || mark[1] == *mark) {
            escapes = true;
            (void)sfs_marks_next(&csv->marks);
        } else if (*mark == '"') {
            *value = escapes ? (struct sfs_slice){0} : sfs_slice_between(opening + 1, mark);
            return mark;
        }
    }
    return NULL;
}

/* On FOUND, *ending is the delimiter or newline after the field. */
SFS_MARKS_INLINE enum outcome scan_csv_field(struct csv *csv, const char *start,
                                             struct sfs_field *field, const char **ending,
                                             struct sfs_error *err)
{
    const char *mark = sfs_marks_next(&csv->marks), *closing = NULL;
    if (mark == start && *mark == '"') {
        if (!(closing = find_closing_quote(csv, start, &field->value)))
            return NEEDS_MORE;
        mark = sfs_marks_next(&csv->marks);
    }
    while (mark && (*mark == '"' || *mark == csv->escape))
        mark = sfs_marks_next(&csv->marks);
    if (!mark || (*mark == '\r' && mark + 1 == csv->marks.end))
        return NEEDS_MORE;
    field->source = sfs_slice_between(start, mark);
    if (closing && mark != closing + 1) {
        (void)sfs_fail_after_quote(closing[1], err);
        return INVALID;
    }
    if (*mark == '\r' && mark[1] != '\n') {
        sfs_error_set(err, EINVAL,
                      "a CR stands outside quotes with no LF after it, though the first line "
                      "ends with LF; quote the value, or make it a line end (tr '\\r' '\\n')");
        return INVALID;
    }
    if (!closing)
        field->value = field->source;
    *ending = *mark == '\r' ? sfs_marks_next(&csv->marks) : mark;
    return FOUND;
}

static int add_csv_record(struct sfs_scanner *scanner, struct sfs_slice record,
                          const struct sfs_wanted *wanted, uint32_t fields, struct sfs_error *err)
{
    const char *newline = record.bytes + record.length - 1;
    if (__builtin_expect(!is_regular(scanner, wanted, fields, record.bytes, newline), false)) {
        int kept = sfs_judge_irregular(scanner, record, wanted, fields, err);
        if (kept <= 0)
            return kept;
    }
    struct sfs_batch *batch = scanner->batch;
    batch->records[batch->count] = record;
    batch->lines[batch->count++] = scanner->line;
    return 0;
}

static ssize_t scan_csv(struct sfs_scanner *scanner, struct sfs_slice data, struct sfs_error *err)
{
    struct sfs_batch *batch = scanner->batch;
    const struct sfs_settings *settings = &scanner->recipe->settings;
    char delimiter = (char)settings->delimiter, escape = (char)(settings->escape ?: '"');
    const char values[] = {'\n', '\r', '"', delimiter, escape};
    struct sfs_mark_list list;
    struct csv csv = {sfs_marks_start(&list, (struct sfs_slice){values, sizeof values}, data),
                      escape, scanner->line};
    const struct sfs_wanted *wanted = scanner->wanted;
    const char *record = data.bytes, *start = record, *ending = NULL;
    for (uint32_t position = 1;; start = ending + 1) {
        struct sfs_field field = {0};
        enum outcome outcome = scan_csv_field(&csv, start, &field, &ending, err);
        if (outcome == INVALID)
            return sfs_fail_at(scanner->recipe, csv.line, err);
        if (outcome == NEEDS_MORE)
            break;
        if (position == wanted->position) {
            batch->has_escapes |= !field.value.bytes;
            wanted = sfs_fill_columns(wanted, sfs_batch_fields(batch, batch->count), field.value,
                                      field.source);
        }
        if (*ending != '\n') {
            position++;
            continue;
        }
        SFS_TRY(
            add_csv_record(scanner, sfs_slice_between(record, ending + 1), wanted, position, err));
        scanner->line = ++csv.line;
        record = ending + 1;
        position = 1;
        wanted = scanner->wanted;
        if (batch->count == scanner->batch_limit)
            break;
    }
    return record - data.bytes;
}

static size_t unescape_csv(const struct sfs_recipe *recipe, struct sfs_slice source, char *out)
{
    char escape = (char)(recipe->settings.escape ?: '"');
    size_t length = 0;
    for (const char *at = source.bytes + 1; at < source.bytes + source.length - 1; at++) {
        if ((*at == '"' || *at == escape) && (at[1] == '"' || at[1] == *at))
            at++;
        out[length++] = *at;
    }
    return length;
}

static void put_label(const struct sfs_recipe *recipe, const struct sfs_batch *batch, size_t record,
                      struct sfs_buffer *out)
{
    const struct sfs_field *fields = sfs_batch_fields(batch, record);
    for (size_t i = 0; i < recipe->key_count; i++) {
        if (i > 0)
            sfs_buffer_put(out, (char)recipe->settings.delimiter);
        sfs_buffer_add(out, fields[i].source);
    }
}

static void put_combined(const struct sfs_recipe *recipe, struct sfs_slice label,
                         const struct sfs_slice *values, struct sfs_buffer *out)
{
    sfs_buffer_add(out, label);
    for (size_t i = 0; i < recipe->aggregate_count; i++) {
        sfs_buffer_put(out, (char)recipe->settings.delimiter);
        sfs_buffer_add(out, values[i]);
    }
    /* A text's own last CR must not read back as part of the line end. */
    struct sfs_slice last = values[recipe->aggregate_count - 1];
    if (last.length > 0 && last.bytes[last.length - 1] == '\r')
        sfs_buffer_put(out, '\r');
    sfs_buffer_put(out, '\n');
}

const struct sfs_format sfs_format_tsv = {"tsv", true, scan_tsv, NULL, put_label, put_combined};
const struct sfs_format sfs_format_csv = {"csv",        true,      scan_csv,
                                          unescape_csv, put_label, put_combined};

#include "record/dialect.h"

#include "base/text.h"
#include "record/format.h"

const char *const sfs_usual_delimiters[SFS_USUAL_DELIMITERS][2] = {
    {",", ","}, {";", ";"}, {"\t", "\\t"}, {"|", "|"}, {"\1", "\\x01"}};

struct sfs_dialect sfs_dialect_of(const struct sfs_recipe *recipe)
{
    return (struct sfs_dialect){.delimiter = (char)recipe->settings.delimiter,
                                .quoted = recipe->settings.format == SFS_CSV};
}

bool sfs_dialect_needs_mending(const struct sfs_recipe *recipe, struct sfs_dialect dialect)
{
    struct sfs_dialect own = sfs_dialect_of(recipe);
    return dialect.delimiter != own.delimiter || dialect.quoted != own.quoted ||
           dialect.cr_ends_lines || recipe->settings.comment[0];
}

bool sfs_is_comment(const struct sfs_recipe *recipe, struct sfs_slice text)
{
    struct sfs_slice mark = sfs_slice_of(recipe->settings.comment);
    return mark.length > 0 && text.length >= mark.length &&
           memcmp(text.bytes, mark.bytes, mark.length) == 0;
}

/* Text that is being cut into fields. */
struct cursor {
    struct sfs_dialect dialect;
    const char *at, *end;
    bool ended;
};

enum { UNDECIDED = -1 };

/* The length of the line end at the cursor, or 0. CR CR LF is one: Python's csv module writes it
 * to a file that was opened as text on Windows. */
static int line_end_length(const struct cursor *cursor)
{
    const char *at = cursor->at;
    ptrdiff_t left = cursor->end - at;
    if (*at != '\r')
        return *at == '\n';
    if (left == 1)
        return cursor->ended ? 1 : UNDECIDED;
    if (at[1] == '\n')
        return 2;
    if (!cursor->dialect.cr_ends_lines)
        return 0;
    if (at[1] == '\r' && left == 2 && !cursor->ended)
        return UNDECIDED;
    return at[1] == '\r' && left > 2 && at[2] == '\n' ? 3 : 1;
}

/* Moves to the next line end, or to the byte `stop` if that comes first. Returns the length of the
 * line end, which is 0 at `stop` and at the end of the last line. */
static int advance(struct cursor *cursor, char stop)
{
    for (; cursor->at < cursor->end; cursor->at++) {
        char byte = *cursor->at;
        int length = byte == '\n' || byte == '\r' ? line_end_length(cursor) : 0;
        if (length != 0 || byte == stop)
            return length;
    }
    return cursor->ended ? 0 : UNDECIDED;
}

static struct sfs_line line_up_to(const struct cursor *cursor, const char *start, int end_length)
{
    struct sfs_slice content = sfs_slice_between(start, cursor->at);
    return (struct sfs_line){content, content.length + (size_t)end_length,
                             end_length == 3 || (end_length == 1 && *cursor->at == '\r')};
}

struct sfs_line sfs_dialect_line(struct sfs_dialect dialect, struct sfs_slice text, bool ended)
{
    struct cursor cursor = {dialect, text.bytes, text.bytes + text.length, ended};
    int end_length = advance(&cursor, '\n');
    return end_length == UNDECIDED ? (struct sfs_line){0}
                                   : line_up_to(&cursor, text.bytes, end_length);
}

/* Moves from an opening quote past its closing one. False if that is not in sight. */
static bool skip_quoted(struct cursor *cursor, char escape)
{
    for (const char *at = cursor->at + 1; at < cursor->end; at++) {
        if (*at != '"' && *at != escape)
            continue;
        bool is_last = at + 1 == cursor->end;
        if (!is_last && (at[1] == '"' || at[1] == *at)) {
            at++;
        } else if (*at == '"') {
            cursor->at = at + 1;
            return !is_last || cursor->ended;
        }
    }
    return false;
}

static bool holds(struct sfs_slice text, char byte)
{
    return memchr(text.bytes, byte, text.length) != NULL;
}

static bool holds_separator(const struct sfs_recipe *recipe, struct sfs_slice value)
{
    return holds(value, (char)recipe->settings.delimiter) || holds(value, '\n') ||
           holds(value, '\r');
}

void sfs_dialect_put_value(const struct sfs_recipe *recipe, struct sfs_slice value,
                           struct sfs_buffer *out)
{
    if (recipe->settings.format != SFS_CSV ||
        !(holds_separator(recipe, value) || holds(value, '"'))) {
        sfs_buffer_add(out, value);
        return;
    }
    char escape = (char)(recipe->settings.escape ?: '"');
    sfs_buffer_put(out, '"');
    for (const char *at = value.bytes; at < value.bytes + value.length; at++) {
        if (*at == '"' || *at == escape)
            sfs_buffer_put(out, escape);
        sfs_buffer_put(out, *at);
    }
    sfs_buffer_put(out, '"');
}

static int put_tsv_field(const struct sfs_recipe *recipe, struct sfs_slice source, bool in_quotes,
                         struct sfs_buffer *out, struct sfs_error *err)
{
    if (in_quotes ? holds_separator(recipe, source)
                  : holds(source, (char)recipe->settings.delimiter))
        return SFS_FAIL(err, EINVAL,
                        "the value %.*s holds a delimiter or a line break, which format=tsv "
                        "cannot; use format=csv",
                        SFS_EXCERPT(source));
    char *room = in_quotes ? sfs_buffer_room(out, source.length) : NULL;
    if (room)
        out->length += sfs_format_csv.unescape(recipe, source, room);
    else
        sfs_buffer_add(out, source);
    return 0;
}

/* A field keeps its spelling, but for the quotes that the change of delimiter adds or saves. */
static void put_csv_field(const struct sfs_recipe *recipe, char old_delimiter,
                          struct sfs_slice source, bool in_quotes, struct sfs_buffer *out)
{
    if (!in_quotes && holds(source, (char)recipe->settings.delimiter)) {
        sfs_dialect_put_value(recipe, source, out);
        return;
    }
    struct sfs_slice inside = {source.bytes + in_quotes, source.length - 2 * (size_t)in_quotes};
    bool needless = in_quotes && holds(inside, old_delimiter) && !holds_separator(recipe, inside) &&
                    !holds(inside, '"') && !holds(inside, (char)(recipe->settings.escape ?: '"'));
    sfs_buffer_add(out, needless ? inside : source);
}

/* Returns 1 with *record set, 0 if more text is needed, or -1. */
static int mend_fields(const struct sfs_recipe *recipe, struct cursor *cursor,
                       struct sfs_line *record, struct sfs_buffer *out, struct sfs_error *err)
{
    const struct sfs_settings *settings = &recipe->settings;
    for (const char *start = cursor->at;; cursor->at++) {
        const char *field = cursor->at;
        bool in_quotes = cursor->dialect.quoted && field < cursor->end && *field == '"';
        if (in_quotes && !skip_quoted(cursor, (char)(settings->escape ?: '"')))
            return cursor->ended ? sfs_fail_open_quote(err) : 0;
        const char *after_quotes = cursor->at;
        int end_length = advance(cursor, cursor->dialect.delimiter);
        if (in_quotes && cursor->at != after_quotes)
            return sfs_fail_after_quote(*after_quotes, err);
        if (end_length == UNDECIDED)
            return 0;
        struct sfs_slice source = sfs_slice_between(field, cursor->at);
        if (out && settings->format == SFS_CSV)
            put_csv_field(recipe, cursor->dialect.delimiter, source, in_quotes, out);
        else if (out)
            SFS_TRY(put_tsv_field(recipe, source, in_quotes, out, err));
        if (end_length > 0 || cursor->at == cursor->end) {
            *record = line_up_to(cursor, start, end_length);
            return 1;
        }
        if (out)
            sfs_buffer_put(out, (char)settings->delimiter);
    }
}

int sfs_dialect_mend(const struct sfs_recipe *recipe, struct sfs_dialect dialect,
                     struct sfs_slice text, bool ended, struct sfs_line *record,
                     struct sfs_buffer *out, struct sfs_error *err)
{
    struct cursor cursor = {dialect, text.bytes, text.bytes + text.length, ended};
    size_t before = out ? out->length : 0;
    *record = (struct sfs_line){0};
    int found = mend_fields(recipe, &cursor, record, out, err);
    if (!out)
        return MIN(found, 0);
    if (found <= 0) {
        out->length = before;
        return found;
    }
    bool is_crlf = record->length - record->content.length > 1;
    sfs_buffer_add(out, sfs_slice_of(is_crlf ? "\r\n" : "\n"));
    return sfs_buffer_check(out, err);
}

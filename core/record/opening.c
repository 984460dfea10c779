#include "record/opening.h"

#include "base/text.h"
#include "record/foreign.h"
#include "record/scanner.h"
#include "record/utf8.h"

#include <strings.h>

enum { MOST_TITLES = 100, LONGEST_HEADER = 1 << 20, LONGEST_LINE_END = 3 };

/* The text that is left. A step returns 1 when it has got on, 0 if it needs more, or -1. */
struct input {
    struct sfs_slice text;
    bool ended;
};

void sfs_opening_init(struct sfs_opening *opening, const struct sfs_recipe *recipe)
{
    *opening = (struct sfs_opening){.recipe = recipe, .line = 1, .dialect = sfs_dialect_of(recipe)};
}

void sfs_opening_free(struct sfs_opening *opening)
{
    sfs_buffer_free(&opening->header_line);
}

size_t sfs_opening_window(const struct sfs_opening *opening)
{
    return MAX(opening->recipe->settings.max_record + LONGEST_LINE_END, (size_t)SFS_FOREIGN_BYTES);
}

/* As much of the input as a line of `longest` bytes can take. Returns whether all that is there. */
static bool limit(struct input *input, size_t longest)
{
    size_t window = longest + LONGEST_LINE_END;
    if (input->text.length < window)
        return false;
    *input = (struct input){{input->text.bytes, window}, false};
    return true;
}

static int read_signature(struct sfs_opening *opening, struct input *input, struct sfs_error *err)
{
    int is_text = sfs_check_is_text(input->text, input->ended, opening->dialect.delimiter, err);
    if (is_text <= 0)
        return is_text < 0 ? sfs_fail_at(opening->recipe, 1, err) : 0;
    opening->has_bom = sfs_starts_with_bom(input->text);
    if (opening->has_bom)
        input->text = sfs_slice_after(input->text, SFS_BOM_LENGTH);
    opening->step = opening->recipe->settings.format == SFS_CSV ? SFS_AT_LINES : SFS_AT_LINE_ENDS;
    return 1;
}

static size_t count_crs(struct sfs_slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.bytes[i] == '\r';
    return count;
}

/* Of a map with no LF. In bare tsv, a single CR may as well be data in its only record. */
static bool is_split_by_cr(const struct sfs_settings *settings, struct sfs_slice text, bool is_all)
{
    if (is_all && settings->format == SFS_TSV && !settings->header && !settings->skip)
        return count_crs(text) > 1;
    return text.length > 0 && memchr(text.bytes, '\r', text.length - 1);
}

/* In tsv and jsonl a CR may be data, which it is taken for if the first line ends with LF. */
static int read_line_ends(struct sfs_opening *opening, struct input input)
{
    const struct sfs_settings *settings = &opening->recipe->settings;
    bool full = limit(&input, settings->max_record), may_grow = !full && !input.ended;
    struct sfs_slice rest = input.text, line = {0};
    if (!memchr(rest.bytes, '\n', rest.length)) {
        if (may_grow)
            return 0;
        opening->dialect.cr_ends_lines = is_split_by_cr(settings, rest, !full);
    } else if (settings->header && sfs_split(&rest, '\n', &line) && count_crs(line) > 1) {
        /* That is CR CR LF, or else a whole table to which an editor has added an LF. */
        bool is_doubled = memcmp(line.bytes + line.length - 2, "\r\r", 2) == 0;
        if (!is_doubled && rest.length == 0 && may_grow)
            return 0;
        opening->dialect.cr_ends_lines = is_doubled || rest.length == 0;
    }
    opening->step = SFS_AT_LINES;
    return 1;
}

/* The dialect for reading the opening. Outside quotes in csv, a CR can only be a line end. */
static struct sfs_dialect lenient(const struct sfs_opening *opening)
{
    struct sfs_dialect dialect = opening->dialect;
    dialect.cr_ends_lines |= opening->recipe->settings.format == SFS_CSV;
    return dialect;
}

static int pass_line(struct sfs_opening *opening, struct input *input, struct sfs_line line)
{
    opening->dialect.cr_ends_lines |= line.ends_in_cr;
    opening->line++;
    for (size_t i = 0; i < line.content.length; i++)
        opening->line += line.content.bytes[i] == '\n';
    input->text = sfs_slice_after(input->text, line.length);
    return 1;
}

static bool read_separator_hint(struct sfs_opening *opening, struct sfs_slice line)
{
    if (line.length == 7 && line.bytes[0] == '"' && line.bytes[6] == '"')
        line = (struct sfs_slice){line.bytes + 1, 5};
    if (line.length != 5 || strncasecmp(line.bytes, "sep=", 4) != 0 || line.bytes[4] == '"')
        return false;
    opening->dialect.quoted |= line.bytes[4] != opening->dialect.delimiter;
    opening->dialect.delimiter = line.bytes[4];
    opening->delimiter_stated = true;
    return true;
}

/* A line, read as a header in one dialect. */
struct reading {
    struct sfs_dialect dialect;
    struct sfs_line source;
    struct sfs_buffer mended;
    struct sfs_header header; /* has its field_count even if it does not fit */
    bool fits;
    struct sfs_error failure;
};

static void free_reading(struct reading *reading)
{
    sfs_buffer_free(&reading->mended);
}

static int try_dialect(const struct sfs_recipe *recipe, struct input input, struct reading *reading,
                       struct sfs_error *err)
{
    uint64_t max_record = recipe->settings.max_record;
    size_t longest = MIN(max_record, (uint64_t)LONGEST_HEADER);
    bool full = limit(&input, longest);
    struct sfs_error *failure = &reading->failure;
    if (sfs_dialect_mend(recipe, reading->dialect, input.text, input.ended, &reading->source,
                         &reading->mended, failure) == 0) {
        if (reading->source.length == 0 && !full)
            return 0;
        if (reading->source.length > 0 && reading->source.content.length <= longest)
            reading->fits = sfs_header_parse(recipe, sfs_buffer_slice(&reading->mended),
                                             &reading->header, failure) == 0;
        else if (longest == max_record)
            (void)sfs_fail_too_long(recipe, failure);
        else
            sfs_error_set(failure, EINVAL,
                          "the header is longer than 1 MiB, or a quote is not closed; if there is "
                          "no header, set header=false");
    }
    if (reading->fits || failure->code == EINVAL)
        return 1;
    *err = *failure;
    return -1;
}

static bool names_fields(const struct sfs_recipe *recipe)
{
    for (size_t i = 0; i < recipe->column_count; i++)
        if (recipe->columns[i].by_name)
            return true;
    return false;
}

static bool is_better(const struct reading *a, const struct reading *b)
{
    return a->fits != b->fits ? a->fits : a->header.field_count > b->header.field_count;
}

/* Whether the shuffle's own reading stands. One column is suspect in csv, unless it is named. */
static bool is_settled(const struct sfs_recipe *recipe, const struct reading *own)
{
    return own->fits && (own->header.field_count > 1 || names_fields(recipe) ||
                         recipe->settings.format != SFS_CSV);
}

/* Leaves in *best the reading that has the named fields, and of those the one with most fields. */
static int try_dialects(const struct sfs_opening *opening, struct input input, struct reading *best,
                        struct sfs_error *err)
{
    const struct sfs_recipe *recipe = opening->recipe;
    struct sfs_dialect own = best->dialect = lenient(opening);
    int progress = try_dialect(recipe, input, best, err);
    if (progress <= 0 || is_settled(recipe, best))
        return progress;
    bool tied = false;
    for (size_t i = 0; i < SFS_USUAL_DELIMITERS; i++) {
        char delimiter = sfs_usual_delimiters[i][0][0];
        if (delimiter == own.delimiter ? own.quoted : opening->delimiter_stated)
            continue;
        SFS_AUTO(free_reading)
        struct reading other = {.dialect = {delimiter, true, own.cr_ends_lines}};
        if ((progress = try_dialect(recipe, input, &other, err)) <= 0)
            return progress;
        if (is_better(&other, best)) {
            struct reading beaten = *best;
            *best = other;
            other = beaten;
            tied = false;
        } else if (other.fits && other.header.field_count > 1 && !is_better(best, &other)) {
            tied = true;
        }
    }
    if (tied) {
        best->fits = false;
        sfs_error_set(&best->failure, EINVAL,
                      "the header '%.*s' could be split in several ways; set delimiter",
                      SFS_EXCERPT(best->source.content));
    }
    return 1;
}

static int take_header(struct sfs_opening *opening, struct input *input, struct reading *reading,
                       struct sfs_error *err)
{
    const struct sfs_recipe *recipe = opening->recipe;
    char delimiter = reading->dialect.delimiter;
    if (delimiter != opening->dialect.delimiter && recipe->settings.delimiter_given) {
        const char *spelled = (char[]){delimiter, '\0'};
        for (size_t i = 0; i < SFS_USUAL_DELIMITERS; i++)
            if (sfs_usual_delimiters[i][0][0] == delimiter)
                spelled = sfs_usual_delimiters[i][1];
        sfs_error_set(err, EINVAL,
                      "the header is split by '%s'; set delimiter=%s, or leave it unset", spelled,
                      spelled);
        return sfs_fail_at(recipe, opening->line, err);
    }
    opening->delimiter_guessed = delimiter != opening->dialect.delimiter && !names_fields(recipe);
    opening->dialect.delimiter = delimiter;
    opening->dialect.quoted = reading->dialect.quoted;
    opening->header = reading->header;
    opening->header_line = reading->mended;
    reading->mended = (struct sfs_buffer){0};
    opening->step = SFS_AT_RECORDS;
    return pass_line(opening, input, reading->source);
}

static int fail_without_header(const struct sfs_opening *opening, struct sfs_error *err)
{
    *err = opening->likeliest_failure;
    return -1;
}

static int read_header(struct sfs_opening *opening, struct input *input, struct sfs_line line,
                       struct sfs_error *err)
{
    SFS_AUTO(free_reading) struct reading reading = {0};
    int progress = try_dialects(opening, *input, &reading, err);
    if (progress <= 0)
        return progress;
    if (reading.fits)
        return take_header(opening, input, &reading, err);
    if (opening->titles == 0 || reading.header.field_count > opening->likeliest_fields) {
        opening->likeliest_failure = reading.failure;
        opening->likeliest_fields = reading.header.field_count;
        (void)sfs_fail_at(opening->recipe, opening->line, &opening->likeliest_failure);
    }
    /* Only a name tells a header from a title. */
    if (!names_fields(opening->recipe) || reading.header.repeats_name ||
        opening->titles++ == MOST_TITLES)
        return fail_without_header(opening, err);
    return pass_line(opening, input, reading.source.length > 0 ? reading.source : line);
}

/* With no header, the first record shows how lines end. Its faults are the scanner's to report. */
static int peek_at_record(struct sfs_opening *opening, struct input input)
{
    bool full = limit(&input, opening->recipe->settings.max_record);
    struct sfs_line record;
    struct sfs_error ignored;
    if (sfs_dialect_mend(opening->recipe, lenient(opening), input.text, input.ended, &record, NULL,
                         &ignored) == 0 &&
        record.length == 0 && !full)
        return 0;
    /* A CR that ends the whole map is half of a CRLF, whose LF the parser adds. */
    opening->dialect.cr_ends_lines |=
        record.ends_in_cr && record.content.length + 1 < input.text.length;
    opening->step = SFS_AT_RECORDS;
    return 1;
}

static int read_line(struct sfs_opening *opening, struct input *input, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = opening->recipe;
    const struct sfs_settings *settings = &recipe->settings;
    bool is_skipped = opening->line <= settings->skip,
         exhausted = input->ended && !input->text.length;
    if (exhausted && opening->titles > 0)
        return fail_without_header(opening, err);
    if (exhausted || (!is_skipped && !settings->header && settings->format != SFS_CSV)) {
        opening->step = SFS_AT_RECORDS;
        return 1;
    }
    struct input window = *input;
    bool full = limit(&window, settings->max_record);
    struct sfs_line line = sfs_dialect_line(lenient(opening), window.text, window.ended);
    if (line.length == 0 && !full)
        return 0;
    if (line.length == 0) {
        (void)sfs_fail_too_long(recipe, err);
        return sfs_fail_at(recipe, opening->line, err);
    }
    bool is_blank = (settings->header ? sfs_trim(line.content) : line.content).length == 0 &&
                    !memchr(line.content.bytes, opening->dialect.delimiter, line.content.length);
    if (is_skipped || is_blank || sfs_is_comment(recipe, line.content) ||
        read_separator_hint(opening, line.content))
        return pass_line(opening, input, line);
    return settings->header ? read_header(opening, input, line, err)
                            : peek_at_record(opening, *input);
}

ssize_t sfs_opening_read(struct sfs_opening *opening, struct sfs_slice data, bool ended,
                         struct sfs_error *err)
{
    struct input input = {data, ended};
    int progress = 1;
    while (progress > 0 && opening->step != SFS_AT_RECORDS) {
        if (opening->step == SFS_AT_SIGNATURE)
            progress = read_signature(opening, &input, err);
        else if (opening->step == SFS_AT_LINE_ENDS)
            progress = read_line_ends(opening, input);
        else
            progress = read_line(opening, &input, err);
    }
    return progress < 0 ? -1 : input.text.bytes - data.bytes;
}

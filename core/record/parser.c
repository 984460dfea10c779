/* The carry makes the stream whole records. A map's opening is read first, and if that shows
 * another dialect, its records are mended on their way to the scanner. */
#include "record/parser.h"

#include "record/carry.h"
#include "record/foreign.h"
#include "record/opening.h"
#include "record/review.h"
#include "record/scanner.h"

enum {
    FRAMING = 8, /* the most that a format adds to the bytes that max_record counts */
    KEYS_PER_BUDGET = 16,
};
#define MENDED_AT_ONCE (32 * SFS_KIB)
#define LEAST_MAX_KEY (2 * SFS_MIB)

struct sfs_parser {
    struct sfs_parser_options options;
    struct sfs_carry carry;
    struct sfs_opening opening; /* of other streams than text maps, only its header is used */
    struct sfs_scanner *scanner;
    struct sfs_review review;
    bool reads_text_map, awaits_stored_header, mends;
};

static void expect_records(struct sfs_parser *parser)
{
    const struct sfs_recipe *recipe = parser->options.recipe;
    struct sfs_scanner *scanner = parser->scanner;
    const struct sfs_header *header = &parser->opening.header;
    bool has_header = header->field_count > 0;
    sfs_scanner_want(scanner,
                     parser->options.stream == SFS_STREAM_COMBINED ? SFS_SHAPE_COMBINED
                                                                   : SFS_SHAPE_INPUT,
                     has_header ? header->positions : NULL);
    scanner->batch_limit = SFS_BATCH_SIZE;
    scanner->header_fields = header->field_count;
    if (parser->reads_text_map) {
        scanner->line = parser->opening.line;
        scanner->delimiter_guessed = parser->opening.delimiter_guessed;
        if (has_header)
            scanner->least_fields = scanner->most_fields = header->field_count;
        parser->mends = sfs_dialect_needs_mending(recipe, parser->opening.dialect);
    }
    /* What waits may hold the start of its line end. */
    parser->carry.longest =
        scanner->max_record + (recipe->format->text ? 1 + (size_t)parser->mends : FRAMING);
}

static int take_stored_header(struct sfs_parser *parser, struct sfs_error *err)
{
    struct sfs_opening *opening = &parser->opening;
    struct sfs_slice line = parser->scanner->batch->records[0];
    SFS_TRY(sfs_header_parse(parser->options.recipe, line, &opening->header, err));
    parser->awaits_stored_header = false;
    expect_records(parser);
    sfs_buffer_add(&opening->header_line, line);
    return sfs_buffer_check(&opening->header_line, err);
}

static int deliver(struct sfs_parser *parser, struct sfs_batch *batch, struct sfs_error *err)
{
    if (parser->awaits_stored_header)
        return take_stored_header(parser, err);
    if (parser->reads_text_map)
        sfs_review_note(&parser->review, &parser->opening, parser->scanner);
    return parser->options.sink(parser->options.context, batch, err);
}

/* Returns how many bytes held whole records. */
static ssize_t scan_all(struct sfs_parser *parser, struct sfs_slice data, struct sfs_error *err)
{
    size_t done = 0;
    for (bool full = true; full && done < data.length;) {
        ssize_t used = sfs_scanner_scan(parser->scanner, sfs_slice_after(data, done), err);
        SFS_TRY(used);
        done += (size_t)used;
        struct sfs_batch *batch = parser->scanner->batch;
        full = batch->count == parser->scanner->batch_limit;
        if (batch->count > 0)
            SFS_TRY(deliver(parser, batch, err));
    }
    sfs_scanner_rest(parser->scanner);
    return (ssize_t)done;
}

static int scan_mended(struct sfs_parser *parser, struct sfs_buffer *mended, struct sfs_error *err)
{
    SFS_TRY(scan_all(parser, sfs_buffer_slice(mended), err));
    mended->length = 0;
    return 0;
}

static int mend_record(struct sfs_parser *parser, struct sfs_slice text, bool ended,
                       struct sfs_line *record, struct sfs_buffer *mended, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = parser->options.recipe;
    struct sfs_dialect dialect = parser->opening.dialect;
    int result = 0;
    if (sfs_is_comment(recipe, text)) {
        *record = sfs_dialect_line(dialect, text, ended);
        SFS_TRY(scan_mended(parser, mended, err));
        parser->scanner->line += record->length > 0;
    } else {
        result = sfs_dialect_mend(recipe, dialect, text, ended, record, mended, err);
    }
    if (result == 0 && record->content.length > recipe->settings.max_record)
        result = sfs_fail_too_long(recipe, err);
    if (result == 0)
        return 0;
    /* The records before it come first, with their own faults and their count of lines. */
    SFS_TRY(scan_mended(parser, mended, err));
    return sfs_fail_at(recipe, parser->scanner->line, err);
}

static ssize_t mend_all(struct sfs_parser *parser, struct sfs_slice data, bool ended,
                        struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer mended = {0};
    size_t done = 0;
    for (struct sfs_line record = {.length = 1}; record.length > 0 && done < data.length;
         done += record.length) {
        SFS_TRY(mend_record(parser, sfs_slice_after(data, done), ended, &record, &mended, err));
        if (mended.length >= MENDED_AT_ONCE)
            SFS_TRY(scan_mended(parser, &mended, err));
    }
    SFS_TRY(scan_mended(parser, &mended, err));
    return (ssize_t)done;
}

static ssize_t consume(void *context, struct sfs_slice data, bool ended, struct sfs_error *err)
{
    struct sfs_parser *parser = context;
    struct sfs_scanner *scanner = parser->scanner;
    ssize_t opened = 0;
    if (parser->reads_text_map && parser->opening.step != SFS_AT_RECORDS) {
        opened = sfs_opening_read(&parser->opening, data, ended, err);
        if (opened < 0 || parser->opening.step != SFS_AT_RECORDS)
            return opened;
        expect_records(parser);
        data = sfs_slice_after(data, (size_t)opened);
    }
    ssize_t used = parser->mends ? mend_all(parser, data, ended, err) : scan_all(parser, data, err);
    if (used < 0 && !scanner->recipe->format->text && scanner->line == 1)
        sfs_name_foreign_file(data, err);
    SFS_TRY(used);
    if (data.length - (size_t)used > parser->carry.longest)
        return sfs_scanner_fail_too_long(scanner, scanner->line, err);
    return opened + used;
}

static void set_limits(struct sfs_parser *parser)
{
    const struct sfs_parser_options *options = &parser->options;
    parser->scanner->max_record = options->recipe->settings.max_record;
    /* Sorting and merging hold several copies of a key, which they cannot spill. */
    if (options->claim && sfs_recipe_computes(options->recipe) &&
        options->recipe->settings.order != SFS_ORDER_RANDOM)
        parser->scanner->max_key =
            MAX(sfs_budget_limit(options->claim->budget) / KEYS_PER_BUDGET, LEAST_MAX_KEY);
}

struct sfs_parser *sfs_parser_new(const struct sfs_parser_options *options, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = options->recipe;
    SFS_AUTO_PARSER struct sfs_parser *parser = sfs_calloc(1, sizeof *parser, err);
    if (!parser)
        return NULL;
    *parser = (struct sfs_parser){
        .options = *options,
        .carry = {consume, parser, options->claim, SFS_SCRATCH(options->scratch), UINT32_MAX},
        .reads_text_map = options->stream == SFS_STREAM_MAP && recipe->format->text,
        .awaits_stored_header = options->stream == SFS_STREAM_STORED && recipe->settings.header,
        .scanner = sfs_scanner_new(recipe, recipe->column_count, SFS_BATCH_SIZE, err)};
    if (!parser->scanner)
        return NULL;
    sfs_scanner_rest(parser->scanner);
    sfs_opening_init(&parser->opening, recipe);
    if (options->stream == SFS_STREAM_MAP)
        set_limits(parser);
    if (parser->reads_text_map)
        parser->carry.longest = sfs_opening_window(&parser->opening);
    else if (parser->awaits_stored_header)
        parser->scanner->batch_limit = 1;
    else
        expect_records(parser);
    return SFS_TAKE(parser);
}

void sfs_parser_free(struct sfs_parser *parser)
{
    if (!parser)
        return;
    sfs_carry_free(&parser->carry);
    sfs_opening_free(&parser->opening);
    sfs_review_free(&parser->review);
    sfs_scanner_free(parser->scanner);
    free(parser);
}

int sfs_parser_feed(struct sfs_parser *parser, struct sfs_slice piece, struct sfs_error *err)
{
    return sfs_carry_feed(&parser->carry, piece, err);
}

int sfs_parser_finish(struct sfs_parser *parser, struct sfs_error *err)
{
    struct sfs_carry *carry = &parser->carry;
    const struct sfs_recipe *recipe = parser->options.recipe;
    SFS_TRY(sfs_carry_end(carry, err));
    if (recipe->format->text && sfs_carry_length(carry) > 0) {
        SFS_TRY(sfs_carry_feed(carry, sfs_slice_of("\n"), err));
        SFS_TRY(sfs_carry_end(carry, err));
    }
    if (sfs_carry_length(carry) > 0) {
        if (recipe->format->text)
            (void)sfs_fail_open_quote(err);
        else
            sfs_error_set(err, EINVAL, "the input ends inside a record");
        return sfs_fail_at(recipe, parser->scanner->line, err);
    }
    sfs_carry_free(carry);
    return parser->reads_text_map
               ? sfs_review_finish(&parser->review, &parser->opening, parser->scanner, err)
               : 0;
}

struct sfs_slice sfs_parser_header(const struct sfs_parser *parser, uint64_t *fingerprint)
{
    *fingerprint = parser->opening.header.fingerprint;
    return sfs_buffer_slice(&parser->opening.header_line);
}

bool sfs_parser_is_verbatim(const struct sfs_parser *parser)
{
    return !parser->mends && parser->scanner->trailing_fields == 0;
}

struct sfs_slice sfs_parser_warnings(const struct sfs_parser *parser)
{
    return sfs_buffer_slice(&parser->review.warnings);
}

bool sfs_parser_has_text_records(const struct sfs_parser *parser)
{
    return parser->review.records > 0;
}

uint32_t sfs_parser_absent_keys(const struct sfs_parser *parser)
{
    return parser->review.absent_keys;
}

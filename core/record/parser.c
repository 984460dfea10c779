/* Records are scanned where they lie. Only one that spans pieces is copied, into `carry`, along
 * with enough of the next piece to end it. */
#include "record/parser.h"

#include "record/header.h"
#include "record/scanner.h"

enum {
    SNIFFED_BYTES = 4,
    FIRST_EXTENSION = 256,
    LONG_RECORD = 4096,
    FRAMING = 8, /* the most that a format adds to the bytes that max_record counts */
    LONGEST_HEADER = 1 << 20,
};

struct sfs_parser {
    const struct sfs_recipe *recipe;
    enum sfs_stream stream;
    struct sfs_scanner *scanner;
    sfs_batch_fn *sink;
    void *context;
    struct sfs_claim *claim;
    size_t claimed;
    struct sfs_buffer carry;
    size_t rescan_at; /* a long record is rescanned only after real growth, or time is quadratic */
    bool sniffing, awaits_header;
    struct sfs_buffer header;
    uint64_t fingerprint;
};

struct sfs_parser *sfs_parser_new(const struct sfs_recipe *recipe, enum sfs_stream stream,
                                  struct sfs_claim *claim, sfs_batch_fn *sink, void *context,
                                  struct sfs_error *err)
{
    SFS_AUTO_PARSER struct sfs_parser *parser = sfs_calloc(1, sizeof *parser, err);
    if (!parser)
        return NULL;
    *parser = (struct sfs_parser){
        .recipe = recipe,
        .stream = stream,
        .sink = sink,
        .context = context,
        .claim = claim,
        .sniffing = stream == SFS_STREAM_MAP && recipe->format->text,
        .awaits_header = stream != SFS_STREAM_COMBINED && recipe->settings.header,
        .scanner = sfs_scanner_new(recipe, recipe->column_count, SFS_BATCH_SIZE, err)};
    if (!parser->scanner)
        return NULL;
    if (stream == SFS_STREAM_MAP)
        parser->scanner->max_record = recipe->settings.max_record;
    if (parser->awaits_header)
        parser->scanner->batch_limit = 1;
    else
        sfs_scanner_want(parser->scanner,
                         stream == SFS_STREAM_COMBINED ? SFS_SHAPE_COMBINED : SFS_SHAPE_INPUT,
                         NULL);
    return SFS_TAKE(parser);
}

static void settle_claim(struct sfs_parser *parser)
{
    size_t held = parser->carry.capacity > LONG_RECORD ? parser->carry.capacity : 0;
    if (parser->claim && held > parser->claimed)
        sfs_claim_force(parser->claim, held - parser->claimed);
    if (parser->claim && held < parser->claimed)
        sfs_claim_return(parser->claim, parser->claimed - held);
    parser->claimed = held;
}

void sfs_parser_free(struct sfs_parser *parser)
{
    if (!parser)
        return;
    sfs_buffer_free(&parser->carry);
    settle_claim(parser);
    sfs_buffer_free(&parser->header);
    sfs_scanner_free(parser->scanner);
    free(parser);
}

struct sfs_slice sfs_parser_header(const struct sfs_parser *parser, uint64_t *fingerprint)
{
    *fingerprint = parser->fingerprint;
    return sfs_buffer_slice(&parser->header);
}

static int take_header(struct sfs_parser *parser, struct sfs_error *err)
{
    struct sfs_scanner *scanner = parser->scanner;
    struct sfs_slice line = scanner->batch.records[0];
    struct sfs_header header;
    if (line.length > LONGEST_HEADER)
        sfs_error_set(err, EINVAL, "the header is longer than 1 MiB; set header=false");
    if (line.length > LONGEST_HEADER || sfs_header_parse(parser->recipe, line, &header, err) < 0)
        return sfs_fail_at(parser->recipe, scanner->batch.lines[0], err);
    sfs_scanner_want(scanner, SFS_SHAPE_INPUT, header.positions);
    scanner->batch_limit = SFS_BATCH_SIZE;
    if (parser->stream == SFS_STREAM_MAP)
        scanner->max_fields = header.field_count;
    parser->awaits_header = false;
    parser->fingerprint = header.fingerprint;
    sfs_buffer_add(&parser->header, line);
    return sfs_buffer_check(&parser->header, err);
}

/* Returns how many bytes held whole records. */
static ssize_t scan_all(struct sfs_parser *parser, struct sfs_slice data, struct sfs_error *err)
{
    struct sfs_batch *batch = &parser->scanner->batch;
    size_t done = 0;
    for (bool full = true; full && done < data.length;) {
        ssize_t used = sfs_scanner_scan(parser->scanner, sfs_slice_after(data, done), err);
        SFS_TRY(used);
        done += (size_t)used;
        full = batch->count == parser->scanner->batch_limit;
        if (batch->count > 0)
            SFS_TRY(parser->awaits_header ? take_header(parser, err)
                                          : parser->sink(parser->context, batch, err));
    }
    return (ssize_t)done;
}

static void drop_carried(struct sfs_parser *parser, size_t length)
{
    struct sfs_buffer *carry = &parser->carry;
    carry->length -= length;
    if (carry->length == 0 && carry->capacity > 256 * SFS_KIB)
        sfs_buffer_free(carry);
    else if (length > 0)
        memmove(carry->bytes, carry->bytes + length, carry->length);
}

static const char *foreign_encoding(const char *start)
{
    if (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0 ||
        memcmp(start, "\0\0\xfe\xff", 4) == 0 || (start[0] && !start[1] && start[2] && !start[3]) ||
        (!start[0] && start[1] && !start[2] && start[3]))
        return "UTF-16 or UTF-32; convert it with iconv -t UTF-8";
    if (memcmp(start, "\x1f\x8b\x08", 3) == 0)
        return "compressed with gzip; pipe it through zcat";
    if (memcmp(start, "PK\x03\x04", 4) == 0)
        return "a ZIP archive or a workbook; extract or export its text";
    return NULL;
}

static int sniff(struct sfs_parser *parser, struct sfs_error *err)
{
    char start[SNIFFED_BYTES] = {'\n', '\n', '\n', '\n'};
    memcpy(start, sfs_buffer_slice(&parser->carry).bytes, parser->carry.length);
    parser->sniffing = false;
    const char *encoding = foreign_encoding(start);
    if (encoding)
        return SFS_FAIL(err, EINVAL, "line 1: the input is %s", encoding);
    if (memcmp(start, "\xef\xbb\xbf", 3) == 0)
        drop_carried(parser, 3);
    return 0;
}

/* `unfinished` bytes of one record are waiting for its end. */
static int note_unfinished(struct sfs_parser *parser, size_t unfinished, struct sfs_error *err)
{
    const struct sfs_scanner *scanner = parser->scanner;
    size_t longest = scanner->max_record + (parser->recipe->format->text ? 1 : FRAMING);
    if (unfinished > longest)
        return sfs_scanner_fail_too_long(scanner, scanner->line, err);
    parser->rescan_at =
        unfinished < LONG_RECORD ? 0 : MIN(unfinished + unfinished / 4, longest + 1);
    return 0;
}

/* Moves the start of *piece into the carry, and gives back what the carry turns out not to need. */
static int extend_carry(struct sfs_parser *parser, struct sfs_slice *piece, struct sfs_error *err)
{
    struct sfs_buffer *carry = &parser->carry;
    size_t before = carry->length;
    size_t taken = MIN(piece->length, parser->sniffing ? SNIFFED_BYTES - before
                                                       : MAX(before, (size_t)FIRST_EXTENSION));
    sfs_buffer_append(carry, piece->bytes, taken);
    SFS_TRY(sfs_buffer_check(carry, err));
    if (parser->sniffing || carry->length < parser->rescan_at) {
        *piece = sfs_slice_after(*piece, taken);
        return parser->sniffing && carry->length == SNIFFED_BYTES ? sniff(parser, err) : 0;
    }
    ssize_t used = scan_all(parser, sfs_buffer_slice(carry), err);
    SFS_TRY(used);
    bool caught_up = (size_t)used >= before;
    *piece = sfs_slice_after(*piece, caught_up ? (size_t)used - before : taken);
    drop_carried(parser, caught_up ? carry->length : (size_t)used);
    return note_unfinished(parser, carry->length, err);
}

int sfs_parser_feed(struct sfs_parser *parser, struct sfs_slice piece, struct sfs_error *err)
{
    while (piece.length > 0 && (parser->sniffing || parser->carry.length > 0))
        SFS_TRY(extend_carry(parser, &piece, err));
    if (piece.length > 0) {
        ssize_t used = scan_all(parser, piece, err);
        SFS_TRY(used);
        SFS_TRY(note_unfinished(parser, piece.length - (size_t)used, err));
        sfs_buffer_add(&parser->carry, sfs_slice_after(piece, (size_t)used));
    }
    settle_claim(parser);
    return sfs_buffer_check(&parser->carry, err);
}

/* A whole file that is one line with several CRs has the line ends of classic Mac OS. */
static bool has_only_cr_line_ends(const struct sfs_parser *parser)
{
    struct sfs_slice rest = sfs_buffer_slice(&parser->carry);
    return parser->scanner->line == 1 && !memchr(rest.bytes, '\n', rest.length) &&
           memchr(rest.bytes, '\r', rest.length) != memrchr(rest.bytes, '\r', rest.length);
}

int sfs_parser_finish(struct sfs_parser *parser, struct sfs_error *err)
{
    struct sfs_buffer *carry = &parser->carry;
    bool text = parser->recipe->format->text;
    if (parser->sniffing)
        SFS_TRY(sniff(parser, err));
    if (parser->recipe->settings.format == SFS_TSV && has_only_cr_line_ends(parser))
        return SFS_FAIL(err, EINVAL,
                        "line 1: lines end with CR alone; format=tsv needs LF or CRLF (tr '\\r' "
                        "'\\n' makes them)");
    if (text && carry->length > 0)
        sfs_buffer_put(carry, '\n');
    SFS_TRY(sfs_buffer_check(carry, err));
    ssize_t used = scan_all(parser, sfs_buffer_slice(carry), err);
    SFS_TRY(used);
    if ((size_t)used == carry->length)
        return 0;
    sfs_error_set(err, EINVAL, "%s",
                  text ? "a quote is not closed; set escape=\\ if quotes are escaped with "
                         "backslashes, or format=tsv if they mean nothing"
                       : "the input ends inside a record");
    return sfs_fail_at(parser->recipe, parser->scanner->line, err);
}

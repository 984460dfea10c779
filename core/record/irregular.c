#include "record/irregular.h"

#include "base/text.h"

/* Engines write a null as an empty line if it is the only column. Spaces fill no several columns;
 * nor does the Ctrl-Z that ends a DOS file. */
static bool is_skipped(const struct sfs_scanner *scanner, struct sfs_slice content)
{
    if (scanner->header_fields == 0 || scanner->recipe->settings.edition == SFS_FIRST_EDITION)
        return content.length == 0;
    return scanner->header_fields > 1 &&
           (sfs_trim(content).length == 0 || sfs_slice_is(content, "\x1a"));
}

static bool ends_with_delimiters(const struct sfs_scanner *scanner, struct sfs_slice content,
                                 uint32_t count)
{
    for (size_t i = content.length - count; i < content.length; i++)
        if (content.bytes[i] != (char)scanner->recipe->settings.delimiter)
            return false;
    return true;
}

static int fail_too_many(const struct sfs_scanner *scanner, struct sfs_slice content,
                         uint32_t fields, struct sfs_error *err)
{
    const struct sfs_settings *settings = &scanner->recipe->settings;
    const char spaced_quote[] = {(char)settings->delimiter, ' ', '"'};
    const char single_quote[] = {(char)settings->delimiter, '\''};
    const char *cause = "quote a value that holds the delimiter, check delimiter, set skip if a "
                        "title is above the header, or set header=false";
    if (ends_with_delimiters(scanner, content, fields - scanner->header_fields))
        cause =
            "it has a trailing delimiter that earlier records lack, or an unquoted value holds one";
    else if (settings->format == SFS_TSV && memchr(content.bytes, '"', content.length))
        cause = "quotes mean nothing in format=tsv; use format=csv if they enclose values";
    else if (memmem(content.bytes, content.length, spaced_quote, sizeof spaced_quote))
        cause = "a space stands before an opening quote, which then encloses nothing; remove it";
    else if (content.bytes[0] == '\'' ||
             memmem(content.bytes, content.length, single_quote, sizeof single_quote))
        cause = "single quotes enclose nothing; use double quotes";
    return SFS_FAIL(err, EINVAL, "the record has %u fields and the header %u; %s", fields,
                    scanner->header_fields, cause);
}

/* An empty last field may also be what a stray delimiter has pushed out, so such fields are dropped
 * only if the first record has them and all others do too. */
static int judge_surplus(struct sfs_scanner *scanner, struct sfs_slice content, uint32_t fields,
                         bool is_first, struct sfs_error *err)
{
    uint32_t surplus = fields - scanner->header_fields;
    if (is_first && ends_with_delimiters(scanner, content, surplus)) {
        scanner->trailing_fields = surplus;
        scanner->least_fields = UINT32_MAX; /* so that every record comes here */
        return 1;
    }
    if (scanner->trailing_fields == 0)
        return fail_too_many(scanner, content, fields, err);
    if (surplus == scanner->trailing_fields && ends_with_delimiters(scanner, content, surplus))
        return 1;
    return SFS_FAIL(err, EINVAL,
                    "the first record has a trailing delimiter that the header lacks, and this one "
                    "ends otherwise; remove it, or quote the value that holds a delimiter");
}

static int judge(struct sfs_scanner *scanner, struct sfs_slice content,
                 const struct sfs_wanted *unfilled, uint32_t fields, struct sfs_error *err)
{
    bool is_first = !scanner->has_scanned && scanner->batch->count == 0;
    if (fields == 1 && is_skipped(scanner, content))
        return 0;
    if (fields > scanner->most_fields || scanner->trailing_fields > 0)
        return judge_surplus(scanner, content, fields, is_first, err);
    if (unfilled->position != SFS_NO_POSITION && !scanner->fields_optional) {
        const struct sfs_column *column = &scanner->recipe->columns[unfilled->column];
        return SFS_FAIL(
            err, EINVAL,
            "field %.*s, which %s names, is missing: the record '%.*s' has %u; check %s "
            "and delimiter, set comment to leave out such lines, or use format=csv for "
            "quoted line breaks",
            SFS_EXCERPT(column->spelled), column->setting, SFS_EXCERPT(content), fields,
            column->setting);
    }
    if (is_first && fields == 1 && scanner->delimiter_guessed)
        return SFS_FAIL(err, EINVAL,
                        "the record is not split as the header seems to be; set delimiter, or skip "
                        "if that is a title");
    if (fields < scanner->least_fields && scanner->short_records++ == 0)
        scanner->first_short_line = scanner->line;
    return 1;
}

int sfs_judge_irregular(struct sfs_scanner *scanner, struct sfs_slice line,
                        const struct sfs_wanted *unfilled, uint32_t fields, struct sfs_error *err)
{
    int kept = judge(scanner, sfs_line_content(line), unfilled, fields, err);
    return kept < 0 ? sfs_fail_at(scanner->recipe, scanner->line, err) : kept;
}

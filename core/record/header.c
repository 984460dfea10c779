#include "record/header.h"

#include "base/hash.h"
#include "base/text.h"
#include "record/scanner.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

static locale_t utf8;

static void load_locale(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* A hash of a name in lower case, without outer spaces. Bytes that are not UTF-8 stay apart. */
static uint64_t fold_name(struct sfs_slice name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_locale);
    locale_t before = uselocale(utf8);
    uint64_t hash = 0;
    for (name = sfs_trim(name); name.length > 0;) {
        mbstate_t state = {0};
        wchar_t letter;
        size_t length = mbrtowc(&letter, name.bytes, name.length, &state);
        bool valid = length > 0 && length <= name.length;
        hash = sfs_mix(hash ^ (valid ? towlower((wint_t)letter) : ~(uint64_t)(uint8_t)*name.bytes));
        name = sfs_slice_after(name, valid ? length : 1);
    }
    uselocale(before);
    return hash;
}

/* A scanner whose one record has every field of the line. */
static struct sfs_scanner *split_line(const struct sfs_recipe *recipe, struct sfs_slice line,
                                      struct sfs_error *err)
{
    SFS_AUTO_SCANNER struct sfs_scanner *counter = sfs_scanner_new(recipe, 0, 1, err);
    if (!counter || sfs_scanner_scan(counter, line, err) < 0)
        return NULL;
    uint32_t count = counter->field_count;
    if (count == 0 || count > SFS_MAX_FIELD_NUMBER) {
        sfs_error_set(err, EINVAL, "a header has 1 to %d fields", SFS_MAX_FIELD_NUMBER);
        return NULL;
    }
    SFS_AUTO_SCANNER struct sfs_scanner *scanner = sfs_scanner_new(recipe, count, 1, err);
    if (!scanner)
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        scanner->wanted[i] = (struct sfs_wanted){i + 1, i};
    scanner->wanted[count].position = SFS_NO_POSITION;
    return sfs_scanner_scan(scanner, line, err) < 0 ? NULL : SFS_TAKE(scanner);
}

static int check_delimiter(const struct sfs_recipe *recipe, const struct sfs_batch *batch,
                           struct sfs_error *err)
{
    struct sfs_slice line = sfs_line_content(batch->records[0]);
    if (recipe->settings.format != SFS_CSV)
        return 0;
    if (line.length == 5 && memcmp(line.bytes, "sep=", 4) == 0)
        return SFS_FAIL(err, EINVAL,
                        "'%.*s' is a spreadsheet's hint, not a header; remove it (tail -n +2) and "
                        "set delimiter=%c",
                        SFS_EXCERPT(line), line.bytes[4]);
    if (batch->columns > 1 || line.bytes[0] == '"')
        return 0;
    static const char *const others[][2] = {{";", ";"}, {"\t", "\\t"}, {"|", "|"}, {",", ","}};
    for (size_t i = 0; i < SFS_COUNT(others); i++)
        if (memchr(line.bytes, others[i][0][0], line.length))
            return SFS_FAIL(err, EINVAL, "the header is split by '%s'; set delimiter=%s",
                            others[i][1], others[i][1]);
    return 0;
}

static int find_column(const struct sfs_column *column, const struct sfs_batch *batch,
                       uint32_t *position, struct sfs_error *err)
{
    *position = column->number;
    uint64_t wanted = fold_name(column->spelled);
    for (uint32_t i = 0; column->by_name && i < batch->columns; i++) {
        if (fold_name(batch->fields[i].value) != wanted)
            continue;
        if (*position)
            return SFS_FAIL(err, EINVAL, "the header names '%.*s' twice; give %s a field number",
                            SFS_EXCERPT(column->spelled), column->setting);
        *position = i + 1;
    }
    struct sfs_slice line = sfs_line_content(batch->records[0]);
    if (column->by_name ? *position == 0 : *position > batch->columns)
        return SFS_FAIL(err, EINVAL,
                        "the header '%.*s' has no field '%.*s'; check %s and delimiter, and that "
                        "the header is the first line",
                        SFS_EXCERPT(line), SFS_EXCERPT(column->spelled), column->setting);
    return 0;
}

static int describe(const struct sfs_recipe *recipe, const struct sfs_batch *batch,
                    struct sfs_header *header, struct sfs_error *err)
{
    *header = (struct sfs_header){.field_count = (uint32_t)batch->columns};
    SFS_TRY(check_delimiter(recipe, batch, err));
    for (size_t i = 0; i < batch->columns; i++)
        header->fingerprint = sfs_mix(header->fingerprint ^ fold_name(batch->fields[i].value)) | 1;
    for (size_t i = 0; i < recipe->column_count; i++)
        SFS_TRY(find_column(&recipe->columns[i], batch, &header->positions[i], err));
    return 0;
}

int sfs_header_parse(const struct sfs_recipe *recipe, struct sfs_slice line,
                     struct sfs_header *header, struct sfs_error *err)
{
    SFS_AUTO_SCANNER struct sfs_scanner *scanner = split_line(recipe, line, err);
    return scanner ? describe(recipe, &scanner->batch, header, err) : -1;
}

static void put_title(const struct sfs_settings *settings, const char *title,
                      struct sfs_buffer *out)
{
    bool quoted = settings->format == SFS_CSV &&
                  (strchr(title, '"') || strchr(title, (int)settings->delimiter));
    char escape = (char)(settings->escape ?: '"');
    if (quoted)
        sfs_buffer_put(out, '"');
    for (; *title; title++) {
        if (quoted && (*title == '"' || *title == escape))
            sfs_buffer_put(out, escape);
        sfs_buffer_put(out, *title);
    }
    if (quoted)
        sfs_buffer_put(out, '"');
}

int sfs_header_for_output(const struct sfs_recipe *recipe, struct sfs_slice line,
                          struct sfs_buffer *out, struct sfs_error *err)
{
    if (!recipe->settings.output_header || line.length == 0)
        return 0;
    if (recipe->aggregate_count == 0) {
        sfs_buffer_add(out, line);
        return sfs_buffer_check(out, err);
    }
    struct sfs_header header;
    SFS_AUTO_SCANNER struct sfs_scanner *scanner = split_line(recipe, line, err);
    if (!scanner || describe(recipe, &scanner->batch, &header, err) < 0)
        return -1;
    size_t count = recipe->key_count + recipe->aggregate_count;
    for (size_t i = 0; i < count; i++) {
        uint32_t position = header.positions[i];
        if (i >= recipe->key_count)
            put_title(&recipe->settings, recipe->columns[i].title, out);
        else
            sfs_buffer_add(out, position ? scanner->batch.fields[position - 1].source
                                         : sfs_line_content(line));
        sfs_buffer_put(out, (char)(i + 1 < count ? recipe->settings.delimiter : '\n'));
    }
    return sfs_buffer_check(out, err);
}

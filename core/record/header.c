#include "record/header.h"

#include "base/hash.h"
#include "base/text.h"
#include "record/dialect.h"
#include "record/scanner.h"
#include "record/utf8.h"

/* A scanner whose one record has every field of the line. */
static struct sfs_scanner *split_line(const struct sfs_recipe *recipe, struct sfs_slice line,
                                      struct sfs_error *err)
{
    /* Delimiters within quotes make this too many, and the surplus is then left unfilled. */
    size_t most = 1;
    for (size_t i = 0; i < line.length && most <= SFS_MAX_FIELD_NUMBER; i++)
        most += line.bytes[i] == (char)recipe->settings.delimiter;
    SFS_AUTO_SCANNER struct sfs_scanner *scanner = sfs_scanner_new(recipe, most, 1, err);
    if (!scanner)
        return NULL;
    for (uint32_t i = 0; i < most; i++)
        scanner->wanted[i] = (struct sfs_wanted){i + 1, i};
    scanner->wanted[most].position = SFS_NO_POSITION;
    scanner->fields_optional = true;
    if (sfs_scanner_scan(scanner, line, err) < 0)
        return NULL;
    struct sfs_batch *batch = scanner->batch;
    while (batch->columns > 0 && !batch->fields[batch->columns - 1].source.bytes)
        batch->columns--;
    if (batch->count == 0 || batch->columns > SFS_MAX_FIELD_NUMBER) {
        sfs_error_set(err, EINVAL, "a header has 1 to %d fields", SFS_MAX_FIELD_NUMBER);
        return NULL;
    }
    return SFS_TAKE(scanner);
}

static int fail_without(const struct sfs_column *column, struct sfs_slice line,
                        struct sfs_error *err)
{
    const char *advice =
        "check that setting and delimiter; a name with a comma goes in double quotes";
    if (!sfs_is_utf8(line))
        advice = "it is not UTF-8, so name its encoding with shufflefs put --encoding";
    else if (!column->by_name)
        advice =
            "check that setting and delimiter, and set skip if there are lines above the header";
    return SFS_FAIL(err, EINVAL, "the header '%.*s' has no field '%.*s', which %s names; %s",
                    SFS_EXCERPT(line), SFS_EXCERPT(column->spelled), column->setting, advice);
}

static int find_column(const struct sfs_column *column, const struct sfs_batch *batch,
                       struct sfs_header *header, uint32_t *position, struct sfs_error *err)
{
    *position = column->number;
    /* In tsv, a header's name may have the quotes too. */
    uint64_t name = sfs_fold_name(column->name), spelled = sfs_fold_name(column->spelled);
    for (uint32_t i = 0; column->by_name && i < batch->columns; i++) {
        uint64_t found = sfs_fold_name(batch->fields[i].value);
        if (found != name && found != spelled)
            continue;
        header->repeats_name = *position > 0;
        if (header->repeats_name)
            return SFS_FAIL(err, EINVAL, "the header names '%.*s' twice; give %s a field number",
                            SFS_EXCERPT(column->spelled), column->setting);
        *position = i + 1;
    }
    if (column->by_name ? *position == 0 : *position > batch->columns)
        return fail_without(column, sfs_line_content(batch->records[0]), err);
    return 0;
}

static int describe(const struct sfs_recipe *recipe, const struct sfs_batch *batch,
                    struct sfs_header *header, struct sfs_error *err)
{
    *header = (struct sfs_header){.field_count = (uint32_t)batch->columns};
    for (size_t i = 0; i < batch->columns; i++)
        header->fingerprint =
            sfs_mix(header->fingerprint ^ sfs_fold_name(batch->fields[i].value)) | 1;
    for (size_t i = 0; i < recipe->column_count; i++)
        SFS_TRY(find_column(&recipe->columns[i], batch, header, &header->positions[i], err));
    return 0;
}

int sfs_header_parse(const struct sfs_recipe *recipe, struct sfs_slice line,
                     struct sfs_header *header, struct sfs_error *err)
{
    SFS_AUTO_SCANNER struct sfs_scanner *scanner = split_line(recipe, line, err);
    return scanner ? describe(recipe, scanner->batch, header, err) : -1;
}

/* The names that a combined partition's header has so far, folded. */
struct titles {
    uint64_t *taken;
    size_t count;
};

static bool take_title(struct titles *titles, struct sfs_slice name)
{
    uint64_t folded = sfs_fold_name(name);
    for (size_t i = 0; i < titles->count; i++)
        if (titles->taken[i] == folded)
            return false;
    titles->taken[titles->count++] = folded;
    return true;
}

/* A name that is taken gets a number. One that is not keeps its source, if it has one. */
static void put_title(const struct sfs_recipe *recipe, struct titles *titles, struct sfs_field name,
                      struct sfs_buffer *out)
{
    SFS_AUTO_BUFFER struct sfs_buffer title = {0};
    sfs_buffer_add(&title, name.value);
    unsigned number = 1;
    while (!title.failed && !take_title(titles, sfs_buffer_slice(&title))) {
        title.length = name.value.length;
        sfs_buffer_printf(&title, "_%u", ++number);
    }
    out->failed |= title.failed;
    if (number == 1 && name.source.bytes)
        sfs_buffer_add(out, name.source);
    else
        sfs_dialect_put_value(recipe, sfs_buffer_slice(&title), out);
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
    if (!scanner || describe(recipe, scanner->batch, &header, err) < 0)
        return -1;
    size_t count = recipe->key_count + recipe->aggregate_count;
    const struct sfs_field *names = scanner->batch->fields;
    SFS_AUTO_FREE uint64_t *taken = sfs_calloc(count + header.field_count, sizeof *taken, err);
    if (!taken)
        return -1;
    struct titles titles = {taken, 0};
    for (size_t i = 0; i < count; i++) {
        uint32_t position = header.positions[i];
        if (i >= recipe->key_count) {
            put_title(recipe, &titles, (struct sfs_field){sfs_slice_of(recipe->columns[i].title)},
                      out);
        } else if (position > 0) {
            put_title(recipe, &titles, names[position - 1], out);
        } else {
            sfs_buffer_add(out, sfs_line_content(line));
            for (; titles.count < header.field_count; titles.count++)
                taken[titles.count] = sfs_fold_name(names[titles.count].value);
        }
        sfs_buffer_put(out, (char)(i + 1 < count ? recipe->settings.delimiter : '\n'));
    }
    return sfs_buffer_check(out, err);
}

/* The format jsonl. A numbered field is that member of an object, or that element of an array. */
#include "record/json_path.h"
#include "record/json_syntax.h"
#include "record/scanner.h"

static const struct sfs_field null_field = {{"null", 4}, {"null", 4}};

static inline bool scan_field(struct sfs_batch *batch, const char **at, const char *end,
                              struct sfs_field *field)
{
    const char *start = *at;
    bool is_string = *start == '"', has_escapes = false;
    if (!(is_string ? sfs_json_skip_string(at, end, &has_escapes) : sfs_json_skip_value(at, end)))
        return false;
    field->source = sfs_slice_between(start, *at);
    field->value =
        has_escapes ? (struct sfs_slice){0} : sfs_slice_between(start + is_string, *at - is_string);
    batch->has_escapes |= has_escapes;
    return true;
}

/* A member with a path's whole name goes before the path, wherever it stands in the record. */
static __attribute__((noinline)) void fill_paths(struct sfs_scanner *scanner, uint64_t columns,
                                                 struct sfs_slice name, struct sfs_slice value,
                                                 const char *end)
{
    struct sfs_batch *batch = scanner->batch;
    for (; columns; columns &= columns - 1) {
        int column = __builtin_ctzll(columns);
        struct sfs_slice path = scanner->recipe->columns[column].name;
        if (!sfs_path_enters(path, name))
            continue;
        const char *found =
            sfs_json_find_path(value, end, sfs_slice_after(path, name.length + 1)).bytes;
        if (found && scan_field(batch, &found, end, sfs_batch_fields(batch, batch->count) + column))
            scanner->seen_columns |= UINT64_C(1) << column;
    }
}

/* *filled has a bit for each column that this record has had a member for. */
static void fill_named(struct sfs_scanner *scanner, struct sfs_slice name, bool has_escapes,
                       struct sfs_field field, const char *end, uint64_t *filled)
{
    char room[SFS_LONGEST_JSON_NAME];
    name = sfs_json_name(name, has_escapes, room);
    for (uint64_t bits = scanner->named_columns; bits; bits &= bits - 1) {
        int column = __builtin_ctzll(bits);
        if (sfs_slice_equal(scanner->recipe->columns[column].name, name)) {
            sfs_batch_fields(scanner->batch, scanner->batch->count)[column] = field;
            *filled |= bits & -bits;
        }
    }
    if (scanner->path_columns)
        fill_paths(scanner, scanner->path_columns & ~*filled, name, field.source, end);
}

/* *at is at the bracket that opens the record. */
static bool scan_members(struct sfs_scanner *scanner, const char **at, const char *end)
{
    struct sfs_batch *batch = scanner->batch;
    size_t first_field = batch->count * batch->columns;
    char closer = **at == '{' ? '}' : ']';
    const struct sfs_wanted *wanted = scanner->wanted;
    uint64_t filled = 0;
    *at = sfs_json_skip_space(*at + 1);
    for (uint32_t position = 1; position > 1 || **at != closer; position++) {
        struct sfs_slice name = {*at, 0};
        bool name_has_escapes = false;
        if (closer == '}') {
            if (!sfs_json_skip_string(at, end, &name_has_escapes))
                return false;
            name = sfs_slice_between(name.bytes, *at);
            if (*(*at = sfs_json_skip_space(*at)) != ':')
                return false;
            *at = sfs_json_skip_space(*at + 1);
        }
        struct sfs_field field;
        if (!scan_field(batch, at, end, &field))
            return false;
        if (name.length > 0 &&
            (name_has_escapes || scanner->name_initials & sfs_initial_bit(name.bytes[1])))
            fill_named(scanner, name, name_has_escapes, field, end, &filled);
        for (; wanted->position == position; wanted++) {
            batch->fields[first_field + wanted->column] = field;
            batch->member_names[first_field + wanted->column] = name;
            filled |= UINT64_C(1) << wanted->column;
        }
        if (*(*at = sfs_json_skip_space(*at)) == closer)
            break;
        if (**at != ',')
            return false;
        *at = sfs_json_skip_space(*at + 1);
    }
    scanner->seen_columns |= filled;
    ++*at;
    return true;
}

static int scan_line(struct sfs_scanner *scanner, struct sfs_slice line, const char *end,
                     struct sfs_error *err)
{
    struct sfs_batch *batch = scanner->batch;
    const char *at = sfs_json_skip_space(line.bytes);
    if (*at == '\n')
        return 0;
    for (size_t i = batch->count * batch->columns; i < (batch->count + 1) * batch->columns; i++) {
        batch->fields[i] = null_field;
        batch->member_names[i].length = 0;
    }
    bool has_members = *at == '{' || (*at == '[' && !scanner->named_columns);
    if (!has_members && (scanner->named_columns || scanner->wanted->position != SFS_NO_POSITION))
        return SFS_FAIL(err, EINVAL,
                        "the line is not a JSON object, so it has no key; format=jsonl needs one "
                        "object on each line (jq -c '.[]' makes that of an array; comment or skip "
                        "leaves out other lines)");
    if (!(has_members ? scan_members(scanner, &at, end) : sfs_json_skip_value(&at, end)) ||
        *(at = sfs_json_skip_space(at)) != '\n')
        return SFS_FAIL(err, EINVAL,
                        "invalid JSON at byte %td; format=jsonl needs one whole value on each "
                        "line, with no comma after it or its last item (jq -c makes that)",
                        at - line.bytes + 1);
    batch->records[batch->count] = line;
    batch->lines[batch->count++] = scanner->line;
    return 0;
}

static ssize_t scan(struct sfs_scanner *scanner, struct sfs_slice data, struct sfs_error *err)
{
    struct sfs_slice rest = data;
    const char *newline;
    while (scanner->batch->count < scanner->batch_limit &&
           (newline = memchr(rest.bytes, '\n', rest.length))) {
        struct sfs_slice line = sfs_slice_between(rest.bytes, newline + 1);
        if (scan_line(scanner, line, data.bytes + data.length, err) < 0)
            return sfs_fail_at(scanner->recipe, scanner->line, err);
        scanner->line++;
        rest = sfs_slice_after(rest, line.length);
    }
    return rest.bytes - data.bytes;
}

static size_t unescape(const struct sfs_recipe *recipe, struct sfs_slice source, char *out)
{
    (void)recipe;
    return sfs_json_unescape(source, out);
}

static void put_member(struct sfs_buffer *out, char before, struct sfs_slice name,
                       struct sfs_slice value)
{
    sfs_buffer_put(out, before);
    sfs_buffer_add(out, name);
    sfs_buffer_put(out, ':');
    sfs_buffer_add(out, value.length ? value : null_field.source);
}

/* A numbered member brings its own name, which another field of the result may have too. */
static bool is_taken(const struct sfs_recipe *recipe, const struct sfs_slice *names, size_t column)
{
    for (size_t i = 0; i < recipe->key_count + recipe->aggregate_count; i++)
        if (i != column && (sfs_slice_is(names[column], recipe->columns[i].json_title) ||
                            (i < column && sfs_slice_equal(names[column], names[i]))))
            return true;
    return false;
}

static void put_label(const struct sfs_recipe *recipe, const struct sfs_batch *batch, size_t record,
                      struct sfs_buffer *out)
{
    const struct sfs_slice *names = batch->member_names + record * batch->columns;
    for (size_t i = 0; i < recipe->key_count; i++) {
        bool keeps_name = names[i].length > 0 && !is_taken(recipe, names, i);
        put_member(out, i == 0 ? '{' : ',',
                   keeps_name ? names[i] : sfs_slice_of(recipe->columns[i].json_title),
                   sfs_batch_fields(batch, record)[i].source);
    }
}

static void put_combined(const struct sfs_recipe *recipe, struct sfs_slice label,
                         const struct sfs_slice *values, struct sfs_buffer *out)
{
    sfs_buffer_add(out, label);
    for (size_t i = 0; i < recipe->aggregate_count; i++)
        put_member(out, ',', sfs_slice_of(recipe->columns[recipe->key_count + i].json_title),
                   values[i]);
    sfs_buffer_append(out, "}\n", 2);
}

const struct sfs_format sfs_format_jsonl = {"jsonl", true, scan, unescape, put_label, put_combined};

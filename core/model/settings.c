#include "model/settings.h"

#include "base/text.h"
#include "model/field_list.h"
#include "model/map.h"

#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>
#include <strings.h>

enum type { COUNT, SIZE, DURATION, FLAG, CHOICE, BYTE, NAME, FIELDS };

struct key {
    struct sfs_setting_help help;
    enum type type;
    size_t offset;
    uint64_t least, most;
    const char *const *choices;
};

static const char *const formats[] = {"tsv", "csv", "jsonl", "pairs", "framed", "files", NULL};
static const char *const commits[] = {"close", "rename", NULL};
static const char *const tiers[] = {"local", "object", NULL};
static const char *const orders[] = {"none",         "key",    "numeric", "key-desc",
                                     "numeric-desc", "random", NULL};

#define KEY(field, spark, kind, text, default_value)                                               \
    .help = {#field, spark, text, default_value}, .type = (kind),                                  \
    .offset = offsetof(struct sfs_settings, field)

static const struct key keys[] = {
    {KEY(partitions, NULL, COUNT, "1 to 1048576", "200"), 1, SFS_MAX_PARTITIONS},
    {KEY(maps, NULL, COUNT, "1 to 1000000", NULL), 1, SFS_MAX_MAPS},
    {KEY(format, NULL, CHOICE, "tsv, csv, jsonl, pairs, framed or files", "tsv"),
     .choices = formats},
    {KEY(commit, NULL, CHOICE, "close or rename", "close"), .choices = commits},
    {KEY(delimiter, NULL, BYTE, "one byte, \\t or \\xHH; no line end or quote", NULL)},
    {KEY(escape, NULL, BYTE, "one byte or none; no line end", NULL)},
    {KEY(header, NULL, FLAG, "true or false", NULL)},
    {KEY(skip, NULL, COUNT, "lines to leave out at the start of each map", NULL), 0, INT32_MAX},
    {KEY(comment, NULL, FIELDS, "what starts a line to leave out, such as #", NULL)},
    {KEY(null, NULL, FIELDS, "what stands for no value, joined by commas, such as NA,NULL", NULL)},
    {KEY(output_header, NULL, FLAG, "true or false", NULL)},
    {KEY(list_empty, NULL, FLAG, "true or false", "false")},
    {KEY(key, NULL, FIELDS,
         "F[:numeric][:desc], joined by commas; F is a field's number or name, and 0 the record",
         "1")},
    {KEY(partitioner, NULL, FIELDS, "hash, spark, range, random, field:F or a plug-in's name",
         "hash")},
    {KEY(combine, NULL, FIELDS,
         "none, first, top:N, a plug-in, or a list of count, sum:F, avg:F, min:F[:text], "
         "max:F[:text]",
         "none")},
    {KEY(map_side_combine, NULL, FLAG, "true or false", "true")},
    {KEY(order, NULL, CHOICE, "none, key, numeric, key-desc, numeric-desc or random", NULL),
     .choices = orders},
    {KEY(order_by, NULL, FIELDS, "F[:numeric][:desc], joined by commas", NULL)},
    {KEY(seed, NULL, COUNT, "a whole number, for partitioner=random and order=random", NULL), 0,
     UINT64_MAX},
    {KEY(writer, "spark.shuffle.manager", NAME, "sort, hash or a plug-in's name", "sort")},
    {KEY(bypass_threshold, "spark.shuffle.sort.bypassMergeThreshold", COUNT, "0 to 2147483647",
         "200"),
     0, INT32_MAX},
    {KEY(consolidate, "spark.shuffle.consolidateFiles", FLAG, "true or false", "false")},
    {KEY(in_order, NULL, FLAG, "true or false; true if records come in partition order", NULL)},
    {KEY(compress, "spark.shuffle.compress", NAME, "lz4, zstd, none or a plug-in's name", "lz4")},
    {KEY(spill, "spark.shuffle.spill", FLAG, "true or false", "true")},
    {KEY(spill_compress, "spark.shuffle.spill.compress", FLAG, "true or false", "true")},
    {KEY(merge_fan_in, NULL, COUNT, "2 to 100", "64"), 2, 100},
    {KEY(max_record, NULL, SIZE, "a size from 1 to 1G", "16M"), 1, SFS_GIB},
    {KEY(sync, NULL, FLAG, "true or false", "true")},
    {KEY(replicas, NULL, COUNT, "1 to 3; how many nodes hold each map", NULL), 1,
     SFS_MOST_REPLICAS},
    {KEY(tier, NULL, CHOICE, "local, or object to keep each map in the object store too", NULL),
     .choices = tiers},
    {KEY(quota, NULL, SIZE, "a size; how much of the shuffle each node may store", NULL), 1,
     INT64_MAX},
    {.help = {"private", NULL, "true or false; true if only its owner and root may read it"},
     .type = FLAG,
     .offset = offsetof(struct sfs_settings, is_private)},
    {.help = {"ttl", NULL, "a time such as 90, 10m or 2h"},
     .type = DURATION,
     .offset = offsetof(struct sfs_settings, ttl_ms),
     .least = 1,
     .most = UINT64_MAX},
};

static const struct sfs_setting_help bound_help = {
    "bound", NULL, "for range: the last key of a partition; give one fewer than partitions"};

const struct sfs_setting_help *sfs_setting_help(size_t index)
{
    if (index < SFS_COUNT(keys))
        return &keys[index].help;
    return index == SFS_COUNT(keys) ? &bound_help : NULL;
}

static bool is_given(const struct sfs_settings *settings, size_t offset)
{
    for (size_t i = 0; i < SFS_COUNT(keys); i++)
        if (keys[i].offset == offset)
            return settings->given >> i & 1;
    return false;
}

static bool key_has_options(const struct sfs_settings *settings)
{
    for (struct sfs_slice rest = sfs_slice_of(settings->key), item; sfs_list_next(&rest, &item);)
        if (sfs_order_item_parse(item).field.length < item.length)
            return true;
    return false;
}

bool sfs_settings_have_field_options(const struct sfs_settings *settings)
{
    for (struct sfs_slice rest = sfs_slice_of(settings->combine), item;
         sfs_list_next(&rest, &item);)
        if (sfs_combine_item_parse(item, true).as_text)
            return true;
    return key_has_options(settings);
}

static bool implies_order(const struct sfs_settings *settings)
{
    return sfs_settings_combine(settings) || settings->order_by[0] ||
           (settings->edition > SFS_FIRST_EDITION && key_has_options(settings));
}

static void derive_defaults(struct sfs_settings *s)
{
    s->replicas = s->replicas ?: 1;
    s->delimiter_given = is_given(s, offsetof(struct sfs_settings, delimiter));
    if (!s->delimiter_given)
        s->delimiter = s->format == SFS_CSV ? ',' : '\t';
    if (!is_given(s, offsetof(struct sfs_settings, header)))
        s->header = s->format == SFS_CSV;
    if (!is_given(s, offsetof(struct sfs_settings, output_header)))
        s->output_header = s->header;
    if (!is_given(s, offsetof(struct sfs_settings, order)))
        s->order = implies_order(s) ? SFS_ORDER_KEY : SFS_ORDER_NONE;
    /* Where nothing reads the key, a record need not have a first field. */
    if (!is_given(s, offsetof(struct sfs_settings, key)))
        s->key[0] = sfs_settings_partition_randomly(s) && !sfs_settings_orders_keys(s) ? '0' : '1';
}

bool sfs_is_plugin_name(struct sfs_slice name)
{
    for (size_t i = 0; i < name.length; i++)
        if (!name.bytes[i] ||
            !(isalnum((unsigned char)name.bytes[i]) || strchr("_-.", name.bytes[i])))
            return false;
    return name.length > 0 && name.length < SFS_PLUGIN_NAME_SIZE;
}

void sfs_bound_escape(struct sfs_slice field, struct sfs_buffer *out)
{
    for (size_t i = 0; i < field.length; i++) {
        unsigned char byte = (unsigned char)field.bytes[i];
        if (byte < ' ' || byte == '\\' || byte >= 0x7f)
            sfs_buffer_printf(out, "\\x%02x", byte);
        else
            sfs_buffer_put(out, (char)byte);
    }
}

bool sfs_bound_unescape(struct sfs_slice field, struct sfs_buffer *out)
{
    for (size_t i = 0; i < field.length; i++) {
        const char *at = field.bytes + i;
        if (*at != '\\') {
            sfs_buffer_put(out, *at);
            continue;
        }
        if (field.length - i < 4 || at[1] != 'x' || !isxdigit((unsigned char)at[2]) ||
            !isxdigit((unsigned char)at[3]))
            return false;
        char digits[] = {at[2], at[3], '\0'};
        sfs_buffer_put(out, (char)strtoul(digits, NULL, 16));
        i += 3;
    }
    return true;
}

static bool is_word(struct sfs_slice value, const char *word)
{
    return value.length == strlen(word) && strncasecmp(value.bytes, word, value.length) == 0;
}

static bool parse_byte(const struct key *key, struct sfs_slice value, uint64_t *byte)
{
    bool is_escape = key->offset == offsetof(struct sfs_settings, escape);
    SFS_AUTO_BUFFER struct sfs_buffer decoded = {0};
    if (is_escape && is_word(value, "none")) {
        *byte = 0;
        return true;
    }
    if (value.length == 1)
        *byte = (unsigned char)value.bytes[0];
    else if (sfs_slice_is(value, "\\t") || is_word(value, "tab"))
        *byte = '\t';
    else if (sfs_bound_unescape(value, &decoded) && decoded.length == 1)
        *byte = (unsigned char)decoded.bytes[0];
    else
        return false;
    return *byte != '\n' && *byte != '\r' && (is_escape ? *byte != 0 : *byte != '"');
}

static bool parse_number(const struct key *key, struct sfs_slice value, uint64_t *number)
{
    if (key->type == BYTE)
        return parse_byte(key, value, number);
    if (key->type == CHOICE) {
        for (*number = 0; key->choices[*number]; ++*number)
            if (is_word(value, key->choices[*number]))
                return true;
        return false;
    }
    bool valid = key->type == COUNT  ? sfs_parse_count(value, number)
                 : key->type == SIZE ? sfs_parse_size(value, number)
                                     : sfs_parse_duration(value, number);
    return valid && *number >= key->least && *number <= key->most;
}

/* Spark's words for our names. */
static struct sfs_slice translate_name(const struct key *key, struct sfs_slice value)
{
    if (key->offset == offsetof(struct sfs_settings, writer))
        return is_word(value, "tungsten-sort") ? sfs_slice_of("sort") : value;
    if (is_word(value, "true"))
        return sfs_slice_of("lz4");
    return is_word(value, "false") ? sfs_slice_of("none") : value;
}

/* An empty value clears the field. */
static bool store(struct sfs_settings *settings, const struct key *key, struct sfs_slice value)
{
    void *field = (char *)settings + key->offset;
    if (key->type == FLAG) {
        if (value.length > 0 && !is_word(value, "true") && !is_word(value, "false"))
            return false;
        *(bool *)field = is_word(value, "true");
    } else if (key->type == NAME || key->type == FIELDS) {
        if (key->type == NAME)
            value = translate_name(key, value);
        if ((key->type == NAME && !sfs_is_plugin_name(value)) ||
            value.length >= SFS_FIELD_LIST_SIZE || memchr(value.bytes, '\0', value.length))
            return false;
        memcpy(field, value.bytes, value.length);
        ((char *)field)[value.length] = '\0';
    } else {
        uint64_t number = 0;
        if (value.length > 0 && !parse_number(key, value, &number))
            return false;
        *(uint64_t *)field = number;
    }
    return true;
}

static void restore_default(struct sfs_settings *settings, const struct key *key)
{
    (void)store(settings, key, sfs_slice_of(key->help.fallback ? key->help.fallback : ""));
    settings->given &= ~(UINT64_C(1) << (key - keys));
}

void sfs_settings_init(struct sfs_settings *settings)
{
    *settings = (struct sfs_settings){.edition = SFS_FIRST_EDITION};
    for (size_t i = 0; i < SFS_COUNT(keys); i++)
        restore_default(settings, &keys[i]);
    derive_defaults(settings);
}

void sfs_settings_free(struct sfs_settings *settings)
{
    sfs_buffer_free(&settings->bounds);
}

void sfs_settings_renew(struct sfs_settings *settings)
{
    settings->edition = SFS_SECOND_EDITION;
    derive_defaults(settings);
}

bool sfs_settings_hash_null_as_text(const struct sfs_settings *settings)
{
    return strcmp(settings->partitioner, "spark") == 0 &&
           (settings->null_as_text ||
            (settings->edition == SFS_FIRST_EDITION && settings->format == SFS_JSONL));
}

/* For what one command tells another, and users need not set. */
static int set_mark(bool *mark, struct sfs_slice name, struct sfs_slice value,
                    struct sfs_error *err)
{
    value = sfs_trim(value);
    if (value.length > 0 && !is_word(value, "true") && !is_word(value, "false"))
        return SFS_FAIL(err, EINVAL, "%.*s=%.*s: expected true or false", SFS_EXCERPT(name),
                        SFS_EXCERPT(value));
    *mark = is_word(value, "true");
    return 0;
}

static int set_edition(struct sfs_settings *settings, struct sfs_slice value, struct sfs_error *err)
{
    uint64_t edition;
    if (!sfs_parse_count(sfs_trim(value), &edition) || edition != SFS_SECOND_EDITION)
        return SFS_FAIL(err, EINVAL, "edition=%.*s: this release makes shuffles of edition %d",
                        SFS_EXCERPT(value), SFS_SECOND_EDITION);
    sfs_settings_renew(settings);
    return 0;
}

static int add_bound(struct sfs_settings *settings, struct sfs_slice value, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer decoded = {0};
    if (!sfs_bound_unescape(value, &decoded))
        return SFS_FAIL(err, EINVAL, "bound=%.*s: a backslash must start \\xHH (itself is \\x5c)",
                        SFS_EXCERPT(value));
    if (settings->bound_count + 1 >= SFS_MAX_PARTITIONS)
        return SFS_FAIL(err, EINVAL, "there are more bounds than a shuffle can have partitions");
    /* Printed as it is, a last CR would read back as part of the line end. */
    size_t plain = value.length - (value.length > 0 && value.bytes[value.length - 1] == '\r');
    sfs_buffer_append(&settings->bounds, value.bytes, plain);
    sfs_bound_escape(sfs_slice_after(value, plain), &settings->bounds);
    sfs_buffer_put(&settings->bounds, '\n');
    settings->bound_count++;
    return sfs_buffer_check(&settings->bounds, err);
}

static void clear_bounds(struct sfs_settings *settings)
{
    settings->bounds.length = 0;
    settings->bound_count = 0;
}

/* Keys that the first release lacks are left out while they have no effect. */
static bool is_as_if_unset(struct sfs_slice name, struct sfs_slice value)
{
    uint64_t count;
    if (!sfs_parse_count(value, &count))
        return (sfs_slice_is(name, "in_order") && is_word(value, "false")) ||
               (sfs_slice_is(name, "tier") && is_word(value, "local"));
    return count == 0 ? sfs_slice_is(name, "skip") || sfs_slice_is(name, "seed")
                      : count == 1 && sfs_slice_is(name, "replicas");
}

int sfs_settings_set(struct sfs_settings *settings, struct sfs_slice name, struct sfs_slice value,
                     struct sfs_error *err)
{
    if (memchr(value.bytes, '\n', value.length))
        return SFS_FAIL(err, EINVAL, "%.*s: a value cannot hold a newline", SFS_EXCERPT(name));
    if (sfs_slice_is(name, bound_help.name))
        return add_bound(settings, value, err);
    if (sfs_slice_is(name, "edition"))
        return set_edition(settings, value, err);
    if (sfs_slice_is(name, "null_as_text"))
        return set_mark(&settings->null_as_text, name, value, err);
    if (sfs_slice_is(name, "bounds_sampled"))
        return set_mark(&settings->bounds_sampled, name, value, err);
    for (const struct key *key = keys; key < keys + SFS_COUNT(keys); key++) {
        const char *spark_name = key->help.spark_name;
        if (!sfs_slice_is(name, key->help.name) && !(spark_name && sfs_slice_is(name, spark_name)))
            continue;
        if (key->type != BYTE || value.length > 1)
            value = sfs_trim(value);
        if (value.length == 0 || is_as_if_unset(name, value))
            restore_default(settings, key);
        else if (store(settings, key, value))
            settings->given |= UINT64_C(1) << (key - keys);
        else
            return SFS_FAIL(err, EINVAL, "%s=%.*s: expected %s", key->help.name, SFS_EXCERPT(value),
                            key->help.values);
        derive_defaults(settings);
        return 0;
    }
    return SFS_FAIL(err, EINVAL, "unknown setting '%.*s'", SFS_EXCERPT(name));
}

bool sfs_settings_take_privacy(struct sfs_settings *settings, bool *is_private)
{
    bool was_set = is_given(settings, offsetof(struct sfs_settings, is_private));
    if (was_set)
        *is_private = settings->is_private;
    sfs_settings_show_privacy(settings, false);
    return was_set;
}

void sfs_settings_show_privacy(struct sfs_settings *settings, bool is_private)
{
    struct sfs_error never;
    (void)sfs_settings_set(settings, sfs_slice_of("private"),
                           sfs_slice_of(is_private ? "true" : ""), &never);
}

int sfs_settings_apply(struct sfs_settings *settings, struct sfs_slice lines, struct sfs_error *err)
{
    bool bounds_replaced = false;
    for (struct sfs_slice line, name = {0}; sfs_split(&lines, '\n', &line);) {
        if (line.length > 0 && line.bytes[line.length - 1] == '\r')
            line.length--;
        struct sfs_slice trimmed = sfs_trim(line);
        if (trimmed.length == 0 || trimmed.bytes[0] == '#')
            continue;
        if (!sfs_split(&line, '=', &name) || !line.bytes)
            return SFS_FAIL(err, EINVAL, "'%.*s' is not a key=value line", SFS_EXCERPT(trimmed));
        name = sfs_trim(name);
        bool is_bound = sfs_slice_is(name, bound_help.name);
        if (is_bound && !bounds_replaced)
            clear_bounds(settings);
        bounds_replaced |= is_bound;
        bool was_range = strcmp(settings->partitioner, "range") == 0;
        SFS_TRY(sfs_settings_set(settings, name, line, err));
        if (was_range && strcmp(settings->partitioner, "range") != 0)
            clear_bounds(settings);
    }
    return 0;
}

static void print_number(const struct key *key, uint64_t number, struct sfs_buffer *out)
{
    if (key->type == CHOICE)
        sfs_buffer_printf(out, "%s", key->choices[number]);
    else if (key->type == BYTE && number == '\t')
        sfs_buffer_printf(out, "\\t");
    else if (key->type == BYTE && number == 0 &&
             key->offset == offsetof(struct sfs_settings, escape))
        sfs_buffer_printf(out, "none");
    else if (key->type == BYTE)
        sfs_buffer_printf(out, number > ' ' && number < 0x7f ? "%c" : "\\x%02x", (int)number);
    else if (key->type == SIZE && number % SFS_MIB == 0)
        sfs_buffer_printf(out, "%" PRIu64 "M", number / SFS_MIB);
    else if (key->type == DURATION && number % 1000 != 0)
        sfs_buffer_printf(out, "%" PRIu64 "ms", number);
    else
        sfs_buffer_printf(out, "%" PRIu64, key->type == DURATION ? number / 1000 : number);
}

/* Whether a key that was not set has a value worth showing. */
static bool has_default(const struct sfs_settings *settings, const struct key *key)
{
    if (key->offset == offsetof(struct sfs_settings, delimiter))
        return sfs_settings_delimited(settings);
    if (key->offset == offsetof(struct sfs_settings, escape))
        return settings->format == SFS_CSV;
    if (key->offset == offsetof(struct sfs_settings, in_order) ||
        key->offset == offsetof(struct sfs_settings, tier) ||
        key->offset == offsetof(struct sfs_settings, is_private))
        return false;
    return key->help.fallback || key->type == FLAG || key->type == CHOICE;
}

static void print_keys(const struct sfs_settings *settings, bool only_given, struct sfs_buffer *out)
{
    for (const struct key *key = keys; key < keys + SFS_COUNT(keys); key++) {
        if (!is_given(settings, key->offset) && (only_given || !has_default(settings, key)))
            continue;
        const void *field = (const char *)settings + key->offset;
        sfs_buffer_printf(out, "%s=", key->help.name);
        if (key->type == FLAG)
            sfs_buffer_printf(out, *(const bool *)field ? "true" : "false");
        else if (key->type == NAME || key->type == FIELDS)
            sfs_buffer_printf(out, "%s", (const char *)field);
        else
            print_number(key, *(const uint64_t *)field, out);
        sfs_buffer_put(out, '\n');
    }
    struct sfs_slice rest = sfs_buffer_slice(&settings->bounds), bound;
    for (size_t i = 0; i < settings->bound_count && sfs_split(&rest, '\n', &bound); i++) {
        sfs_buffer_printf(out, "%s=", bound_help.name);
        sfs_buffer_add(out, bound);
        sfs_buffer_put(out, '\n');
    }
}

void sfs_settings_print(const struct sfs_settings *settings, bool only_given,
                        struct sfs_buffer *out)
{
    if (only_given && settings->edition != SFS_FIRST_EDITION)
        sfs_buffer_printf(out, "edition=%" PRIu64 "\n", settings->edition);
    print_keys(settings, only_given, out);
    if (only_given ? settings->null_as_text : sfs_settings_hash_null_as_text(settings))
        sfs_buffer_printf(out, "null_as_text=true\n");
}

static bool mentions(const struct sfs_settings *settings, char byte)
{
    return strchr(settings->key, byte) || strchr(settings->order_by, byte) ||
           strchr(settings->combine, byte) || strchr(settings->partitioner, byte);
}

static bool orders_by_name_with_colon(const struct sfs_settings *settings)
{
    for (struct sfs_slice rest = sfs_slice_of(settings->order_by), item;
         sfs_list_next(&rest, &item);) {
        struct sfs_slice field = sfs_order_item_parse(item).field;
        if (memchr(field.bytes, ':', field.length))
            return true;
    }
    return false;
}

static bool has_repeats(const char *list)
{
    for (struct sfs_slice rest = sfs_slice_of(list), item; sfs_list_next(&rest, &item);)
        for (struct sfs_slice later = rest, other; sfs_list_next(&later, &other);)
            if (sfs_slice_equal(sfs_trim(item), sfs_trim(other)))
                return true;
    return false;
}

/* Whether a combined header may have to number a name. */
static bool may_repeat_titles(const struct sfs_settings *settings)
{
    if (!settings->output_header || !sfs_settings_combine(settings) ||
        strcmp(settings->combine, "first") == 0)
        return false;
    for (struct sfs_slice rest = sfs_slice_of(settings->key), name; sfs_list_next(&rest, &name);) {
        name = sfs_trim(name);
        struct sfs_slice start = {name.bytes, MIN(name.length, 4)};
        if (is_word(name, "count") || is_word(start, "sum_") || is_word(start, "min_") ||
            is_word(start, "max_"))
            return true;
    }
    return has_repeats(settings->key) || has_repeats(settings->combine);
}

static bool combines_in_a_later_way(const struct sfs_settings *settings)
{
    if (strcmp(settings->combine, "first") == 0)
        return settings->order_by[0];
    for (struct sfs_slice rest = sfs_slice_of(settings->combine), spelled;
         sfs_list_next(&rest, &spelled);) {
        struct sfs_combine_item item = sfs_combine_item_parse(spelled, false);
        if (item.operand.bytes &&
            (sfs_slice_is(item.name, "avg") || sfs_slice_is(item.name, "top")))
            return true;
    }
    return false;
}

bool sfs_settings_print_first_edition(const struct sfs_settings *settings, struct sfs_buffer *out)
{
    print_keys(settings, true, out);
    if (settings->skip || settings->comment[0] || settings->null[0] || settings->in_order ||
        settings->replicas > 1 || orders_by_name_with_colon(settings) ||
        combines_in_a_later_way(settings) || settings->seed || sfs_settings_random(settings))
        return false;
    if (settings->format == SFS_FILES || settings->quota || settings->tier != SFS_TIER_LOCAL)
        return false;
    if (settings->edition == SFS_FIRST_EDITION)
        return true;
    if (mentions(settings, '"') || may_repeat_titles(settings) ||
        sfs_settings_have_field_options(settings))
        return false;
    /* Whatever compares JSON keys, or hashes them as Spark does, can meet a null. */
    return settings->format != SFS_JSONL ||
           !(mentions(settings, '.') || sfs_settings_combine(settings) ||
             settings->order != SFS_ORDER_NONE || strcmp(settings->partitioner, "spark") == 0);
}

int sfs_settings_compare(const struct sfs_settings *present, const struct sfs_settings *wanted,
                         struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer present_text = {0};
    SFS_AUTO_BUFFER struct sfs_buffer wanted_text = {0};
    struct sfs_settings asked = *wanted;
    /* The release that made it chose other bounds from the same files. */
    if (wanted->bounds_sampled && present->edition == SFS_FIRST_EDITION) {
        asked.bounds = present->bounds;
        asked.bound_count = present->bound_count;
    }
    /* Whoever does not say takes the shuffle as it is. */
    bool is_private = present->is_private;
    (void)sfs_settings_take_privacy(&asked, &is_private);
    if (is_private != present->is_private)
        return SFS_FAIL(err, EEXIST, "it is %s; chmod changes that",
                        is_private ? "not private" : "private");
    sfs_settings_show_privacy(&asked, is_private);
    print_keys(present, false, &present_text);
    print_keys(&asked, false, &wanted_text);
    SFS_TRY(sfs_buffer_check(&present_text, err));
    SFS_TRY(sfs_buffer_check(&wanted_text, err));
    struct sfs_slice left = sfs_buffer_slice(&present_text), right = sfs_buffer_slice(&wanted_text);
    for (struct sfs_slice has, wants;
         sfs_split(&left, '\n', &has) && sfs_split(&right, '\n', &wants);)
        if (!sfs_slice_equal(has, wants))
            return SFS_FAIL(err, EEXIST, "it has '%.*s' where '%.*s' is asked for",
                            SFS_EXCERPT(has), SFS_EXCERPT(wants));
    /* A first-edition shuffle was made without asking for it. */
    if (present->edition != SFS_FIRST_EDITION && present->null_as_text != wanted->null_as_text)
        return SFS_FAIL(err, EEXIST, "it places null keys otherwise; see null_as_text and --like");
    return 0;
}

#include "record/recipe.h"

#include "base/text.h"
#include "codec/codec.h"
#include "model/field_list.h"
#include "model/plugins.h"
#include "record/combiner.h"
#include "record/format.h"
#include "record/partitioner.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

/* Leaves *name for the recipe to free. */
static int copy_name(struct sfs_slice spelled, bool unquotes, struct sfs_slice *name,
                     struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    if (unquotes)
        sfs_name_unquote(spelled, &text);
    else
        sfs_buffer_add(&text, spelled);
    SFS_TRY(sfs_buffer_check(&text, err));
    *name = (struct sfs_slice){sfs_slice_copy(sfs_buffer_slice(&text), err), text.length};
    return name->bytes ? 0 : -1;
}

static bool is_json_title_taken(const struct sfs_recipe *recipe, const struct sfs_column *column)
{
    for (const struct sfs_column *earlier = recipe->columns; earlier < column; earlier++)
        if (strcmp(earlier->json_title, column->json_title) == 0)
            return true;
    return false;
}

static int set_json_title(struct sfs_column *column, unsigned number, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer title = {0};
    sfs_buffer_printf(&title, number > 1 ? "%s_%u" : "%s", column->title, number);
    sfs_buffer_put(&title, '\0');
    SFS_TRY(sfs_buffer_check(&title, err));
    json_auto_t *text = sfs_json_text(title.bytes);
    free(column->json_title);
    column->json_title = json_dumps(text, JSON_ENCODE_ANY);
    return column->json_title ? 0 : SFS_FAIL_MEMORY(err);
}

static int set_title(const struct sfs_recipe *recipe, struct sfs_column *column, const char *prefix,
                     struct sfs_error *err)
{
    const char *field =
        !prefix[0] && sfs_slice_is(column->spelled, "0") ? "record" : column->name.bytes;
    if (asprintf(&column->title, "%s%s%s", prefix, prefix[0] && column->spelled.bytes ? "_" : "",
                 field) < 0) {
        column->title = NULL;
        return SFS_FAIL_MEMORY(err);
    }
    for (unsigned number = 1; number == 1 || is_json_title_taken(recipe, column); number++)
        SFS_TRY(set_json_title(column, number, err));
    return 0;
}

/* `spelled` is NULL for an aggregate that reads no field. */
static struct sfs_column *add_column(struct sfs_recipe *recipe, const char *setting, size_t *count,
                                     struct sfs_slice spelled, struct sfs_error *err)
{
    uint64_t number = 0;
    spelled = sfs_trim(spelled);
    bool by_name = !sfs_parse_count(spelled, &number);
    if (*count == SFS_MAX_FIELDS) {
        sfs_error_set(err, EINVAL, "%s: at most %d fields", setting, SFS_MAX_FIELDS);
    } else if (spelled.bytes && spelled.length == 0) {
        sfs_error_set(err, EINVAL, "%s: a field's number or name is missing", setting);
    } else if (!by_name && number > SFS_MAX_FIELD_NUMBER) {
        sfs_error_set(err, EINVAL, "%s: field numbers end at %d", setting, SFS_MAX_FIELD_NUMBER);
    } else {
        ++*count;
        struct sfs_column *column = &recipe->columns[recipe->column_count++];
        *column = (struct sfs_column){.setting = setting,
                                      .spelled = spelled,
                                      .by_name = by_name && spelled.bytes,
                                      .number = by_name ? 0 : (uint32_t)number};
        bool is_new = recipe->settings.edition > SFS_FIRST_EDITION;
        if (copy_name(spelled, is_new, &column->name, err) < 0)
            return NULL;
        column->may_be_path = is_new && memchr(column->name.bytes, '.', column->name.length);
        return column;
    }
    return NULL;
}

static int compile_key(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                       struct sfs_error *err)
{
    bool all_numeric =
        settings->order == SFS_ORDER_NUMERIC || settings->order == SFS_ORDER_NUMERIC_DESC;
    bool all_descending =
        settings->order == SFS_ORDER_KEY_DESC || settings->order == SFS_ORDER_NUMERIC_DESC;
    for (struct sfs_slice rest = sfs_slice_of(settings->key), spelled;
         sfs_list_next(&rest, &spelled);) {
        struct sfs_order_item item = {spelled};
        if (settings->edition > SFS_FIRST_EDITION)
            item = sfs_order_item_parse(spelled);
        if ((item.numeric || item.descending) && (all_numeric || all_descending))
            return SFS_FAIL(err, EINVAL,
                            "key=%s gives each field its own order, so order cannot give one to "
                            "all; leave order unset",
                            settings->key);
        struct sfs_column *column = add_column(recipe, "key", &recipe->key_count, item.field, err);
        if (!column)
            return -1;
        column->numeric = item.numeric || all_numeric;
        column->descending = item.descending || all_descending;
        recipe->unifies_numbers |= item.numeric;
        SFS_TRY(set_title(recipe, column, "", err));
    }
    return 0;
}

static int fail_combine(const struct sfs_settings *settings, struct sfs_error *err)
{
    return SFS_FAIL(
        err, EINVAL,
        "combine=%s: expected a list of count, sum:F, avg:F, min:F[:text] and max:F[:text], or "
        "alone first, top:N with N from 1, or a combiner loaded with --plugin",
        settings->combine);
}

static int compile_aggregates(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                              struct sfs_error *err)
{
    for (struct sfs_slice rest = sfs_slice_of(settings->combine), spelled;
         sfs_list_next(&rest, &spelled);) {
        struct sfs_combine_item item =
            sfs_combine_item_parse(spelled, settings->edition > SFS_FIRST_EDITION);
        enum sfs_combiner_input input = item.as_text         ? SFS_READS_TEXT
                                        : item.operand.bytes ? SFS_READS_NUMBER
                                                             : SFS_READS_NOTHING;
        const struct sfs_combiner *combiner = sfs_combiner_find(item.name, input);
        if (!combiner)
            return fail_combine(settings, err);
        struct sfs_column *column =
            add_column(recipe, "combine", &recipe->aggregate_count, item.operand, err);
        if (!column)
            return -1;
        recipe->combiners[recipe->combiner_count++] = combiner;
        SFS_TRY(set_title(recipe, column, combiner->name, err));
    }
    return 0;
}

static int compile_combine(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                           struct sfs_error *err)
{
    if (!sfs_settings_combine(settings))
        return 0;
    struct sfs_slice whole = sfs_slice_of(settings->combine);
    struct sfs_combine_item item = sfs_combine_item_parse(whole, false);
    if (item.operand.bytes && sfs_slice_is(item.name, "top")) {
        bool valid = sfs_parse_count(sfs_trim(item.operand), &recipe->most_per_key) &&
                     recipe->most_per_key > 0;
        return valid ? 0 : fail_combine(settings, err);
    }
    if (sfs_slice_is(whole, "first") && settings->order_by[0]) {
        recipe->most_per_key = 1;
        return 0;
    }
    const struct sfs_combiner *combiner = sfs_combiner_find(whole, SFS_READS_RECORD);
    if (!combiner && !sfs_combiner_find(whole, SFS_READS_NOTHING) &&
        (recipe->plugin_combiner = sfs_plugins_find(SFS_PLUGIN_COMBINER, settings->combine)))
        combiner = &sfs_combiner_of_plugin;
    if (!combiner)
        return compile_aggregates(recipe, settings, err);
    recipe->combiners[recipe->combiner_count++] = combiner;
    return 0;
}

/* A name may hold a colon, but these words after one are options gone wrong. */
static bool ends_like_option(struct sfs_slice field)
{
    static const char *const words[] = {"asc",     "ascending", "desc",   "descending",
                                        "reverse", "num",       "numeric"};
    field = sfs_trim(field);
    const char *colon = memrchr(field.bytes, ':', field.length);
    size_t length = colon ? (size_t)(field.bytes + field.length - colon - 1) : 0;
    for (size_t i = 0; colon && i < SFS_COUNT(words); i++)
        if (length == strlen(words[i]) && strncasecmp(colon + 1, words[i], length) == 0)
            return true;
    return false;
}

static int fail_order_by(const struct sfs_settings *settings, struct sfs_error *err)
{
    return SFS_FAIL(err, EINVAL, "order_by=%s: expected F[:numeric][:desc],...",
                    settings->order_by);
}

static int compile_order_by(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                            struct sfs_error *err)
{
    struct sfs_slice rest = sfs_slice_of(settings->order_by), spelled;
    while (settings->order_by[0] && sfs_list_next(&rest, &spelled)) {
        struct sfs_order_item item = sfs_order_item_parse(spelled);
        if (ends_like_option(item.field))
            return fail_order_by(settings, err);
        struct sfs_column *column =
            add_column(recipe, "order_by", &recipe->order_count, item.field, err);
        if (!column)
            return -1;
        column->numeric = item.numeric;
        column->descending = item.descending;
    }
    return 0;
}

static int compile_null(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                        struct sfs_error *err)
{
    struct sfs_slice rest = sfs_slice_of(settings->null), marker;
    while (settings->null[0] && sfs_list_next(&rest, &marker)) {
        if (recipe->null_count == SFS_MAX_FIELDS)
            return SFS_FAIL(err, EINVAL, "null: at most %d markers", SFS_MAX_FIELDS);
        SFS_TRY(
            copy_name(sfs_trim(marker), true, &recipe->null_markers[recipe->null_count++], err));
    }
    return 0;
}

static int compile_partitioner(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                               struct sfs_error *err)
{
    struct sfs_slice field = sfs_slice_of(settings->partitioner), name = {0};
    (void)sfs_split(&field, ':', &name);
    bool is_random = sfs_settings_partition_randomly(settings);
    if (is_random && sfs_plugins_find(SFS_PLUGIN_PARTITIONER, settings->partitioner))
        return SFS_FAIL(err, EINVAL,
                        "partitioner=random: a plug-in has that name too; rename it, or to use it "
                        "give it to `shufflefs create`, with settings that release 0.1 has");
    recipe->partitioner =
        is_random || !sfs_slice_is(name, "random") ? sfs_partitioner_find(name) : NULL;
    if (!recipe->partitioner && (recipe->plugin_partitioner = sfs_plugins_find(
                                     SFS_PLUGIN_PARTITIONER, settings->partitioner)))
        recipe->partitioner = &sfs_partitioner_of_plugin;
    if (!recipe->partitioner || recipe->partitioner->takes_field != (field.bytes != NULL))
        return SFS_FAIL(
            err, EINVAL,
            "partitioner=%s: expected hash, spark, range, random, field:F or a partitioner "
            "loaded with --plugin",
            settings->partitioner);
    size_t count = 0;
    return !field.bytes || add_column(recipe, "partitioner", &count, field, err) ? 0 : -1;
}

static int compile_values(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                          struct sfs_error *err)
{
    recipe->format = sfs_format_of(settings->format);
    if (!(recipe->codec = sfs_codec_find(settings->compress, err)))
        return -1;
    SFS_TRY(compile_key(recipe, settings, err));
    SFS_TRY(compile_combine(recipe, settings, err));
    SFS_TRY(compile_order_by(recipe, settings, err));
    SFS_TRY(compile_null(recipe, settings, err));
    return compile_partitioner(recipe, settings, err);
}

static int check_column(const struct sfs_settings *settings, const struct sfs_column *column,
                        struct sfs_error *err)
{
    bool lacks_names = settings->format != SFS_JSONL && !settings->header;
    if (column->by_name && lacks_names && strcmp(column->setting, "order_by") == 0 &&
        memchr(column->name.bytes, ':', column->name.length))
        return fail_order_by(settings, err);
    if (column->by_name && lacks_names)
        return SFS_FAIL(err, EINVAL,
                        "%s: the field name '%.*s' needs header=true or format=jsonl; or give its "
                        "number",
                        column->setting, SFS_EXCERPT(column->spelled));
    if (settings->format == SFS_PAIRS && column->number > 2)
        return SFS_FAIL(err, EINVAL, "%s: format=pairs has only fields 1 and 2", column->setting);
    return 0;
}

static const char *format_conflict(const struct sfs_recipe *recipe)
{
    const struct sfs_settings *s = &recipe->settings;
    if (s->header && !sfs_settings_delimited(s))
        return "header=true needs format=tsv or csv";
    if (s->delimiter != '\t' && !sfs_settings_delimited(s))
        return "delimiter needs format=tsv or csv";
    if ((s->skip || s->comment[0]) && !recipe->format->text)
        return "skip and comment need format=tsv, csv or jsonl";
    if (s->escape && s->format != SFS_CSV)
        return "escape needs format=csv";
    if (s->escape && s->escape == s->delimiter)
        return "escape and delimiter must differ";
    if (s->format == SFS_FRAMED && (sfs_recipe_computes(recipe) || strcmp(s->key, "1") != 0 ||
                                    strcmp(s->partitioner, "hash") != 0))
        return "format=framed names its own partitions and has no fields, so it takes no key, "
               "partitioner, combine or order";
    if (s->format == SFS_FILES &&
        (sfs_recipe_computes(recipe) || strcmp(s->key, "1") != 0 ||
         strcmp(s->partitioner, "hash") != 0 || strcmp(s->writer, "sort") != 0))
        return "format=files keeps files as the engine has partitioned them, so it takes no key, "
               "partitioner, combine, order or writer";
    return NULL;
}

static bool is_whole_record(const struct sfs_column *column)
{
    return !column->by_name && column->number == 0;
}

static const char *combine_conflict(const struct sfs_recipe *recipe)
{
    const struct sfs_settings *s = &recipe->settings;
    if (recipe->aggregate_count == 0)
        return NULL;
    if (s->format == SFS_PAIRS &&
        (recipe->aggregate_count > 1 || recipe->key_count > 1 || recipe->columns[0].number != 1))
        return "format=pairs holds one key and one value, so combine takes key=1 and one of "
               "count, sum:2, avg:2, min:2 and max:2";
    if (sfs_settings_delimited(s) &&
        (isalnum((int)s->delimiter) || (s->delimiter && strchr("+-._", (int)s->delimiter))))
        return "combine writes numbers, which this delimiter would split";
    for (size_t i = 0; i < recipe->key_count; i++)
        if (recipe->key_count > 1 && is_whole_record(&recipe->columns[i]))
            return "with combine, key=0 stands alone";
    for (size_t i = 0; i < recipe->aggregate_count; i++)
        if (recipe->combiners[i]->input == SFS_READS_TEXT &&
            (is_whole_record(recipe->columns) ||
             is_whole_record(&recipe->columns[recipe->key_count + i])))
            return "min:F:text and max:F:text need single fields, so neither F nor key can be 0";
    return NULL;
}

static const char *other_conflict(const struct sfs_recipe *recipe)
{
    const struct sfs_settings *s = &recipe->settings;
    if (s->output_header && !s->header)
        return "output_header=true needs header=true";
    if (s->consolidate && strcmp(s->writer, "hash") != 0)
        return "consolidate=true needs writer=hash";
    if (recipe->order_count > 0 && recipe->combiner_count > 0)
        return "this combine makes one record of all that a key has, so order_by has nothing to "
               "order; "
               "it goes with combine=first and top:N";
    if (recipe->order_count > 0 && !sfs_settings_orders_keys(s))
        return "order_by orders within a key, so order cannot be none or random";
    if (sfs_settings_random(s) && sfs_recipe_combines(recipe))
        return "combine needs the records of a key together, so partitioner and order cannot be "
               "random; shuffle its result in a second job";
    if (s->seed && !sfs_settings_random(s))
        return "seed needs partitioner=random or order=random";
    if (s->bound_count > 0 && strcmp(s->partitioner, "range") != 0)
        return "bound needs partitioner=range";
    return NULL;
}

static int compile(struct sfs_recipe *recipe, struct sfs_slice text, struct sfs_error *err)
{
    SFS_TRY(sfs_settings_apply(&recipe->settings, text, err));
    SFS_TRY(compile_values(recipe, &recipe->settings, err));
    const char *conflict = format_conflict(recipe)    ?:
                           combine_conflict(recipe) ?:
                                                    other_conflict(recipe);
    if (conflict)
        return SFS_FAIL(err, EINVAL, "%s", conflict);
    for (size_t i = 0; i < recipe->column_count; i++)
        SFS_TRY(check_column(&recipe->settings, &recipe->columns[i], err));
    return recipe->partitioner->prepare ? recipe->partitioner->prepare(recipe, err) : 0;
}

static struct sfs_recipe *allocate(struct sfs_error *err)
{
    struct sfs_recipe *recipe = sfs_calloc(1, sizeof *recipe, err);
    if (recipe) {
        recipe->references = 1;
        sfs_settings_init(&recipe->settings);
    }
    return recipe;
}

struct sfs_recipe *sfs_recipe_new(struct sfs_slice settings_text, struct sfs_error *err)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = allocate(err);
    return recipe && compile(recipe, settings_text, err) == 0 ? SFS_TAKE(recipe) : NULL;
}

int sfs_recipe_check_values(const struct sfs_settings *settings, struct sfs_error *err)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = allocate(err);
    return recipe ? compile_values(recipe, settings, err) : -1;
}

int sfs_recipe_refuse_absent_key(const struct sfs_recipe *recipe, size_t key_index,
                                 struct sfs_error *err)
{
    return SFS_FAIL(err, EINVAL,
                    "no record has the field '%.*s', which key names, so all would share one key; "
                    "make the shuffle again with a key that they have",
                    SFS_EXCERPT(recipe->columns[key_index].spelled));
}

struct sfs_recipe *sfs_recipe_retain(struct sfs_recipe *recipe)
{
    recipe->references++;
    return recipe;
}

void sfs_recipe_release(struct sfs_recipe *recipe)
{
    if (!recipe || --recipe->references > 0)
        return;
    for (size_t i = 0; i < recipe->column_count; i++) {
        free((void *)recipe->columns[i].name.bytes);
        free(recipe->columns[i].title);
        free(recipe->columns[i].json_title);
    }
    for (size_t i = 0; i < recipe->null_count; i++)
        free((void *)recipe->null_markers[i].bytes);
    sfs_settings_free(&recipe->settings);
    sfs_buffer_free(&recipe->bound_bytes);
    free(recipe->bounds);
    free(recipe->bound_prefixes);
    free(recipe);
}

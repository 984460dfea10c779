#include "record/recipe.h"

#include "base/text.h"
#include "codec/codec.h"
#include "model/plugins.h"
#include "record/combiner.h"
#include "record/format.h"
#include "record/partitioner.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

static int set_title(struct sfs_column *column, const char *prefix, struct sfs_error *err)
{
    struct sfs_slice field = column->spelled.bytes ? column->spelled : sfs_slice_of("");
    if (!prefix[0] && sfs_slice_is(field, "0"))
        field = sfs_slice_of("record");
    if (asprintf(&column->title, "%s%s%.*s", prefix, prefix[0] && field.length ? "_" : "",
                 (int)field.length, field.bytes) < 0) {
        column->title = NULL;
        return SFS_FAIL_MEMORY(err);
    }
    json_t *text = sfs_json_text(column->title);
    column->json_title = json_dumps(text, JSON_ENCODE_ANY);
    json_decref(text);
    return column->json_title ? 0 : SFS_FAIL_MEMORY(err);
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
                                      .number = (uint32_t)number};
        return column;
    }
    return NULL;
}

static int compile_key(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                       struct sfs_error *err)
{
    for (struct sfs_slice rest = sfs_slice_of(settings->key), item; sfs_split(&rest, ',', &item);) {
        struct sfs_column *column = add_column(recipe, "key", &recipe->key_count, item, err);
        if (!column)
            return -1;
        column->numeric =
            settings->order == SFS_ORDER_NUMERIC || settings->order == SFS_ORDER_NUMERIC_DESC;
        column->descending =
            settings->order == SFS_ORDER_KEY_DESC || settings->order == SFS_ORDER_NUMERIC_DESC;
        SFS_TRY(set_title(column, "", err));
    }
    return 0;
}

static int compile_combine(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                           struct sfs_error *err)
{
    if (!sfs_settings_combine(settings))
        return 0;
    struct sfs_slice rest = sfs_slice_of(settings->combine), field, name = {0};
    const struct sfs_combiner *combiner = sfs_combiner_find(rest);
    if (!combiner &&
        (recipe->plugin_combiner = sfs_plugins_find(SFS_PLUGIN_COMBINER, settings->combine)))
        combiner = &sfs_combiner_of_plugin;
    if (combiner && combiner->input == SFS_READS_RECORD) {
        recipe->combiners[recipe->combiner_count++] = combiner;
        return 0;
    }
    while (sfs_split(&rest, ',', &field)) {
        (void)sfs_split(&field, ':', &name);
        combiner = sfs_combiner_find(sfs_trim(name));
        if (!combiner || combiner->input != (field.bytes ? SFS_READS_FIELD : SFS_READS_NOTHING))
            return SFS_FAIL(err, EINVAL,
                            "combine=%s: expected a list of count, sum:F, min:F and max:F, or "
                            "alone first or a combiner loaded with --plugin",
                            settings->combine);
        struct sfs_column *column =
            add_column(recipe, "combine", &recipe->aggregate_count, field, err);
        if (!column)
            return -1;
        recipe->combiners[recipe->combiner_count++] = combiner;
        SFS_TRY(set_title(column, combiner->name, err));
    }
    return 0;
}

static int compile_order_by(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                            struct sfs_error *err)
{
    struct sfs_slice rest = sfs_slice_of(settings->order_by), options, word = {0};
    while (settings->order_by[0] && sfs_split(&rest, ',', &options)) {
        (void)sfs_split(&options, ':', &word);
        struct sfs_column *column = add_column(recipe, "order_by", &recipe->order_count, word, err);
        if (!column)
            return -1;
        while (sfs_split(&options, ':', &word)) {
            if (sfs_slice_is(sfs_trim(word), "numeric"))
                column->numeric = true;
            else if (sfs_slice_is(sfs_trim(word), "desc"))
                column->descending = true;
            else
                return SFS_FAIL(err, EINVAL, "order_by=%s: expected F[:numeric][:desc],...",
                                settings->order_by);
        }
    }
    return 0;
}

static int compile_partitioner(struct sfs_recipe *recipe, const struct sfs_settings *settings,
                               struct sfs_error *err)
{
    struct sfs_slice field = sfs_slice_of(settings->partitioner), name = {0};
    (void)sfs_split(&field, ':', &name);
    recipe->partitioner = sfs_partitioner_find(name);
    if (!recipe->partitioner && (recipe->plugin_partitioner = sfs_plugins_find(
                                     SFS_PLUGIN_PARTITIONER, settings->partitioner)))
        recipe->partitioner = &sfs_partitioner_of_plugin;
    if (!recipe->partitioner || recipe->partitioner->takes_field != (field.bytes != NULL))
        return SFS_FAIL(err, EINVAL,
                        "partitioner=%s: expected hash, spark, range, field:F or a partitioner "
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
    return compile_partitioner(recipe, settings, err);
}

static int check_column(const struct sfs_settings *settings, const struct sfs_column *column,
                        struct sfs_error *err)
{
    if (column->by_name && settings->format != SFS_JSONL && !settings->header)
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
    if (s->escape && s->format != SFS_CSV)
        return "escape needs format=csv";
    if (s->escape && s->escape == s->delimiter)
        return "escape and delimiter must differ";
    if (s->format == SFS_FRAMED && (sfs_recipe_computes(recipe) || strcmp(s->key, "1") != 0 ||
                                    strcmp(s->partitioner, "hash") != 0))
        return "format=framed names its own partitions and has no fields, so it takes no key, "
               "partitioner, combine or order";
    return NULL;
}

static const char *combine_conflict(const struct sfs_recipe *recipe)
{
    const struct sfs_settings *s = &recipe->settings;
    if (recipe->aggregate_count == 0)
        return NULL;
    if (s->format == SFS_PAIRS && (recipe->aggregate_count > 1 || strcmp(s->key, "1") != 0))
        return "format=pairs holds one key and one value, so combine takes key=1 and one of "
               "count, sum:2, min:2 and max:2";
    if (sfs_settings_delimited(s) &&
        (isalnum((int)s->delimiter) || (s->delimiter && strchr("+-._", (int)s->delimiter))))
        return "combine writes numbers, which this delimiter would split";
    for (size_t i = 0; i < recipe->key_count; i++)
        if (recipe->key_count > 1 && !recipe->columns[i].by_name && recipe->columns[i].number == 0)
            return "with combine, key=0 stands alone";
    return NULL;
}

static const char *other_conflict(const struct sfs_recipe *recipe)
{
    const struct sfs_settings *s = &recipe->settings;
    if (s->output_header && !s->header)
        return "output_header=true needs header=true";
    if (s->consolidate && strcmp(s->writer, "hash") != 0)
        return "consolidate=true needs writer=hash";
    if (recipe->order_count > 0 && sfs_settings_combine(s))
        return "combine leaves one record of each key, so order_by has nothing to order; drop one "
               "of them";
    if (recipe->order_count > 0 && s->order == SFS_ORDER_NONE)
        return "order_by orders within a key, so order cannot be none";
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
        free(recipe->columns[i].title);
        free(recipe->columns[i].json_title);
    }
    sfs_settings_free(&recipe->settings);
    sfs_buffer_free(&recipe->bound_bytes);
    free(recipe->bounds);
    free(recipe->bound_prefixes);
    free(recipe);
}

/* What a recipe holds. Formats, partitioners and combiners read it, and recipe.h puts it together
 * from them. */
#pragma once

#include "base/text.h"
#include "model/settings.h"
#include "record/batch.h"
#include "shufflefs_plugin.h"

#include <stdatomic.h>

enum { SFS_MAX_COLUMNS = 3 * SFS_MAX_FIELDS + 1 };

/* A field that the settings mention. Unused for `count`, which reads none. */
struct sfs_column {
    const char *setting;      /* which one mentions it */
    struct sfs_slice spelled; /* as it does; NULL if unused */
    struct sfs_slice name;    /* without its quotes; the recipe owns it */
    bool by_name, may_be_path;
    uint32_t number; /* 0 is the whole record */
    bool numeric, descending;
    char *title;      /* its name in a combined record's header */
    char *json_title; /* the same as a JSON string */
};

struct sfs_recipe {
    atomic_uint references;
    struct sfs_settings settings;
    const struct sfs_format *format;
    const struct shufflefs_codec *codec;

    /* The key fields, then one for each aggregate, then those of order_by, then field:F's. */
    struct sfs_column columns[SFS_MAX_COLUMNS];
    size_t key_count, aggregate_count, order_count, column_count;

    /* Either aggregates, one for each column, or a single combiner of whole records. */
    const struct sfs_combiner *combiners[SFS_MAX_FIELDS];
    size_t combiner_count;
    const struct shufflefs_combiner *plugin_combiner;
    /* In place of combiners: records are sorted, and so many of each key are kept. Or 0. */
    uint64_t most_per_key;
    /* Whether numeric key fields are compared and placed by value alone, so that 1.0 is 1. */
    bool unifies_numbers;

    struct sfs_slice null_markers[SFS_MAX_FIELDS]; /* the recipe owns them */
    size_t null_count;

    const struct sfs_partitioner *partitioner;
    const struct shufflefs_partitioner *plugin_partitioner;
    struct sfs_buffer bound_bytes;
    struct sfs_slice *bounds; /* as sort keys */
    uint64_t *bound_prefixes;
};

/* Whether the setting `null` lists this value, outer spaces aside. */
static inline bool sfs_is_null_marker(const struct sfs_recipe *recipe, struct sfs_slice value)
{
    for (size_t i = 0; i < recipe->null_count; i++)
        if (sfs_slice_equal(sfs_trim(value), recipe->null_markers[i]))
            return true;
    return false;
}

/* Whether JSON's null is one thing and the text "null" another. */
static inline bool sfs_recipe_has_json_null(const struct sfs_recipe *recipe)
{
    return recipe->settings.format == SFS_JSONL && recipe->settings.edition > SFS_FIRST_EDITION;
}

/* Whether the field stands for no value, where it is read as text. */
static inline bool sfs_is_null_text(const struct sfs_recipe *recipe, const struct sfs_field *field)
{
    return sfs_slice_is(recipe->settings.format == SFS_JSONL ? field->source : field->value,
                        "null");
}

/* Whether the scanner gives the column's value in the one spelling that equal numbers share, and
 * empty for no value. */
static inline bool sfs_is_unified_key(const struct sfs_recipe *recipe, size_t column)
{
    return recipe->unifies_numbers && column < recipe->key_count && recipe->columns[column].numeric;
}

static inline bool sfs_recipe_combines(const struct sfs_recipe *recipe)
{
    return recipe->combiner_count > 0 || recipe->most_per_key > 0;
}

/* Whether a partition is more than its blocks one after another. */
static inline bool sfs_recipe_computes(const struct sfs_recipe *recipe)
{
    return sfs_recipe_combines(recipe) || recipe->settings.order != SFS_ORDER_NONE;
}

static inline bool sfs_recipe_combines_maps(const struct sfs_recipe *recipe)
{
    return sfs_recipe_combines(recipe) && recipe->settings.map_side_combine;
}

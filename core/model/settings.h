/* A shuffle's settings, to and from `key=value` lines. This checks each value by itself; whether
 * they fit together, and whether named plug-ins exist, is for sfs_recipe to say. */
#pragma once

#include "base/buffer.h"

enum {
    SFS_MAX_PARTITIONS = 1 << 20,
    SFS_MAX_MAPS = 1000000,
    SFS_PLUGIN_NAME_SIZE = 64,
    SFS_FIELD_LIST_SIZE = 1024,
    SFS_MAX_FIELDS = 16, /* in each of key, order_by and combine */
    SFS_MAX_FIELD_NUMBER = 65535,
};
#define SFS_MAX_SETTINGS_TEXT (32 * SFS_MIB)

enum sfs_format_id { SFS_TSV, SFS_CSV, SFS_JSONL, SFS_PAIRS, SFS_FRAMED, SFS_FILES };
enum sfs_commit_mode { SFS_COMMIT_CLOSE, SFS_COMMIT_RENAME };
enum sfs_tier { SFS_TIER_LOCAL, SFS_TIER_OBJECT };
enum sfs_order {
    SFS_ORDER_NONE,
    SFS_ORDER_KEY,
    SFS_ORDER_NUMERIC,
    SFS_ORDER_KEY_DESC,
    SFS_ORDER_NUMERIC_DESC,
    SFS_ORDER_RANDOM
};

/* A shuffle keeps the meaning that its settings had when it was made. The second edition has JSON
 * paths and options after the fields of key, min and max, tells a JSON null from the text "null",
 * and reads blank lines as the header suggests. */
enum sfs_edition { SFS_FIRST_EDITION = 1, SFS_SECOND_EDITION = 2 };

/* Every field holds its effective value. Numbers are all 64 bits, so that one table fills them. */
struct sfs_settings {
    uint64_t given; /* a bit for each key that was set, so that defaults can follow others */
    uint64_t edition;
    uint64_t partitions, maps /* 0: unset */, format, commit, order, seed, replicas, tier;
    uint64_t delimiter, escape /* 0: none */;
    uint64_t skip, bypass_threshold, merge_fan_in, max_record, ttl_ms, quota /* 0: unset */;
    bool delimiter_given; /* else each map may have its own */
    bool null_as_text;    /* see sfs_settings_hash_null_as_text */
    bool bounds_sampled;  /* said in a request to create, and never printed */
    bool header, output_header, list_empty, map_side_combine;
    bool in_order, consolidate, spill, spill_compress, sync, is_private;
    char key[SFS_FIELD_LIST_SIZE], order_by[SFS_FIELD_LIST_SIZE], combine[SFS_FIELD_LIST_SIZE];
    char partitioner[SFS_FIELD_LIST_SIZE], null[SFS_FIELD_LIST_SIZE], comment[SFS_FIELD_LIST_SIZE];
    char writer[SFS_PLUGIN_NAME_SIZE], compress[SFS_PLUGIN_NAME_SIZE];
    struct sfs_buffer bounds; /* escaped, each followed by a newline */
    size_t bound_count;
};

struct sfs_setting_help {
    const char *name, *spark_name, *values;
    const char *fallback; /* the default; NULL if unset, or if it follows other keys */
};

void sfs_settings_init(struct sfs_settings *settings);
void sfs_settings_free(struct sfs_settings *settings);
#define SFS_AUTO_SETTINGS SFS_AUTO(sfs_settings_free)

/* Marks the settings as those of a new shuffle. Text that names no edition is of the first. */
void sfs_settings_renew(struct sfs_settings *settings);

/* Whether key, min or max has an option, which the first edition takes for part of a name. */
bool sfs_settings_have_field_options(const struct sfs_settings *settings);

/* Whether partitioner=spark places a null as the text "null". JSON shuffles of the first edition
 * do, and so must those that are joined with one. */
bool sfs_settings_hash_null_as_text(const struct sfs_settings *settings);

/* `private` can change after the others are fixed, so the tracker keeps it apart. The first takes
 * it out, leaving *is_private alone and returning false unless it was set. The second shows it. */
bool sfs_settings_take_privacy(struct sfs_settings *settings, bool *is_private);
void sfs_settings_show_privacy(struct sfs_settings *settings, bool is_private);

/* An empty value restores the default. Each `bound` adds one. EINVAL changes nothing. */
int sfs_settings_set(struct sfs_settings *settings, struct sfs_slice name, struct sfs_slice value,
                     struct sfs_error *err);
/* Applies lines, skipping blank ones and #comments. Bounds among them replace the earlier ones. */
int sfs_settings_apply(struct sfs_settings *settings, struct sfs_slice lines,
                       struct sfs_error *err);

/* Appends the keys that were set, or else all that apply. Either text can be applied again. */
void sfs_settings_print(const struct sfs_settings *settings, bool only_given,
                        struct sfs_buffer *out);

/* Appends the keys that were set, for a node that knows only the first edition. False if that
 * node would refuse them, or compute other partitions from them. */
bool sfs_settings_print_first_edition(const struct sfs_settings *settings, struct sfs_buffer *out);

/* EEXIST, naming the first difference, unless they have the same effect. */
int sfs_settings_compare(const struct sfs_settings *present, const struct sfs_settings *wanted,
                         struct sfs_error *err);

/* The keys in order; NULL after the last. */
const struct sfs_setting_help *sfs_setting_help(size_t index);

/* A bound is its key fields, escaped and joined by tabs. */
void sfs_bound_escape(struct sfs_slice field, struct sfs_buffer *out);
bool sfs_bound_unescape(struct sfs_slice field, struct sfs_buffer *out);

bool sfs_is_plugin_name(struct sfs_slice name);

static inline bool sfs_settings_combine(const struct sfs_settings *settings)
{
    return strcmp(settings->combine, "none") != 0;
}

/* In the first edition that name is a plug-in's. */
static inline bool sfs_settings_partition_randomly(const struct sfs_settings *settings)
{
    return settings->edition != SFS_FIRST_EDITION && strcmp(settings->partitioner, "random") == 0;
}

static inline bool sfs_settings_random(const struct sfs_settings *settings)
{
    return sfs_settings_partition_randomly(settings) || settings->order == SFS_ORDER_RANDOM;
}

static inline bool sfs_settings_orders_keys(const struct sfs_settings *settings)
{
    return settings->order != SFS_ORDER_NONE && settings->order != SFS_ORDER_RANDOM;
}

static inline bool sfs_settings_delimited(const struct sfs_settings *settings)
{
    return settings->format == SFS_TSV || settings->format == SFS_CSV;
}

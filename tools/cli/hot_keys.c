/* Each of the largest partitions is read twice: to find the keys that may be heavy, and then to
 * count those exactly. A key is known by its hash and its first bytes, so its length costs nothing.
 */
#include "hot_keys.h"

#include "client.h"
#include "command.h"
#include "heavy_hitters.h"
#include "stored_keys.h"

#include "base/hash.h"
#include "base/io.h"

#include <inttypes.h>

enum { LARGEST = 3, MOST_KEYS = 5, SHOWN_BYTES = 200, LEAST_PERCENT = 1 };

struct amount {
    uint64_t bytes, records;
};

struct partition {
    uint32_t number;
    struct amount size;
};

/* Many short records make a partition slow, as few long ones do. */
struct survey {
    struct partition by_bytes[LARGEST], by_records[LARGEST], smallest;
    struct amount all;
};

static void rank(struct partition top[LARGEST], struct partition next, bool by_bytes)
{
    for (size_t i = 0; i < LARGEST; i++)
        if (by_bytes ? next.size.bytes > top[i].size.bytes
                     : next.size.records > top[i].size.records) {
            memmove(top + i + 1, top + i, (LARGEST - i - 1) * sizeof *top);
            top[i] = next;
            return;
        }
}

static uint64_t number_in(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

/* Parses one entry at a time, since a million as one tree take hundreds of MiB. */
static int survey_partitions(const char *job, struct survey *survey, struct sfs_error *err)
{
    static const char opening[] = "\"partitions\": [";
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_read_in(job, "status", &text, err));
    struct sfs_slice rest = sfs_buffer_slice(&text);
    const char *list = memmem(rest.bytes, rest.length, opening, strlen(opening));
    if (!list)
        return SFS_FAIL(err, EINVAL, "its status gives no sizes of partitions");
    rest = sfs_slice_between(list, rest.bytes + rest.length);
    for (uint32_t number = 0;; number++) {
        const char *start = memchr(rest.bytes, '{', rest.length);
        if (!start)
            return 0;
        rest = sfs_slice_between(start, rest.bytes + rest.length);
        json_error_t outcome;
        json_auto_t *entry = json_loadb(rest.bytes, rest.length, JSON_DISABLE_EOF_CHECK, &outcome);
        if (!entry)
            return SFS_FAIL(err, EINVAL, "status is not JSON: %s", outcome.text);
        rest = sfs_slice_after(rest, (size_t)outcome.position);
        struct partition next = {number, {number_in(entry, "bytes"), number_in(entry, "records")}};
        rank(survey->by_bytes, next, true);
        rank(survey->by_records, next, false);
        if (number == 0 || next.size.bytes < survey->smallest.size.bytes)
            survey->smallest = next;
        survey->all.bytes += next.size.bytes;
        survey->all.records += next.size.records;
    }
}

struct candidate {
    struct amount size;
    uint64_t weight;
    json_t *fields;
    bool is_cut;
};

struct census {
    const struct sfs_recipe *recipe;
    uint64_t mean_record; /* is added to each length, so that records weigh as much as bytes */
    struct amount size;
    struct sfs_heavy_hitters hitters;
    struct candidate candidates[SFS_HITTER_SLOTS];
};

static void free_census(struct census *census)
{
    for (size_t i = 0; i < SFS_HITTER_SLOTS; i++)
        json_decref(census->candidates[i].fields);
    free(census);
}
SFS_DEFINE_SCOPED(census, free_census)

static int find_candidates(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    (void)err;
    struct census *census = context;
    for (size_t i = 0; i < batch->count; i++)
        sfs_heavy_hitters_add(&census->hitters,
                              sfs_hash(batch->keys[i].bytes, batch->keys[i].length),
                              batch->records[i].length + census->mean_record);
    return 0;
}

static json_t *printable_text(struct sfs_slice value)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    sfs_text_printable(&text, value);
    sfs_buffer_put(&text, '\0');
    return text.failed ? NULL : sfs_json_text(text.bytes);
}

static int name_candidate(const struct sfs_recipe *recipe, const struct sfs_field *fields,
                          struct candidate *candidate, struct sfs_error *err)
{
    candidate->fields = json_array();
    for (const struct sfs_field *field = fields; field < fields + recipe->key_count; field++) {
        struct sfs_slice shown = {field->value.bytes,
                                  MIN(field->value.length, SHOWN_BYTES / recipe->key_count)};
        candidate->is_cut |= shown.length < field->value.length;
        bool is_null = recipe->settings.format == SFS_JSONL &&
                       (field->source.length == 0 || sfs_is_null_text(recipe, field));
        if (json_array_append_new(candidate->fields,
                                  is_null ? json_null() : printable_text(shown)) < 0)
            return SFS_FAIL_MEMORY(err);
    }
    return 0;
}

static int count_candidates(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct census *census = context;
    for (size_t i = 0; i < batch->count; i++) {
        size_t length = batch->records[i].length;
        census->size.bytes += length;
        census->size.records++;
        ssize_t slot = sfs_heavy_hitters_find(
            &census->hitters, sfs_hash(batch->keys[i].bytes, batch->keys[i].length));
        if (slot < 0)
            continue;
        struct candidate *candidate = &census->candidates[slot];
        candidate->size.bytes += length;
        candidate->size.records++;
        candidate->weight += length + census->mean_record;
        if (!candidate->fields)
            SFS_TRY(name_candidate(census->recipe, sfs_batch_fields(batch, i), candidate, err));
    }
    return 0;
}

static int heaviest_first(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;
    return (left->weight < right->weight) - (left->weight > right->weight);
}

static bool is_hot(struct amount key, struct amount partition)
{
    return key.records > 0 && (key.records * 100 >= partition.records * LEAST_PERCENT ||
                               key.bytes * 100 >= partition.bytes * LEAST_PERCENT);
}

/* Maps may have committed since the whole was measured. */
static double share(uint64_t part, uint64_t whole)
{
    return part < whole ? (double)part / (double)whole : 1;
}

static json_t *describe_partition(const struct sfs_stored_keys *keys, struct partition partition,
                                  struct amount all, struct sfs_error *err)
{
    SFS_AUTO(free_census_scoped) struct census *census = sfs_calloc(1, sizeof *census, err);
    if (!census)
        return NULL;
    census->recipe = keys->recipe;
    census->mean_record = partition.size.bytes / MAX(partition.size.records, 1);
    if (sfs_stored_keys_read(keys, partition.number, find_candidates, census, err) < 0 ||
        sfs_stored_keys_read(keys, partition.number, count_candidates, census, err) < 0)
        return NULL;
    qsort(census->candidates, SFS_HITTER_SLOTS, sizeof *census->candidates, heaviest_first);
    json_t *hot = json_array();
    json_auto_t *described = json_pack("{sI sI sI so}", "partition", (json_int_t)partition.number,
                                       "bytes", (json_int_t)census->size.bytes, "records",
                                       (json_int_t)census->size.records, "keys", hot);
    bool failed = !described;
    for (size_t i = 0; !failed && i < SFS_HITTER_SLOTS && json_array_size(hot) < MOST_KEYS; i++) {
        const struct candidate *key = &census->candidates[i];
        if (is_hot(key->size, census->size))
            failed = json_array_append_new(
                hot,
                json_pack("{sO sb sI sI sf sf}", "key", key->fields, "cut", key->is_cut, "bytes",
                          (json_int_t)key->size.bytes, "records", (json_int_t)key->size.records,
                          "share_of_bytes", share(key->size.bytes, all.bytes), "share_of_records",
                          share(key->size.records, all.records)));
    }
    if (failed)
        (void)SFS_FAIL_MEMORY(err);
    return failed ? NULL : SFS_TAKE(described);
}

static int describe_largest(const struct sfs_stored_keys *keys, const struct survey *survey,
                            json_t *partitions, struct sfs_error *err)
{
    for (size_t i = 0; i < 2 * (size_t)LARGEST; i++) {
        struct partition next = i < LARGEST ? survey->by_bytes[i] : survey->by_records[i - LARGEST];
        bool skips = next.size.bytes == 0;
        for (size_t done = 0; done < json_array_size(partitions); done++)
            skips |= number_in(json_array_get(partitions, done), "partition") == next.number;
        if (skips)
            continue;
        json_t *described = describe_partition(keys, next, survey->all, err);
        if (!described)
            return SFS_FAIL_WITHIN(err, "partition %" PRIu32, next.number);
        if (json_array_append_new(partitions, described) < 0)
            return SFS_FAIL_MEMORY(err);
    }
    return 0;
}

static int print_key(const json_t *key, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer name = {0};
    const json_t *field;
    size_t index;
    json_array_foreach (json_object_get(key, "key"), index, field)
        sfs_buffer_printf(&name, json_is_null(field) ? "%s%s" : "%s'%s'", index ? ", " : "",
                          json_string_value(field) ?: "null");
    SFS_TRY(sfs_buffer_check(&name, err));
    sfs_print_line("%7.1f%% %12" PRIu64 " %6.1f%% %10s  %.*s%s",
                   100 * json_real_value(json_object_get(key, "share_of_records")),
                   number_in(key, "records"),
                   100 * json_real_value(json_object_get(key, "share_of_bytes")),
                   sfs_size_text(number_in(key, "bytes")).text, (int)name.length, name.bytes,
                   json_is_true(json_object_get(key, "cut")) ? " (cut short)" : "");
    return 0;
}

static int print_report(const char *job, const json_t *report, struct sfs_error *err)
{
    const json_t *partitions = json_object_get(report, "partitions"), *partition;
    sfs_print_line("%s: %" PRIu64 " records, %s", job, number_in(report, "records"),
                   sfs_size_text(number_in(report, "bytes")).text);
    if (json_array_size(partitions) == 0)
        return 0;
    if (json_is_true(json_object_get(report, "combined")))
        sfs_print_line("these are the records that are left after each map has combined its own");
    sfs_print_line("%8s %12s %7s %10s  %s", "of all", "records", "of all", "bytes", "key");
    size_t index;
    json_array_foreach (partitions, index, partition) {
        const json_t *keys = json_object_get(partition, "keys");
        sfs_print_line("partition %" PRIu64 ": %" PRIu64 " records, %s%s",
                       number_in(partition, "partition"), number_in(partition, "records"),
                       sfs_size_text(number_in(partition, "bytes")).text,
                       json_array_size(keys) ? "" : "; no key stands out");
        for (size_t i = 0; i < json_array_size(keys); i++)
            SFS_TRY(print_key(json_array_get(keys, i), err));
    }
    return 0;
}

int sfs_print_hot_keys(const char *job, bool as_json, struct sfs_error *err)
{
    struct survey survey = {0};
    SFS_TRY(survey_partitions(job, &survey, err));
    SFS_AUTO(sfs_stored_keys_close) struct sfs_stored_keys keys = {0};
    SFS_TRY(sfs_stored_keys_open(&keys, job, err));
    if (survey.all.bytes > 0)
        SFS_TRY(sfs_stored_keys_prepare(&keys, survey.smallest.number, err));
    json_auto_t *report =
        json_pack("{sI sI sb s[]}", "bytes", (json_int_t)survey.all.bytes, "records",
                  (json_int_t)survey.all.records, "combined", keys.maps_combine, "partitions");
    if (!report)
        return SFS_FAIL_MEMORY(err);
    SFS_TRY(describe_largest(&keys, &survey, json_object_get(report, "partitions"), err));
    if (!as_json)
        return print_report(job, report, err);
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_json_dump(SFS_TAKE(report), &text, err));
    return sfs_write_all(STDOUT_FILENO, sfs_buffer_slice(&text), "the output", err);
}

#include "record/partitioner.h"

#include "base/text.h"
#include "record/keys.h"
#include "record/scanner.h"

#include <inttypes.h>
/* Keys are short, so a call into the library would cost as much as hashing them. */
#define XXH_INLINE_ALL
#include <xxhash.h>

static struct sfs_slice join_key(const struct sfs_recipe *recipe, const struct sfs_field *fields,
                                 struct sfs_buffer *out)
{
    out->length = 0;
    for (size_t i = 0; i < recipe->key_count; i++) {
        char length[4];
        sfs_store_be32(length, (uint32_t)fields[i].value.length);
        sfs_buffer_append(out, length, sizeof length);
        sfs_buffer_add(out, fields[i].value);
    }
    return sfs_buffer_slice(out);
}

/* XXH3 has code of its own for 4 to 8 bytes and for 9 to 16, and keys often fall on both sides. So
 * that the choice is not mispredicted for each, they are first listed by the code that they take.
 */
static __attribute__((flatten)) void hash_keys(const struct sfs_slice *keys, size_t stride,
                                               size_t count, uint64_t *hashes)
{
    enum { SHORT, MEDIUM, OTHER, KINDS };
    uint16_t listed[KINDS][SFS_BATCH_SIZE];
    size_t shorts = 0, mediums = 0, others = 0;
    for (size_t i = 0; i < count; i++) {
        size_t length = keys[i * stride].length;
        listed[SHORT][shorts] = listed[MEDIUM][mediums] = listed[OTHER][others] = (uint16_t)i;
        shorts += length - 4 <= 8 - 4;
        mediums += length - 9 <= 16 - 9;
        others = i + 1 - shorts - mediums;
    }
    const size_t counts[KINDS] = {shorts, mediums, others};
    for (int kind = 0; kind < KINDS; kind++)
        for (const uint16_t *i = listed[kind]; i < listed[kind] + counts[kind]; i++)
            hashes[*i] = XXH3_64bits(keys[*i * stride].bytes, keys[*i * stride].length);
}

static void take_remainders(const uint64_t *hashes, size_t count, uint64_t divisor, uint32_t *rests)
{
#ifdef __SIZEOF_INT128__
    /* Multiplying by the inverse is much quicker than dividing. The quotient is at most 1 low. */
    const uint64_t inverse = UINT64_MAX / divisor;
    for (size_t i = 0; i < count; i++) {
        uint64_t rest =
            hashes[i] - (uint64_t)((unsigned __int128)hashes[i] * inverse >> 64) * divisor;
        rests[i] = (uint32_t)MIN(rest, rest - divisor);
    }
#else
    for (size_t i = 0; i < count; i++)
        rests[i] = (uint32_t)(hashes[i] % divisor);
#endif
}

static void assign_keys_by_hash(const struct sfs_recipe *recipe, const struct sfs_slice *keys,
                                size_t count, uint32_t *partitions)
{
    uint64_t hashes[SFS_BATCH_SIZE];
    hash_keys(keys, 1, count, hashes);
    take_remainders(hashes, count, recipe->settings.partitions, partitions);
}

static int assign_by_hash(const struct sfs_recipe *recipe, struct sfs_batch *batch,
                          struct sfs_error *err)
{
    enum { SLICES_PER_FIELD = sizeof(struct sfs_field) / sizeof(struct sfs_slice) };
    if (recipe->settings.partitions == 1) {
        memset(batch->partitions, 0, batch->count * sizeof *batch->partitions);
        return 0;
    }
    if (recipe->key_count == 1)
        hash_keys(&batch->fields->value, batch->columns * SLICES_PER_FIELD, batch->count,
                  batch->hashes);
    else
        for (size_t i = 0; i < batch->count; i++) {
            struct sfs_slice key =
                join_key(recipe, sfs_batch_fields(batch, i), &batch->encoded_keys);
            batch->hashes[i] = XXH3_64bits(key.bytes, key.length);
        }
    take_remainders(batch->hashes, batch->count, recipe->settings.partitions, batch->partitions);
    batch->hashed = true;
    return sfs_buffer_check(&batch->encoded_keys, err);
}

static uint32_t rotate(uint32_t value, int bits)
{
    return value << bits | value >> (32 - bits);
}

static uint32_t murmur_round(uint32_t hash, uint32_t word)
{
    return rotate(hash ^ rotate(word * 0xcc9e2d51U, 15) * 0x1b873593U, 13) * 5 + 0xe6546b64U;
}

/* Murmur3, but each byte of the tail is sign-extended and gets a round of its own. */
int32_t sfs_spark_hash(struct sfs_slice text, int32_t seed)
{
    uint32_t hash = (uint32_t)seed;
    size_t at = 0;
    for (; at + 4 <= text.length; at += 4)
        hash = murmur_round(hash, sfs_load_le32(text.bytes + at));
    for (; at < text.length; at++)
        hash = murmur_round(hash, (((uint32_t)(uint8_t)text.bytes[at]) ^ 0x80U) - 0x80U);
    hash ^= (uint32_t)text.length;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return (int32_t)(hash ^ hash >> 16);
}

static __attribute__((cold, noinline)) bool is_null(const struct sfs_recipe *recipe, size_t column,
                                                    const struct sfs_field *field)
{
    if (sfs_is_unified_key(recipe, column))
        return field->value.length == 0;
    return (sfs_recipe_has_json_null(recipe) && sfs_slice_is(field->source, "null")) ||
           sfs_is_null_marker(recipe, field->value);
}

/* Spark leaves the hash as it is for a null. */
static int assign_as_spark(const struct sfs_recipe *recipe, struct sfs_batch *batch,
                           struct sfs_error *err)
{
    (void)err;
    int32_t partitions = (int32_t)recipe->settings.partitions;
    bool has_nulls =
        sfs_recipe_has_json_null(recipe) || recipe->null_count > 0 || recipe->unifies_numbers;
    bool as_text = has_nulls && sfs_settings_hash_null_as_text(&recipe->settings);
    for (size_t i = 0; i < batch->count; i++) {
        const struct sfs_field *fields = sfs_batch_fields(batch, i);
        int32_t hash = 42;
        for (size_t field = 0; field < recipe->key_count; field++)
            if (!has_nulls || !is_null(recipe, field, &fields[field]))
                hash = sfs_spark_hash(fields[field].value, hash);
            else if (as_text)
                hash = sfs_spark_hash(sfs_slice_of("null"), hash);
        batch->partitions[i] = (uint32_t)((hash % partitions + partitions) % partitions);
    }
    return 0;
}

static int encode_bound(struct sfs_recipe *recipe, struct sfs_slice bound, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer values = {0};
    if (!sfs_buffer_room(&values, bound.length + 1))
        return SFS_FAIL_MEMORY(err);
    struct sfs_field fields[SFS_MAX_FIELDS] = {0};
    size_t count = 0;
    for (struct sfs_slice escaped; sfs_split(&bound, '\t', &escaped); count++) {
        if (count == recipe->key_count)
            return SFS_FAIL(err, EINVAL, "it has more fields than the key; a tab within is \\x09");
        size_t start = values.length;
        (void)sfs_bound_unescape(escaped, &values);
        fields[count].value = sfs_slice_after(sfs_buffer_slice(&values), start);
    }
    return sfs_key_encode(recipe, fields, count, &recipe->bound_bytes, err);
}

static int prepare_range(struct sfs_recipe *recipe, struct sfs_error *err)
{
    const struct sfs_settings *settings = &recipe->settings;
    size_t count = settings->bound_count;
    if (count != settings->partitions - 1)
        return SFS_FAIL(err, EINVAL,
                        "partitioner=range with partitions=%" PRIu64 " needs %" PRIu64
                        " bound lines and has %zu; create --sample FILE finds them",
                        settings->partitions, settings->partitions - 1, count);
    if (!(recipe->bounds = sfs_calloc(count, sizeof *recipe->bounds, err)) ||
        !(recipe->bound_prefixes = sfs_calloc(count + 1, sizeof *recipe->bound_prefixes, err)))
        return -1;
    struct sfs_slice rest = sfs_buffer_slice(&settings->bounds), bound;
    for (size_t i = 0; i < count && sfs_split(&rest, '\n', &bound); i++) {
        size_t start = recipe->bound_bytes.length;
        if (encode_bound(recipe, bound, err) < 0)
            return SFS_FAIL_WITHIN(err, "bound=%.*s", SFS_EXCERPT(bound));
        recipe->bounds[i].length = recipe->bound_bytes.length - start;
    }
    const char *next = sfs_buffer_slice(&recipe->bound_bytes).bytes;
    for (size_t i = 0; i < count; next += recipe->bounds[i++].length) {
        recipe->bounds[i].bytes = next;
        recipe->bound_prefixes[i] = sfs_slice_prefix(recipe->bounds[i]);
        if (i > 0 && sfs_slice_compare(recipe->bounds[i - 1], recipe->bounds[i]) > 0)
            return SFS_FAIL(err, EINVAL, "bound %zu comes before bound %zu in this order", i + 1,
                            i);
    }
    recipe->bound_prefixes[count] = UINT64_MAX;
    return 0;
}

/* The first bound at or after `low` that is not below the key. */
static size_t search_bounds(const struct sfs_recipe *recipe, size_t low, struct sfs_slice key)
{
    for (size_t high = recipe->settings.bound_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (sfs_slice_compare(recipe->bounds[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int assign_by_range(const struct sfs_recipe *recipe, struct sfs_batch *batch,
                           struct sfs_error *err)
{
    SFS_TRY(sfs_keys_build(recipe, SFS_KEY_RANGE, batch, err));
    const uint64_t *bounds = recipe->bound_prefixes;
    const size_t count = batch->count;
    uint64_t prefixes[SFS_BATCH_SIZE];
    uint32_t *found = batch->partitions;
    for (size_t i = 0; i < count; i++) {
        prefixes[i] = sfs_slice_prefix(batch->keys[i]);
        found[i] = 0;
    }
    /* All searches take each step together and without branches, so their loads overlap. */
    for (uint32_t span = (uint32_t)recipe->settings.partitions; span > 1; span -= span / 2)
        for (size_t i = 0; i < count; i++)
            found[i] += (span / 2) & -(uint32_t)(bounds[found[i] + span / 2 - 1] < prefixes[i]);
    for (size_t i = 0; i < count; i++)
        if (bounds[found[i]] == prefixes[i])
            found[i] = (uint32_t)search_bounds(recipe, found[i], batch->keys[i]);
    return 0;
}

static int assign_by_field(const struct sfs_recipe *recipe, struct sfs_batch *batch,
                           struct sfs_error *err)
{
    size_t column = recipe->column_count - 1;
    for (size_t i = 0; i < batch->count; i++) {
        struct sfs_slice value = sfs_trim(sfs_batch_fields(batch, i)[column].value);
        uint64_t partition;
        if (!sfs_parse_count(value, &partition) || partition >= recipe->settings.partitions) {
            sfs_error_set(err, EINVAL, "'%.*s' is not a whole number below partitions=%" PRIu64,
                          SFS_EXCERPT(value), recipe->settings.partitions);
            return sfs_fail_in_field(recipe, column, batch->lines[i], err);
        }
        batch->partitions[i] = (uint32_t)partition;
    }
    return 0;
}

static int assign_by_lot(const struct sfs_recipe *recipe, struct sfs_batch *batch,
                         struct sfs_error *err)
{
    (void)err;
    take_remainders(batch->lots, batch->count, recipe->settings.partitions, batch->partitions);
    return 0;
}

static int assign_by_plugin(const struct sfs_recipe *recipe, struct sfs_batch *batch,
                            struct sfs_error *err)
{
    const struct shufflefs_partitioner *plugin = recipe->plugin_partitioner;
    uint32_t partitions = (uint32_t)recipe->settings.partitions;
    for (size_t i = 0; i < batch->count; i++) {
        struct shufflefs_bytes key[SFS_MAX_FIELDS];
        for (size_t field = 0; field < recipe->key_count; field++) {
            struct sfs_slice value = sfs_batch_fields(batch, i)[field].value;
            key[field] = (struct shufflefs_bytes){value.bytes, value.length};
        }
        batch->partitions[i] = plugin->partition(key, recipe->key_count, partitions);
        if (batch->partitions[i] >= partitions) {
            sfs_error_set(err, EINVAL, "partitioner=%s chose partition %u of %u", plugin->name,
                          batch->partitions[i], partitions);
            return sfs_fail_at(recipe, batch->lines[i], err);
        }
    }
    return 0;
}

const struct sfs_partitioner sfs_partitioner_of_plugin = {.assign = assign_by_plugin};

const struct sfs_partitioner *sfs_partitioner_find(struct sfs_slice name)
{
    static const struct sfs_partitioner built_in[] = {
        {.name = "hash", .assign = assign_by_hash, .assign_keys = assign_keys_by_hash},
        {.name = "spark", .assign = assign_as_spark},
        {.name = "range", .prepare = prepare_range, .assign = assign_by_range},
        {.name = "random", .takes_lots = true, .assign = assign_by_lot},
        {.name = "field", .takes_field = true, .assign = assign_by_field},
    };
    for (size_t i = 0; i < SFS_COUNT(built_in); i++)
        if (sfs_slice_is(name, built_in[i].name))
            return &built_in[i];
    return NULL;
}

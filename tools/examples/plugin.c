/* An example plug-in, with one extension of each kind:
 *
 *   shufflefs mount DIR --plugin example_plugin.so
 *   shufflefs create DIR/job --partitioner initial --combine longest --compress rle \
 *       --writer buckets --map-side-combine false
 */
#include <shufflefs_plugin.h>

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Keys that start with the same byte share a partition. */
static uint32_t partition_by_initial(const struct shufflefs_bytes *key, size_t fields,
                                     uint32_t partitions)
{
    (void)fields;
    return key[0].length > 0 ? (unsigned char)key[0].bytes[0] % partitions : 0;
}

/* Ties go to the earlier record, which keeps this associative. */
static ptrdiff_t keep_longest(struct shufflefs_bytes earlier, struct shufflefs_bytes later,
                              char *out, size_t capacity)
{
    struct shufflefs_bytes longest = later.length > earlier.length ? later : earlier;
    if (longest.length <= capacity)
        memcpy(out, longest.bytes, longest.length);
    return (ptrdiff_t)longest.length;
}

/* Run-length encoding: pairs of a count and a byte. */
static size_t rle_bound(size_t raw_length)
{
    return 2 * raw_length;
}

static size_t rle_encode(const char *raw, size_t raw_length, char *stored)
{
    size_t length = 0;
    for (size_t at = 0; at < raw_length;) {
        size_t run = 1;
        while (run < UCHAR_MAX && at + run < raw_length && raw[at + run] == raw[at])
            run++;
        stored[length++] = (char)run;
        stored[length++] = raw[at];
        at += run;
    }
    return length;
}

static int rle_decode(const char *stored, size_t stored_length, char *raw, size_t raw_length)
{
    size_t length = 0;
    for (size_t at = 0; at + 1 < stored_length; at += 2) {
        size_t run = (unsigned char)stored[at];
        if (run > raw_length - length)
            return -1;
        memset(raw + length, stored[at + 1], run);
        length += run;
    }
    return stored_length % 2 == 0 && length == raw_length ? 0 : -1;
}

/* A writer that holds the whole map in memory, as one list for each partition. */
struct record {
    struct record *next;
    size_t length;
    char bytes[];
};

struct buckets {
    uint32_t count;
    struct bucket {
        struct record *first, *last;
    } items[];
};

static void *buckets_open(uint32_t partitions)
{
    struct buckets *buckets = calloc(1, sizeof *buckets + partitions * sizeof(struct bucket));
    if (buckets)
        buckets->count = partitions;
    return buckets;
}

static int buckets_add(void *state, uint32_t partition, struct shufflefs_bytes record)
{
    struct record *copy = malloc(sizeof *copy + record.length);
    if (!copy)
        return -ENOMEM;
    copy->next = NULL;
    copy->length = record.length;
    memcpy(copy->bytes, record.bytes, record.length);

    struct bucket *bucket = &((struct buckets *)state)->items[partition];
    if (bucket->last)
        bucket->last->next = copy;
    else
        bucket->first = copy;
    bucket->last = copy;
    return 0;
}

static int buckets_finish(void *state, shufflefs_emit_fn *emit, void *sink)
{
    const struct buckets *buckets = state;
    for (uint32_t partition = 0; partition < buckets->count; partition++)
        for (const struct record *at = buckets->items[partition].first; at; at = at->next) {
            int result = emit(sink, partition, (struct shufflefs_bytes){at->bytes, at->length});
            if (result < 0)
                return result;
        }
    return 0;
}

static void buckets_close(void *state)
{
    struct buckets *buckets = state;
    for (uint32_t partition = 0; partition < buckets->count; partition++)
        for (struct record *at = buckets->items[partition].first, *next; at; at = next) {
            next = at->next;
            free(at);
        }
    free(buckets);
}

static const struct shufflefs_partitioner partitioners[] = {{"initial", partition_by_initial}, {0}};
static const struct shufflefs_combiner combiners[] = {{"longest", keep_longest}, {0}};
static const struct shufflefs_codec codecs[] = {{"rle", rle_bound, rle_encode, rle_decode}, {0}};
static const struct shufflefs_map_writer writers[] = {
    {"buckets", buckets_open, buckets_add, buckets_finish, buckets_close}, {0}};

const struct shufflefs_plugin shufflefs_plugin = {
    .version = SHUFFLEFS_PLUGIN_VERSION,
    .partitioners = partitioners,
    .combiners = combiners,
    .codecs = codecs,
    .writers = writers,
};

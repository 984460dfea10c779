#include "etcd/series.h"

#include "base/wire.h"

#include <inttypes.h>
#include <stdio.h>

/* A value is one of these, a piece of a batch, and a checksum. */
enum { LAST_PIECE = 0, MORE_FOLLOWS = 1 };
/* So few of the longest values fit one reply. */
enum { FEWEST_KEYS_IN_PAGE = 8, MOST_KEYS_IN_PAGE = 4096 };

struct reading {
    struct sfs_series *series;
    sfs_batch_fn *visit;
    void *context;
    uint64_t number;         /* of the key that must come next */
    struct sfs_buffer batch; /* its pieces so far */
    size_t longest_in_page;
};

struct sfs_series_key sfs_series_key(const struct sfs_series *series, uint64_t number)
{
    struct sfs_series_key key;
    (void)snprintf(key.name, sizeof key.name, "%s/%016" PRIx64, series->folder, number);
    return key;
}

int sfs_series_append(struct sfs_series *series, struct sfs_slice batch, struct sfs_error *err)
{
    while (batch.length > 0) {
        size_t length = MIN(batch.length, SFS_SERIES_LONGEST_PIECE);
        SFS_AUTO_BUFFER struct sfs_buffer value = {0};
        sfs_buffer_put(&value, length < batch.length ? MORE_FOLLOWS : LAST_PIECE);
        sfs_buffer_append(&value, batch.bytes, length);
        sfs_checksum_append(&value, 0);
        SFS_TRY(sfs_buffer_check(&value, err));
        struct sfs_series_key key = sfs_series_key(series, series->next);
        SFS_TRY(sfs_term_write(series->term,
                               &(struct sfs_etcd_write){key.name, sfs_buffer_slice(&value)}, err));
        series->next++;
        batch = sfs_slice_after(batch, length);
    }
    return 0;
}

static int take_pair(struct reading *reading, const json_t *pair, struct sfs_error *err)
{
    struct sfs_series *series = reading->series;
    struct sfs_series_key key = sfs_series_key(series, reading->number++);
    json_auto_t *expected = sfs_etcd_key(series->etcd, key.name);
    if (!expected)
        return SFS_FAIL_MEMORY(err);
    if (!json_equal(expected, json_object_get(pair, "key")))
        return SFS_FAIL(err, EIO, "the key '%s' is missing", key.name);
    SFS_AUTO_BUFFER struct sfs_buffer decoded = {0};
    SFS_TRY(sfs_etcd_bytes_in(pair, "value", &decoded, err));
    struct sfs_slice value = sfs_buffer_slice(&decoded);
    if (!sfs_checksum_strip(&value) || value.length == 0)
        return SFS_FAIL(err, EIO, "the key '%s' is damaged", key.name);
    reading->longest_in_page = MAX(reading->longest_in_page, value.length);
    sfs_buffer_add(&reading->batch, sfs_slice_after(value, 1));
    SFS_TRY(sfs_buffer_check(&reading->batch, err));
    if (value.bytes[0] == MORE_FOLLOWS)
        return 0;
    if (reading->visit(reading->context, sfs_buffer_slice(&reading->batch), err) < 0)
        return SFS_FAIL_WITHIN(err, "in the key '%s'", key.name);
    reading->batch.length = 0;
    series->next = reading->number;
    return 0;
}

/* Returns 1 if there are more. Nobody else writes during the term, so pages need not share a
 * revision, which a compaction could take away. */
static int read_page(struct reading *reading, uint64_t end, size_t keys, struct sfs_error *err)
{
    struct sfs_series *series = reading->series;
    struct sfs_etcd *etcd = series->etcd;
    json_t *request = json_pack("{so so so}", "key",
                                sfs_etcd_key(etcd, sfs_series_key(series, reading->number).name),
                                "range_end", sfs_etcd_key(etcd, sfs_series_key(series, end).name),
                                "limit", sfs_etcd_number((int64_t)keys));
    struct sfs_wait wait = sfs_term_wait(series->term);
    json_auto_t *reply = sfs_etcd_call(etcd, "/v3/kv/range", request, &wait, err);
    if (!reply)
        return -1;
    reading->longest_in_page = 0;
    const json_t *pair;
    size_t index;
    json_array_foreach (json_object_get(reply, "kvs"), index, pair)
        SFS_TRY(take_pair(reading, pair, err));
    return index > 0 && json_is_true(json_object_get(reply, "more"));
}

static void free_reading(struct reading *reading)
{
    sfs_buffer_free(&reading->batch);
}

int sfs_series_read(struct sfs_series *series, uint64_t end, sfs_batch_fn *visit, void *context,
                    struct sfs_error *err)
{
    SFS_AUTO(free_reading) struct reading reading = {series, visit, context, series->next};
    /* etcd limits a page by keys and not by bytes, so each is sized by the one before it. */
    for (size_t keys = FEWEST_KEYS_IN_PAGE; reading.number < end;) {
        int more = read_page(&reading, end, keys, err);
        if (more == 0)
            break;
        if (more < 0 && (err->code != EFBIG || keys == FEWEST_KEYS_IN_PAGE))
            return -1;
        keys = more < 0 ? keys / 8
                        : MIN(4 * keys, SFS_ETCD_LONGEST_REPLY / 2 / (reading.longest_in_page + 1));
        keys = MIN(MAX(keys, FEWEST_KEYS_IN_PAGE), MOST_KEYS_IN_PAGE);
    }
    if (end != SFS_SERIES_NO_END && series->next != end)
        return SFS_FAIL(err, EIO, "the key '%s' is missing",
                        sfs_series_key(series, reading.number).name);
    return 0;
}

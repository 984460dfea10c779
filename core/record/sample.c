#include "record/sample.h"

#include "base/hash.h"
#include "record/keys.h"

#define MOST_BYTES (128 * SFS_MIB)

/* In `text`: the sort key, then the bound that spells it. */
struct candidate {
    size_t start, key_length, bound_length;
    uint64_t lot; /* random; it stays while this is at most the sample's highest_lot */
};

struct sfs_sample {
    struct sfs_recipe *recipe;
    struct sfs_buffer text;
    struct candidate *candidates;
    size_t count, capacity, most_bytes;
    uint64_t seen, one_in, highest_lot;
};

struct sfs_sample *sfs_sample_new(const struct sfs_settings *settings, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    sfs_settings_print(settings, true, &text);
    sfs_buffer_printf(&text, "partitions=1\n");
    SFS_AUTO_SAMPLE struct sfs_sample *sample = sfs_calloc(1, sizeof *sample, err);
    if (!sample || sfs_buffer_check(&text, err) < 0 ||
        !(sample->recipe = sfs_recipe_new(sfs_buffer_slice(&text), err)))
        return NULL;
    sample->highest_lot = UINT64_MAX;
    sample->most_bytes = MOST_BYTES;
    return SFS_TAKE(sample);
}

void sfs_sample_limit(struct sfs_sample *sample, size_t most_bytes)
{
    sample->most_bytes = most_bytes;
}

void sfs_sample_free(struct sfs_sample *sample)
{
    if (!sample)
        return;
    sfs_recipe_release(sample->recipe);
    sfs_buffer_free(&sample->text);
    free(sample->candidates);
    free(sample);
}

static int collect(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct sfs_sample *sample = context;
    SFS_TRY(sfs_keys_build(sample->recipe, SFS_KEY_RANGE, batch, err));
    for (size_t i = 0; i < batch->count; i++) {
        uint64_t chance = sfs_mix(++sample->seen), lot = sfs_mix(chance);
        if (sample->count > 0 && (chance % sample->one_in != 0 || lot > sample->highest_lot))
            continue;
        SFS_TRY(SFS_GROW(sample->candidates, sample->capacity, sample->count, err));
        struct candidate *candidate = &sample->candidates[sample->count++];
        *candidate = (struct candidate){sample->text.length, batch->keys[i].length, 0, lot};
        sfs_buffer_add(&sample->text, batch->keys[i]);
        for (size_t field = 0; field < sample->recipe->key_count; field++) {
            if (field > 0)
                sfs_buffer_put(&sample->text, '\t');
            sfs_bound_escape(sfs_batch_fields(batch, i)[field].value, &sample->text);
        }
        candidate->bound_length = sample->text.length - candidate->start - candidate->key_length;
    }
    return sfs_buffer_check(&sample->text, err);
}

struct sfs_parser *sfs_sample_parser(struct sfs_sample *sample, enum sfs_stream stream,
                                     uint64_t one_in, struct sfs_error *err)
{
    sample->one_in = one_in;
    return sfs_parser_new(&(struct sfs_parser_options){sample->recipe, stream, collect, sample},
                          err);
}

size_t sfs_sample_count(const struct sfs_sample *sample)
{
    return sample->count;
}

void sfs_sample_truncate(struct sfs_sample *sample, size_t count)
{
    if (count >= sample->count)
        return;
    sample->text.length = sample->candidates[count].start;
    sample->count = count;
}

void sfs_sample_thin(struct sfs_sample *sample)
{
    if (sample->text.length + sample->count * sizeof *sample->candidates <= sample->most_bytes)
        return;
    sample->highest_lot /= 2;
    size_t kept = 0, end = 0;
    for (size_t i = 0; i < sample->count; i++) {
        struct candidate candidate = sample->candidates[i];
        size_t length = candidate.key_length + candidate.bound_length;
        if (candidate.lot > sample->highest_lot)
            continue;
        if (length > 0)
            memmove(sample->text.bytes + end, sample->text.bytes + candidate.start, length);
        candidate.start = end;
        end += length;
        sample->candidates[kept++] = candidate;
    }
    sample->count = kept;
    sample->text.length = end;
}

static int by_key(const void *a, const void *b, void *sample)
{
    const struct candidate *left = a, *right = b;
    const char *text = sfs_buffer_slice(&((struct sfs_sample *)sample)->text).bytes;
    return sfs_slice_compare((struct sfs_slice){text + left->start, left->key_length},
                             (struct sfs_slice){text + right->start, right->key_length});
}

static bool same_key(struct sfs_sample *sample, size_t a, size_t b)
{
    return by_key(&sample->candidates[a], &sample->candidates[b], sample) == 0;
}

/* Sets ends[p] to the number of candidates in partitions up to p. False if equal keys would then
 * leave a partition empty. */
static bool cut_evenly(struct sfs_sample *sample, size_t *ends, size_t partitions)
{
    bool all_used = true;
    for (size_t p = 0; p < partitions; p++) {
        ends[p] = ((p + 1) * sample->count - 1) / partitions + 1;
        all_used &= p == 0 || !same_key(sample, ends[p - 1] - 1, ends[p] - 1);
    }
    return all_used;
}

/* Where the candidates with the key of `first` end. */
static size_t end_of_key(struct sfs_sample *sample, size_t first)
{
    size_t end = first + 1;
    while (end < sample->count && same_key(sample, first, end))
        end++;
    return end;
}

/* A key that fills a partition by itself is hot, and gets one. The others share the rest. */
struct shares {
    size_t keys, hot_keys, cool_candidates;
};

static struct shares count_shares(struct sfs_sample *sample, size_t hot_size)
{
    struct shares shares = {0};
    for (size_t at = 0, end; at < sample->count; at = end) {
        end = end_of_key(sample, at);
        shares.keys++;
        shares.hot_keys += end - at > hot_size;
        shares.cool_candidates += end - at > hot_size ? 0 : end - at;
    }
    return shares;
}

static void cut_around_hot_keys(struct sfs_sample *sample, size_t *ends, size_t partitions)
{
    size_t hot_size = sample->count / partitions + 1, at = 0;
    struct shares left = count_shares(sample, hot_size);
    for (size_t p = 0; p < partitions; ends[p++] = at) {
        size_t later = partitions - p - 1, start = at;
        size_t share = left.cool_candidates / (later + 1 - MIN(left.hot_keys, later));
        for (bool hot = false; !hot && at < sample->count;) {
            size_t size = end_of_key(sample, at) - at;
            hot = size > hot_size;
            if (at > start && (hot || left.keys <= later || at - start + size / 2 >= share))
                break;
            left.keys--;
            left.hot_keys -= hot;
            left.cool_candidates -= hot ? 0 : size;
            at += size;
        }
    }
}

int sfs_sample_choose_bounds(struct sfs_sample *sample, struct sfs_settings *settings,
                             struct sfs_error *err)
{
    if (sample->count == 0)
        return SFS_FAIL(err, ENODATA, "the samples hold no records");
    qsort_r(sample->candidates, sample->count, sizeof *sample->candidates, by_key, sample);
    SFS_AUTO_FREE size_t *ends = sfs_calloc(settings->partitions, sizeof *ends, err);
    if (!ends)
        return -1;
    if (!cut_evenly(sample, ends, settings->partitions))
        cut_around_hot_keys(sample, ends, settings->partitions);
    for (size_t p = 0; p + 1 < settings->partitions; p++) {
        const struct candidate *last = &sample->candidates[ends[p] - 1];
        struct sfs_slice bound = {sfs_buffer_slice(&sample->text).bytes + last->start +
                                      last->key_length,
                                  last->bound_length};
        SFS_TRY(sfs_settings_set(settings, sfs_slice_of("bound"), bound, err));
    }
    return 0;
}

#include "record/sample.h"

#include "base/hash.h"
#include "base/io.h"
#include "record/format.h"
#include "record/keys.h"
#include "record/parser.h"

#include <sys/stat.h>

#define PIECE_SIZE (4 * SFS_KIB)
#define LONGEST_PIECE (4 * SFS_MIB)
#define BYTES_PER_PARTITION (16 * SFS_KIB)
#define LEAST_SAMPLE (2 * SFS_MIB)
#define MOST_SAMPLE (32 * SFS_MIB)

/* In `text`: the sort key, then the bound that spells it. */
struct candidate {
    size_t start, key_length, bound_length;
};

struct sample {
    const struct sfs_recipe *recipe;
    struct sfs_buffer text, piece, header;
    struct candidate *candidates;
    size_t count, capacity;
};

static void free_sample(struct sample *sample)
{
    sfs_buffer_free(&sample->text);
    sfs_buffer_free(&sample->piece);
    sfs_buffer_free(&sample->header);
    free(sample->candidates);
}

static int collect(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct sample *sample = context;
    SFS_TRY(sfs_keys_build(sample->recipe, SFS_KEY_RANGE, batch, err));
    for (size_t i = 0; i < batch->count; i++) {
        SFS_TRY(SFS_GROW(sample->candidates, sample->capacity, sample->count, err));
        struct candidate *candidate = &sample->candidates[sample->count++];
        *candidate = (struct candidate){sample->text.length, batch->keys[i].length, 0};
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

/* Reads from the start until `limit` bytes have given a record. Faults here are the user's. */
static int sample_start(struct sample *sample, int fd, uint64_t limit, struct sfs_error *err)
{
    SFS_AUTO_PARSER struct sfs_parser *parser =
        sfs_parser_new(sample->recipe, SFS_STREAM_MAP, NULL, collect, sample, err);
    if (!parser)
        return -1;
    size_t before = sample->count;
    for (uint64_t done = 0; done < limit || sample->count == before;) {
        char piece[PIECE_SIZE];
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, piece, sizeof piece));
        if (got <= 0)
            return got < 0 ? SFS_FAIL_ERRNO(err, "cannot read it") : sfs_parser_finish(parser, err);
        SFS_TRY(sfs_parser_feed(parser, (struct sfs_slice){piece, (size_t)got}, err));
        done += (uint64_t)got;
    }
    uint64_t fingerprint;
    sample->header.length = 0;
    sfs_buffer_add(&sample->header, sfs_parser_header(parser, &fingerprint));
    return sfs_buffer_check(&sample->header, err);
}

/* Takes the records after the first newline past `offset`. That newline may lie within quotes,
 * so a piece that does not parse is skipped; the bounds only balance partitions. */
static int sample_piece(struct sample *sample, int fd, uint64_t offset, uint64_t file_size,
                        struct sfs_error *err)
{
    size_t before = sample->count;
    for (size_t size = PIECE_SIZE; sample->count == before && size <= LONGEST_PIECE; size *= 4) {
        size_t length = MIN(size, file_size - offset);
        char *piece = sfs_buffer_room(&sample->piece, length);
        if (!piece)
            return SFS_FAIL_MEMORY(err);
        SFS_TRY(sfs_read_at(fd, piece, length, offset, "it", err));
        const char *newline = memchr(piece, '\n', length);
        SFS_AUTO_PARSER struct sfs_parser *parser =
            sfs_parser_new(sample->recipe, SFS_STREAM_STORED, NULL, collect, sample, err);
        if (!parser || sfs_parser_feed(parser, sfs_buffer_slice(&sample->header), err) < 0)
            return -1;
        if (newline &&
            sfs_parser_feed(parser, sfs_slice_between(newline + 1, piece + length), err) < 0)
            return err->code == EINVAL ? 0 : -1;
        if (length < size)
            break;
    }
    return 0;
}

/* Reads about one byte in `stride`. */
static int sample_file(struct sample *sample, const char *path, uint64_t stride,
                       struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(AT_FDCWD, path, O_RDONLY, err);
    uint64_t size;
    if (fd < 0 || sfs_file_size(fd, path, &size, err) < 0)
        return -1;
    /* Pipes cannot seek, and binary records cannot be found from the middle. */
    if (stride == 1 || size == 0 || !sample->recipe->format->text)
        return sample_start(sample, fd, size ? size / stride + 1 : MOST_SAMPLE, err);
    SFS_TRY(sample_start(sample, fd, PIECE_SIZE, err));
    uint64_t step = stride * PIECE_SIZE;
    for (uint64_t slot = step; slot < size; slot += step) {
        uint64_t offset = slot + sfs_mix(slot) % MIN(step, size - slot);
        SFS_TRY(sample_piece(sample, fd, offset, size, err));
    }
    return 0;
}

static int by_key(const void *a, const void *b, void *text)
{
    const struct candidate *left = a, *right = b;
    return sfs_slice_compare((struct sfs_slice){(char *)text + left->start, left->key_length},
                             (struct sfs_slice){(char *)text + right->start, right->key_length});
}

static int choose_bounds(struct sample *sample, struct sfs_settings *settings,
                         struct sfs_error *err)
{
    if (sample->count == 0)
        return SFS_FAIL(err, EINVAL, "the samples hold no records");
    qsort_r(sample->candidates, sample->count, sizeof *sample->candidates, by_key,
            sample->text.bytes);
    for (uint64_t i = 1; i < settings->partitions; i++) {
        const struct candidate *last =
            &sample->candidates[(i * sample->count - 1) / settings->partitions];
        struct sfs_slice bound = {sample->text.bytes + last->start + last->key_length,
                                  last->bound_length};
        SFS_TRY(sfs_settings_set(settings, sfs_slice_of("bound"), bound, err));
    }
    return 0;
}

static struct sfs_recipe *recipe_without_bounds(const struct sfs_settings *settings,
                                                struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    sfs_settings_print(settings, true, &text);
    sfs_buffer_printf(&text, "partitions=1\n");
    return sfs_buffer_check(&text, err) < 0 ? NULL : sfs_recipe_new(sfs_buffer_slice(&text), err);
}

int sfs_sample_bounds(struct sfs_settings *settings, char *const *paths, size_t path_count,
                      struct sfs_error *err)
{
    if (settings->bound_count > 0)
        return SFS_FAIL(err, EINVAL, "bounds are either given or sampled, not both");
    SFS_TRY(sfs_settings_apply(settings, sfs_slice_of("partitioner=range"), err));
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = recipe_without_bounds(settings, err);
    if (!recipe)
        return -1;
    uint64_t total = 0;
    for (size_t i = 0; i < path_count; i++) {
        struct stat status;
        if (stat(paths[i], &status) < 0)
            return SFS_FAIL_ERRNO(err, "cannot sample %s", paths[i]);
        total += (uint64_t)status.st_size;
    }
    uint64_t wanted =
        MIN(MAX(settings->partitions * BYTES_PER_PARTITION, LEAST_SAMPLE), MOST_SAMPLE);
    SFS_AUTO(free_sample) struct sample sample = {.recipe = recipe};
    for (size_t i = 0; i < path_count; i++)
        if (sample_file(&sample, paths[i], total / wanted + 1, err) < 0)
            return SFS_FAIL_WITHIN(err, "cannot sample %s", paths[i]);
    return choose_bounds(&sample, settings, err);
}

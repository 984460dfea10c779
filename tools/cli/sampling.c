/* A large file is read in evenly spaced pieces, where a record can be found from the middle. One
 * that is packed, in another dialect, or has line breaks within quotes is read whole. */
#include "sampling.h"

#include "input.h"

#include "base/hash.h"
#include "base/io.h"
#include "record/format.h"
#include "record/sample.h"

#include <sys/stat.h>

#define PIECE_SIZE (4 * SFS_KIB)
#define LONGEST_PIECE (4 * SFS_MIB)
#define BYTES_PER_PARTITION (16 * SFS_KIB)
#define LEAST_SAMPLE (2 * SFS_MIB)
#define MOST_SAMPLE (32 * SFS_MIB)

enum { SAMPLED, NEEDS_WHOLE_FILE };

struct sampling {
    const struct sfs_settings *settings;
    struct sfs_input_options options;
    struct sfs_sample *sample;
    uint64_t stride; /* about one byte or record in so many is taken */
    struct sfs_buffer piece, header;
};

static void free_sampling(struct sampling *sampling)
{
    sfs_sample_free(sampling->sample);
    sfs_buffer_free(&sampling->piece);
    sfs_buffer_free(&sampling->header);
}

/* Reads from the start until `limit` bytes have given a record. Faults here are the user's. */
static int feed_start(struct sampling *sampling, struct sfs_input *input, struct sfs_parser *parser,
                      uint64_t limit, struct sfs_error *err)
{
    size_t before = sfs_sample_count(sampling->sample);
    struct sfs_slice rest = {0};
    for (uint64_t done = 0; done < limit || sfs_sample_count(sampling->sample) == before;) {
        int more = rest.length > 0 ? 1 : sfs_input_read(input, &rest, err);
        if (more <= 0)
            return more < 0 ? -1 : sfs_parser_finish(parser, err);
        size_t length = MIN(rest.length, PIECE_SIZE);
        SFS_TRY(sfs_parser_feed(parser, (struct sfs_slice){rest.bytes, length}, err));
        rest = sfs_slice_after(rest, length);
        done += length;
        if (limit == UINT64_MAX)
            sfs_sample_thin(sampling->sample);
    }
    return 0;
}

static int sample_start(struct sampling *sampling, struct sfs_input *input, uint64_t limit,
                        uint64_t one_in, struct sfs_error *err)
{
    SFS_AUTO_PARSER struct sfs_parser *parser =
        sfs_sample_parser(sampling->sample, SFS_STREAM_MAP, one_in, err);
    if (!parser || feed_start(sampling, input, parser, limit, err) < 0)
        return -1;
    uint64_t fingerprint;
    sampling->header.length = 0;
    sfs_buffer_add(&sampling->header, sfs_parser_header(parser, &fingerprint));
    SFS_TRY(sfs_buffer_check(&sampling->header, err));
    return sfs_parser_is_verbatim(parser) ? SAMPLED : NEEDS_WHOLE_FILE;
}

static bool breaks_line_within_quotes(const struct sfs_settings *settings, struct sfs_slice lines)
{
    bool within = false;
    for (size_t i = 0; settings->format == SFS_CSV && i < lines.length; i++) {
        char byte = lines.bytes[i];
        if (within && byte == '\n')
            return true;
        if (within && settings->escape && byte == (char)settings->escape && byte != '"')
            i++;
        within ^= byte == '"';
    }
    return false;
}

/* Takes the records after the first newline past `offset`. One that does not parse ends the piece
 * quietly: the bounds only balance partitions. */
static int sample_piece(struct sampling *sampling, int fd, uint64_t offset, uint64_t file_size,
                        struct sfs_error *err)
{
    size_t before = sfs_sample_count(sampling->sample);
    for (size_t size = PIECE_SIZE;
         sfs_sample_count(sampling->sample) == before && size <= LONGEST_PIECE; size *= 4) {
        size_t length = MIN(size, file_size - offset);
        char *piece = sfs_buffer_room(&sampling->piece, length);
        if (!piece)
            return SFS_FAIL_MEMORY(err);
        SFS_TRY(sfs_read_at(fd, piece, length, offset, "it", err));
        const char *newline = memchr(piece, '\n', length), *end = piece + length;
        struct sfs_slice lines = sfs_slice_between(newline ? newline + 1 : end, end);
        if (breaks_line_within_quotes(sampling->settings, lines))
            return NEEDS_WHOLE_FILE;
        SFS_AUTO_PARSER struct sfs_parser *parser =
            sfs_sample_parser(sampling->sample, SFS_STREAM_STORED, 1, err);
        if (!parser || sfs_parser_feed(parser, sfs_buffer_slice(&sampling->header), err) < 0)
            return -1;
        if (sfs_parser_feed(parser, lines, err) < 0)
            return err->code == EINVAL ? SAMPLED : -1;
        if (length < size)
            break;
    }
    return SAMPLED;
}

static int sample_in_part(struct sampling *sampling, const char *path, struct sfs_error *err)
{
    SFS_AUTO_INPUT struct sfs_input input = SFS_NO_INPUT;
    uint64_t size;
    SFS_TRY(sfs_input_open(&input, path, sampling->options, err));
    SFS_TRY(sfs_file_size(input.fd, path, &size, err));
    if (size > 0 && (sampling->stride == 1 || !sfs_input_is_verbatim(&input)))
        return NEEDS_WHOLE_FILE;
    /* A pipe may never end, and binary records cannot be found from the middle. */
    if (size == 0 || !sampling->options.is_text) {
        SFS_TRY(sample_start(sampling, &input, size ? size / sampling->stride + 1 : MOST_SAMPLE, 1,
                             err));
        return SAMPLED;
    }
    int outcome = sample_start(sampling, &input, PIECE_SIZE, 1, err);
    uint64_t step = sampling->stride * PIECE_SIZE;
    for (uint64_t slot = step; outcome == SAMPLED && slot < size; slot += step)
        outcome = sample_piece(sampling, input.fd, slot + sfs_mix(slot) % MIN(step, size - slot),
                               size, err);
    return outcome;
}

static int sample_file(struct sampling *sampling, const char *path, struct sfs_error *err)
{
    size_t before = sfs_sample_count(sampling->sample);
    int outcome = sample_in_part(sampling, path, err);
    if (outcome != NEEDS_WHOLE_FILE)
        return outcome;
    sfs_sample_truncate(sampling->sample, before);
    SFS_AUTO_INPUT struct sfs_input input = SFS_NO_INPUT;
    SFS_TRY(sfs_input_open(&input, path, sampling->options, err));
    return sample_start(sampling, &input, UINT64_MAX, sampling->stride, err);
}

int sfs_sample_files(struct sfs_settings *settings, const char *const *paths, size_t path_count,
                     const char *encoding, size_t most_bytes, struct sfs_error *err)
{
    if (settings->bound_count > 0)
        return SFS_FAIL(err, EINVAL, "bounds are either given or sampled, not both");
    SFS_TRY(sfs_settings_apply(settings, sfs_slice_of("partitioner=range"), err));
    struct sfs_settings renewed = *settings;
    sfs_settings_renew(&renewed);
    SFS_AUTO(free_sampling)
    struct sampling sampling = {settings, {sfs_format_of(settings->format)->text, encoding}};
    SFS_TRY(sfs_input_check_options(sampling.options, err));
    if (!(sampling.sample = sfs_sample_new(&renewed, err)))
        return -1;
    if (most_bytes)
        sfs_sample_limit(sampling.sample, most_bytes);
    uint64_t total = 0;
    for (size_t i = 0; i < path_count; i++) {
        struct stat status;
        if (stat(paths[i], &status) < 0)
            return SFS_FAIL_ERRNO(err, "cannot sample %s", paths[i]);
        total += (uint64_t)status.st_size;
    }
    uint64_t wanted =
        MIN(MAX(settings->partitions * BYTES_PER_PARTITION, LEAST_SAMPLE), MOST_SAMPLE);
    sampling.stride = total / wanted + 1;
    for (size_t i = 0; i < path_count; i++) {
        if (sample_file(&sampling, paths[i], err) < 0)
            return SFS_FAIL_WITHIN(err, "cannot sample %s", paths[i]);
        if (most_bytes)
            sfs_sample_thin(sampling.sample);
    }
    return sfs_sample_choose_bounds(sampling.sample, settings, err);
}

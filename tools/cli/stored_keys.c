#include "stored_keys.h"

#include "client.h"

#include "base/io.h"
#include "record/keys.h"

#include <inttypes.h>
#include <stdio.h>

#define PIECE_SIZE (256 * SFS_KIB)

static int check_has_keys(const struct sfs_settings *settings, struct sfs_error *err)
{
    if (settings->format == SFS_FRAMED || settings->format == SFS_FILES)
        return SFS_FAIL(err, EINVAL, "format=%s has no keys: its writers choose the partitions",
                        settings->format == SFS_FRAMED ? "framed" : "files");
    if (sfs_settings_partition_randomly(settings))
        return SFS_FAIL(err, EINVAL, "with partitioner=random, no key makes a partition large");
    return 0;
}

/* Takes only the settings that say how to find a key, since others may name plug-ins. */
static struct sfs_recipe *key_recipe(struct sfs_slice config, bool has_header, bool combines,
                                     struct sfs_error *err)
{
    static const char *const wanted[] = {"format", "key", "delimiter", "escape", "null"};
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    sfs_buffer_printf(&text, "edition=%d\nheader=%s\n", SFS_SECOND_EDITION,
                      has_header ? "true" : "false");
    for (struct sfs_slice line, name; sfs_split(&config, '\n', &line);) {
        struct sfs_slice value = line;
        (void)sfs_split(&value, '=', &name);
        bool is_wanted = combines && sfs_slice_is(name, "combine");
        for (size_t i = 0; i < SFS_COUNT(wanted); i++)
            is_wanted |= sfs_slice_is(name, wanted[i]);
        if (is_wanted)
            sfs_buffer_printf(&text, "%.*s\n", (int)line.length, line.bytes);
    }
    return sfs_buffer_check(&text, err) < 0 ? NULL : sfs_recipe_new(sfs_buffer_slice(&text), err);
}

/* Reads to the end, or else only until the parser has the header. */
static int parse_file(struct sfs_parser *parser, int dir_fd, const char *path, bool whole,
                      struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(dir_fd, path, O_RDONLY, err);
    SFS_TRY(fd);
    SFS_AUTO_FREE char *piece = malloc(PIECE_SIZE);
    if (!piece)
        return SFS_FAIL_MEMORY(err);
    for (uint64_t fingerprint; whole || sfs_parser_header(parser, &fingerprint).length == 0;) {
        ssize_t length = TEMP_FAILURE_RETRY(read(fd, piece, PIECE_SIZE));
        if (length <= 0)
            return length < 0 ? SFS_FAIL_ERRNO(err, "cannot read %s", path) : 0;
        SFS_TRY(sfs_parser_feed(parser, (struct sfs_slice){piece, (size_t)length}, err));
    }
    return 0;
}

static int ignore_records(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    (void)context, (void)batch, (void)err;
    return 0;
}

static int read_header(struct sfs_stored_keys *keys, uint32_t partition, struct sfs_error *err)
{
    SFS_AUTO_FD int job = sfs_open(AT_FDCWD, keys->job, O_PATH | O_DIRECTORY, err);
    SFS_TRY(job);
    char path[32];
    (void)snprintf(path, sizeof path, "reduce/%" PRIu32, partition);
    SFS_AUTO_PARSER struct sfs_parser *parser = sfs_parser_new(
        &(struct sfs_parser_options){keys->recipe, SFS_STREAM_STORED, ignore_records}, err);
    if (!parser || parse_file(parser, job, path, false, err) < 0)
        return -1;
    uint64_t fingerprint;
    sfs_buffer_add(&keys->header, sfs_parser_header(parser, &fingerprint));
    return sfs_buffer_check(&keys->header, err);
}

/* Blocks have no header. Only a partition shows it, and numbered fields can do without. */
static int prepare_for_input(struct sfs_stored_keys *keys, bool has_totals,
                             uint32_t small_partition, struct sfs_error *err)
{
    const struct sfs_settings *settings = &keys->settings;
    struct sfs_slice config = sfs_buffer_slice(&keys->config);
    keys->stream = SFS_STREAM_STORED;
    const char *obstacle = !settings->output_header ? "with output_header=false"
                           : has_totals             ? "with map_side_combine=false"
                                                    : NULL;
    if (settings->header && !obstacle) {
        if (!(keys->recipe = key_recipe(config, true, false, err)))
            return -1;
        int result = read_header(keys, small_partition, err);
        if (result == 0 || err->code != ENODATA)
            return result;
        sfs_recipe_release(keys->recipe);
        obstacle = "until the shuffle is complete";
    }
    if ((keys->recipe = key_recipe(config, false, false, err)))
        return 0;
    return settings->header && err->code == EINVAL
               ? SFS_FAIL(err, EINVAL,
                          "key=%s cannot be found by name: %s, no partition shows the maps' header",
                          settings->key, obstacle)
               : -1;
}

int sfs_stored_keys_open(struct sfs_stored_keys *keys, const char *job, struct sfs_error *err)
{
    struct sfs_settings *settings = &keys->settings;
    sfs_settings_init(settings);
    keys->job = job;
    if (sfs_read_in(job, "config", &keys->config, err) < 0)
        return err->code == ENOENT ? SFS_FAIL(err, EINVAL, "it has no settings, and so no keys")
                                   : -1;
    SFS_TRY(sfs_settings_apply(settings, sfs_buffer_slice(&keys->config), err));
    sfs_settings_renew(settings);
    keys->maps_combine = sfs_settings_combine(settings) && settings->map_side_combine;
    return check_has_keys(settings, err);
}

int sfs_stored_keys_prepare(struct sfs_stored_keys *keys, uint32_t small_partition,
                            struct sfs_error *err)
{
    /* A plug-in's combiner is unknown here, and keeps whole records. */
    SFS_AUTO_RECIPE struct sfs_recipe *combining =
        key_recipe(sfs_buffer_slice(&keys->config), keys->settings.header, true, err);
    if (!combining && err->code != EINVAL)
        return -1;
    bool has_totals = combining && combining->aggregate_count > 0;
    if (!has_totals || !keys->maps_combine)
        return prepare_for_input(keys, has_totals, small_partition, err);
    keys->recipe = SFS_TAKE(combining);
    keys->stream = SFS_STREAM_COMBINED;
    return 0;
}

void sfs_stored_keys_close(struct sfs_stored_keys *keys)
{
    sfs_recipe_release(keys->recipe);
    sfs_settings_free(&keys->settings);
    sfs_buffer_free(&keys->config);
    sfs_buffer_free(&keys->header);
}

struct reading {
    const struct sfs_recipe *recipe;
    uint32_t partition;
    sfs_batch_fn *sink;
    void *context;
    struct sfs_parser *parser;
};

static int add_keys(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    const struct reading *reading = context;
    SFS_TRY(sfs_keys_build(reading->recipe, SFS_KEY_GROUP, batch, err));
    return reading->sink(reading->context, batch, err);
}

static int read_block(void *context, int dir_fd, const char *map, struct sfs_error *err)
{
    const struct reading *reading = context;
    char path[SFS_NAME_SIZE + 16];
    (void)snprintf(path, sizeof path, "%s/%" PRIu32, map, reading->partition);
    return parse_file(reading->parser, dir_fd, path, true, err) < 0
               ? SFS_FAIL_WITHIN(err, "map '%s'", map)
               : 0;
}

int sfs_stored_keys_read(const struct sfs_stored_keys *keys, uint32_t partition, sfs_batch_fn *sink,
                         void *context, struct sfs_error *err)
{
    SFS_AUTO_FD int job = sfs_open(AT_FDCWD, keys->job, O_PATH | O_DIRECTORY, err);
    SFS_TRY(job);
    struct reading reading = {keys->recipe, partition, sink, context};
    SFS_AUTO_PARSER struct sfs_parser *parser = reading.parser = sfs_parser_new(
        &(struct sfs_parser_options){keys->recipe, keys->stream, add_keys, &reading}, err);
    if (!parser)
        return -1;
    SFS_TRY(sfs_parser_feed(parser, sfs_buffer_slice(&keys->header), err));
    SFS_TRY(sfs_list_directory(job, "blocks", read_block, &reading, err));
    return sfs_parser_finish(parser, err);
}

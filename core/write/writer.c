#include "write/writer.h"

#include "model/plugins.h"
#include "record/keys.h"
#include "record/lots.h"
#include "record/parser.h"
#include "record/partitioner.h"
#include "write/backlog.h"
#include "write/joined_files.h"
#include "write/strategy.h"

#include <stdio.h>

/* What an open map holds outside its claim: its state here and in the layers above, and at the end
 * the stack of a thread that waits for its turn to commit. */
#define OPEN_MAP_MEMORY (16 * SFS_KIB)

struct sfs_writer {
    pthread_mutex_t lock; /* against the budget's calls from other threads */
    struct sfs_claim claim;
    struct sfs_recipe *recipe;
    struct sfs_workbench bench;
    struct sfs_parser *parser;
    struct sfs_joined_files files; /* that have ended */
    const struct sfs_strategy *strategy;
    struct sfs_grouping *grouping; /* NULL once finished */
    _Atomic uint64_t spills;
    struct sfs_error failure;
    struct sfs_written written;

    /* Lots depend on the map's name. Until a draft has one, its records wait in `unplaced`. */
    struct sfs_lots lots;
    bool awaits_name;
    struct sfs_backlog unplaced;
};

struct kind {
    const char *name;
    enum sfs_layout (*layout)(const struct sfs_settings *settings);
    const struct sfs_strategy *(*strategy)(const struct sfs_workbench *bench);
};

static enum sfs_layout joined_layout(const struct sfs_settings *settings)
{
    (void)settings;
    return SFS_LAYOUT_JOINED;
}

static enum sfs_layout hash_layout(const struct sfs_settings *settings)
{
    return settings->consolidate ? SFS_LAYOUT_CONSOLIDATED : SFS_LAYOUT_BLOCK_FILES;
}

/* The files are the same either way, so sorting stands in where streams cannot do the job. */
static const struct sfs_strategy *streams_if_possible(const struct sfs_workbench *bench)
{
    return !sfs_recipe_combines_maps(bench->recipe) && sfs_streams_fit(bench)
               ? &sfs_strategy_streams
               : &sfs_strategy_sort;
}

static const struct sfs_strategy *sort_or_bypass(const struct sfs_workbench *bench)
{
    const struct sfs_settings *settings = &bench->recipe->settings;
    return settings->partitions <= settings->bypass_threshold ? streams_if_possible(bench)
                                                              : &sfs_strategy_sort;
}

static const struct sfs_strategy *as_they_come(const struct sfs_workbench *bench)
{
    (void)bench;
    return &sfs_strategy_in_order;
}

static const struct sfs_strategy *delegate(const struct sfs_workbench *bench)
{
    (void)bench;
    return &sfs_strategy_plugin;
}

static const struct kind *find_kind(const struct sfs_settings *settings, struct sfs_error *err)
{
    static const struct kind built_in[] = {{"sort", joined_layout, sort_or_bypass},
                                           {"hash", hash_layout, streams_if_possible}};
    static const struct kind plugin = {"plug-in", joined_layout, delegate};
    static const struct kind in_order = {"in order", joined_layout, as_they_come};
    if (settings->in_order) {
        if (settings->format == SFS_FRAMED && strcmp(settings->writer, "sort") == 0)
            return &in_order;
        sfs_error_set(err, EINVAL, "in_order=true needs format=framed and writer=sort");
        return NULL;
    }
    if (settings->format == SFS_FILES)
        return &in_order;
    for (size_t i = 0; i < SFS_COUNT(built_in); i++)
        if (strcmp(built_in[i].name, settings->writer) == 0)
            return &built_in[i];
    if (!sfs_plugins_find(SFS_PLUGIN_WRITER, settings->writer))
        sfs_error_set(err, EINVAL,
                      "writer=%s: expected sort, hash or a writer loaded with --plugin",
                      settings->writer);
    else if (sfs_settings_combine(settings) && settings->map_side_combine)
        sfs_error_set(err, EINVAL, "writer=%s cannot combine; set map_side_combine=false",
                      settings->writer);
    else
        return &plugin;
    return NULL;
}

int sfs_writer_check_settings(const struct sfs_settings *settings, struct sfs_error *err)
{
    return find_kind(settings, err) ? 0 : -1;
}

static int assign_partitions(struct sfs_writer *writer, struct sfs_batch *batch,
                             struct sfs_error *err)
{
    const struct sfs_partitioner *partitioner = writer->recipe->partitioner;
    if (writer->awaits_name)
        return 0;
    for (size_t i = 0; partitioner->takes_lots && i < batch->count; i++)
        batch->lots[i] = sfs_lots_draw(&writer->lots);
    return partitioner->assign(writer->recipe, batch, err);
}

static int add_batch(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct sfs_writer *writer = context;
    const struct sfs_recipe *recipe = writer->recipe;
    if (recipe->settings.format != SFS_FRAMED && !sfs_recipe_combines_maps(recipe))
        SFS_TRY(assign_partitions(writer, batch, err));
    if ((sfs_recipe_computes(recipe) || recipe->unifies_numbers) &&
        !sfs_recipe_combines_maps(recipe))
        SFS_TRY(sfs_batch_check_numbers(recipe, batch, err));
    return writer->awaits_name ? sfs_backlog_add_unplaced(&writer->unplaced, batch, err)
                               : writer->strategy->add(writer->grouping, batch, err);
}

static int shrink(struct sfs_writer *writer, struct sfs_error *err)
{
    if (writer->awaits_name)
        return sfs_backlog_flush(&writer->unplaced, err);
    return writer->strategy->shrink ? writer->strategy->shrink(writer->grouping, err) : 0;
}

/* Called with the lock held, after anything that may have spilled or failed. */
static void answer_budget(struct sfs_writer *writer)
{
    if (!writer->grouping)
        return;
    if (atomic_exchange(&writer->claim.asked, false) && !writer->failure.code)
        (void)shrink(writer, &writer->failure);
    writer->spills = writer->grouping->spills;
}

static void shrink_if_idle(struct sfs_claim *claim, size_t wanted)
{
    (void)wanted;
    struct sfs_writer *writer = SFS_CONTAINER(claim, struct sfs_writer, claim);
    if (pthread_mutex_trylock(&writer->lock) != 0)
        return;
    answer_budget(writer);
    pthread_mutex_unlock(&writer->lock);
}

static void stop_grouping(struct sfs_writer *writer)
{
    if (!writer->grouping)
        return;
    sfs_encoder_free(writer->grouping->encoder);
    writer->strategy->stop(writer->grouping);
    free(SFS_TAKE(writer->grouping));
}

static int start_parser(struct sfs_writer *writer, struct sfs_error *err)
{
    struct sfs_parser_options parsing = {writer->recipe, SFS_STREAM_MAP,
                                         add_batch,      writer,
                                         &writer->claim, &writer->bench.output->footprint->scratch};
    sfs_parser_free(writer->parser);
    return (writer->parser = sfs_parser_new(&parsing, err)) ? 0 : -1;
}

static int start(struct sfs_writer *writer, const struct sfs_writer_options *options,
                 struct sfs_error *err)
{
    SFS_LOCKED(&writer->lock);
    const struct sfs_settings *settings = &writer->recipe->settings;
    sfs_backlog_init(&writer->unplaced, &writer->claim, settings->spill_compress,
                     &options->footprint->scratch);
    if (options->map && options->map[0])
        writer->lots = sfs_lots_of_map(settings->seed, options->map);
    else
        writer->awaits_name = writer->recipe->partitioner->takes_lots;
    const struct kind *kind = find_kind(settings, err);
    if (!kind)
        return -1;
    struct sfs_side_file side = {.shuffle = options->shuffle,
                                 .attempt = options->attempt,
                                 .partitions = settings->partitions,
                                 .layout = kind->layout(settings)};
    (void)snprintf(side.codec, sizeof side.codec, "%s", settings->compress);
    writer->bench = (struct sfs_workbench){
        writer->recipe, &writer->claim, options->workers,
        sfs_output_new(options->store, &side, &writer->claim, options->footprint, err)};
    if (!writer->bench.output || start_parser(writer, err) < 0)
        return -1;
    writer->strategy = kind->strategy(&writer->bench);
    if (!(writer->grouping = sfs_calloc(1, writer->strategy->size, err)))
        return -1;
    writer->grouping->bench = &writer->bench;
    if (writer->strategy->start(writer->grouping, err) == 0)
        return 0;
    stop_grouping(writer);
    return -1;
}

struct sfs_writer *sfs_writer_new(const struct sfs_writer_options *options, struct sfs_error *err)
{
    struct sfs_writer *writer = sfs_calloc(1, sizeof *writer, err);
    if (!writer)
        return NULL;
    struct sfs_budget *budget = options->store->options.budget;
    if (!sfs_budget_pin(budget, OPEN_MAP_MEMORY)) {
        sfs_error_set(err, ENOMEM,
                      "%zu maps are open on this node, which is the limit for its memory budget; "
                      "write fewer at once, or mount with more --memory",
                      (sfs_budget_limit(budget) + SFS_MOST_OVERDRAFT) / OPEN_MAP_MEMORY);
        free(writer);
        return NULL;
    }
    pthread_mutex_init(&writer->lock, NULL);
    writer->recipe = sfs_recipe_retain(options->recipe);
    writer->claim.shrink = shrink_if_idle;
    sfs_claim_open(&writer->claim, budget);
    if (start(writer, options, err) == 0)
        return writer;
    sfs_writer_close(writer, false);
    return NULL;
}

void sfs_writer_close(struct sfs_writer *writer, bool keep)
{
    if (!writer)
        return;
    pthread_mutex_lock(&writer->lock);
    stop_grouping(writer);
    sfs_backlog_clear(&writer->unplaced);
    pthread_mutex_unlock(&writer->lock);
    sfs_parser_free(writer->parser);
    sfs_joined_files_free(&writer->files);
    sfs_output_close(writer->bench.output, keep);
    sfs_claim_close(&writer->claim);
    sfs_budget_unpin(writer->claim.budget, OPEN_MAP_MEMORY);
    sfs_buffer_free(&writer->written.sizes);
    sfs_recipe_release(writer->recipe);
    free(writer);
}

static int report(const struct sfs_writer *writer, struct sfs_error *err)
{
    if (!writer->failure.code)
        return 0;
    *err = writer->failure;
    return -1;
}

static void feed(struct sfs_writer *writer, struct sfs_parser *parser, struct sfs_slice bytes)
{
    if (!writer->failure.code)
        (void)sfs_parser_feed(parser, bytes, &writer->failure);
    if (sfs_claim_is_overdrawn(&writer->claim))
        writer->claim.asked = true;
    answer_budget(writer);
}

int sfs_writer_write(struct sfs_writer *writer, struct sfs_slice bytes, struct sfs_error *err)
{
    SFS_LOCKED(&writer->lock);
    if (!writer->failure.code && !writer->grouping)
        return SFS_FAIL(err, EBUSY, "the map is being committed, and takes no more records");
    feed(writer, writer->parser, bytes);
    return report(writer, err);
}

struct replay {
    struct sfs_writer *writer;
    struct sfs_parser *parser;
};

static int replay_part(void *context, uint32_t partition, struct sfs_slice bytes,
                       bool starts_record, struct sfs_error *err)
{
    (void)partition;
    (void)starts_record;
    const struct replay *replay = context;
    feed(replay->writer, replay->parser, bytes);
    return report(replay->writer, err);
}

static int place_waiting_records(struct sfs_writer *writer, const char *name, struct sfs_error *err)
{
    struct sfs_backlog *unplaced = &writer->unplaced;
    SFS_TRY(sfs_backlog_flush(unplaced, err));
    writer->lots = sfs_lots_of_map(writer->recipe->settings.seed, name);
    writer->awaits_name = false;
    struct sfs_parser_options parsing = {writer->recipe, SFS_STREAM_STORED, add_batch,
                                         writer,         &writer->claim,    unplaced->file.space};
    SFS_AUTO_PARSER struct sfs_parser *parser = sfs_parser_new(&parsing, err);
    uint64_t fingerprint;
    if (!parser ||
        sfs_parser_feed(parser, sfs_parser_header(writer->parser, &fingerprint), err) < 0)
        return -1;
    SFS_TRY(sfs_backlog_replay(unplaced, replay_part, &(struct replay){writer, parser}, err));
    sfs_backlog_clear(unplaced);
    return sfs_parser_finish(parser, err);
}

int sfs_writer_end_file(struct sfs_writer *writer, const char *name, struct sfs_error *err)
{
    SFS_LOCKED(&writer->lock);
    struct sfs_error *failure = &writer->failure;
    if (!failure->code && sfs_parser_finish(writer->parser, failure) == 0 &&
        sfs_joined_files_add(&writer->files, writer->parser, name, failure) == 0)
        (void)start_parser(writer, failure);
    answer_budget(writer);
    return report(writer, err);
}

int sfs_writer_add_part(struct sfs_writer *writer, struct sfs_block_part part,
                        struct sfs_error *err)
{
    SFS_LOCKED(&writer->lock);
    struct sfs_encoder *encoder = writer->grouping->encoder;
    sfs_encoder_seek(encoder, part.partition, part.offset);
    if (!writer->failure.code)
        (void)sfs_encoder_append(encoder, part.partition, part.bytes, part.records,
                                 &writer->failure);
    answer_budget(writer);
    return report(writer, err);
}

static void describe_files(const struct sfs_joined_files *files, struct sfs_written *written)
{
    written->header = sfs_buffer_slice(&files->header);
    written->header_fingerprint = files->header_fingerprint;
    written->warnings = sfs_buffer_slice(&files->warnings);
    written->absent_keys = files->absent_keys;
}

static int finish(struct sfs_writer *writer, const char *name, struct sfs_error *err)
{
    struct sfs_written *written = &writer->written;
    struct sfs_output *output = writer->bench.output;
    SFS_TRY(sfs_parser_finish(writer->parser, err));
    if (writer->awaits_name)
        SFS_TRY(place_waiting_records(writer, name, err));
    SFS_TRY(writer->strategy->finish(writer->grouping, err));
    written->digest = sfs_encoder_digest(writer->grouping->encoder);
    written->header = sfs_parser_header(writer->parser, &written->header_fingerprint);
    written->warnings = sfs_parser_warnings(writer->parser);
    written->absent_keys = sfs_parser_absent_keys(writer->parser);
    if (writer->files.count > 0)
        describe_files(&writer->files, written);
    writer->spills = writer->grouping->spills;
    stop_grouping(writer);
    SFS_TRY(sfs_output_finish(output, name, written->digest, writer->recipe->settings.sync, err));
    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    SFS_TRY(sfs_side_file_sizes(&output->side, &sizes, err));
    sfs_sizes_encode(&sizes, &written->sizes);
    return sfs_buffer_check(&written->sizes, err);
}

const struct sfs_written *sfs_writer_finish(struct sfs_writer *writer, const char *name,
                                            struct sfs_error *err)
{
    SFS_LOCKED(&writer->lock);
    if (!writer->failure.code && writer->grouping)
        (void)finish(writer, name, &writer->failure);
    if (!writer->failure.code && writer->recipe->partitioner->takes_lots &&
        writer->lots.start != sfs_lots_of_map(writer->recipe->settings.seed, name).start)
        sfs_error_set(&writer->failure, EINVAL,
                      "partitioner=random has placed the draft's records for the name that it was "
                      "first renamed to; write it again");
    return report(writer, err) < 0 ? NULL : &writer->written;
}

uint64_t sfs_writer_header_fingerprint(struct sfs_writer *writer)
{
    uint64_t fingerprint;
    (void)sfs_parser_header(writer->parser, &fingerprint);
    return fingerprint;
}

uint64_t sfs_writer_spills(const struct sfs_writer *writer)
{
    return writer->spills;
}

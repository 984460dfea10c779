/* The bypass and hash writers. Each partition fills a buffer of its own, and a full one becomes a
 * frame: for bypass in the spool, for hash straight in the partition's file. The buffers are a
 * whole frame each if memory allows, and smaller if not.
 *
 * Every frame is listed in memory, by the writer and later by its readers, so very small buffers
 * would cost more than they save. Among too many other writers, this one therefore defers: the rest
 * of its records go to a backlog, which passes through large buffers at the commit. Only a few
 * commits do that at once. */
#include "write/backlog.h"
#include "write/spool.h"
#include "write/strategy.h"

#define SMALLEST_BUFFER (4 * SFS_KIB)
/* Below this share of the budget, even the encoder's own buffers are too much. */
#define SMALLEST_SHARE (512 * SFS_KIB)
enum { FRAMES_BETWEEN_CHECKS = 256 };

struct stream {
    uint32_t length, records; /* in the buffer */
    uint64_t offset;          /* of the buffer within the block */
};

struct streams {
    struct sfs_grouping grouping;
    struct stream *each; /* NULL until there have been buffers */
    size_t count;
    char *buffers; /* NULL while they are given up */
    size_t buffer_size;
    struct sfs_spool spool;
    size_t next_check; /* the number of frames at which to consider deferring */
    bool defers;
    struct sfs_backlog backlog;
};

static struct streams *streams_of(struct sfs_grouping *grouping)
{
    return SFS_CONTAINER(grouping, struct streams, grouping);
}

bool sfs_streams_fit(const struct sfs_workbench *bench)
{
    return bench->recipe->settings.partitions * SMALLEST_BUFFER <=
           MAX(sfs_claim_share(bench->claim) / 2, SFS_MIB);
}

static size_t frames_made(const struct streams *streams)
{
    return streams->spool.count + streams->grouping.bench->output->side.frame_count;
}

static int add_to_spool(void *grouping, const struct sfs_frame *frames, size_t count,
                        const char *stored, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    SFS_TRY(sfs_output_check_frames(streams->grouping.bench->output, streams->spool.count + count,
                                    err));
    return sfs_spool_add(&streams->spool, frames, count, stored, err);
}

static int start(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    const struct sfs_workbench *bench = grouping->bench;
    const struct sfs_settings *settings = &bench->recipe->settings;
    struct sfs_scratch_space *scratch = &bench->output->footprint->scratch;
    sfs_spool_init(&streams->spool, bench->claim, scratch);
    sfs_backlog_init(&streams->backlog, bench->claim, settings->spill_compress, scratch);
    streams->count = settings->partitions;
    bool joined = bench->output->side.layout == SFS_LAYOUT_JOINED;
    return sfs_grouping_start_encoder(grouping, joined ? add_to_spool : NULL, err);
}

/* They take `affordable` bytes at most, unless that is less than the smallest buffers need. */
static int take_buffers(struct streams *streams, size_t affordable, struct sfs_error *err)
{
    struct sfs_claim *claim = streams->grouping.bench->claim;
    if (!streams->each) {
        if (!(streams->each = sfs_calloc(streams->count, sizeof *streams->each, err)))
            return -1;
        sfs_claim_force(claim, streams->count * sizeof *streams->each);
    }
    size_t size = SFS_FRAME_SIZE;
    while (size > SMALLEST_BUFFER && size * streams->count > affordable)
        size /= 2;
    /* Whoever has more than a share has now been asked for it, and gives it up soon. */
    if (!sfs_claim_try(claim, size * streams->count))
        sfs_claim_force(claim, size * streams->count);
    streams->buffer_size = size;
    if ((streams->buffers = sfs_pages_alloc(claim->budget, size * streams->count, err)))
        return 0;
    sfs_claim_return(claim, size * streams->count);
    return -1;
}

static void free_buffers(struct streams *streams)
{
    sfs_claim_free(streams->grouping.bench->claim, SFS_TAKE(streams->buffers),
                   streams->buffer_size * streams->count);
}

static int encode_buffer(struct streams *streams, uint32_t partition, struct sfs_error *err)
{
    struct stream *stream = &streams->each[partition];
    struct sfs_slice bytes = {streams->buffers + partition * streams->buffer_size, stream->length};
    sfs_encoder_seek(streams->grouping.encoder, partition, stream->offset);
    SFS_TRY(sfs_encoder_append(streams->grouping.encoder, partition, bytes, stream->records, err));
    *stream = (struct stream){.offset = stream->offset + stream->length};
    return 0;
}

static int empty_buffers(struct streams *streams, struct sfs_error *err)
{
    for (uint32_t partition = 0; streams->buffers && partition < streams->count; partition++)
        SFS_TRY(encode_buffer(streams, partition, err));
    free_buffers(streams);
    return sfs_encoder_flush(streams->grouping.encoder, err);
}

static inline int append(struct streams *streams, uint32_t partition, struct sfs_slice bytes,
                         bool starts_record, struct sfs_error *err)
{
    const size_t size = streams->buffer_size;
    struct stream *stream = &streams->each[partition];
    char *buffer = streams->buffers + partition * size;
    stream->records += starts_record;
    while (stream->length + bytes.length >= size) {
        size_t fitting = size - stream->length;
        memcpy(buffer + stream->length, bytes.bytes, fitting);
        stream->length = (uint32_t)size;
        SFS_TRY(encode_buffer(streams, partition, err));
        bytes = sfs_slice_after(bytes, fitting);
    }
    memcpy(buffer + stream->length, bytes.bytes, bytes.length);
    stream->length += (uint32_t)bytes.length;
    /* There are more streams than the processor's own prefetcher follows. */
    __builtin_prefetch(buffer + stream->length + 64, 1);
    __builtin_prefetch(buffer + stream->length + 128, 1);
    return 0;
}

static bool should_defer(const struct streams *streams, size_t share)
{
    if (!streams->buffers && share < MAX(2 * SMALLEST_BUFFER * streams->count, SMALLEST_SHARE))
        return true;
    return frames_made(streams) * sizeof(struct sfs_frame) > share / 4;
}

static int take_buffers_or_defer(struct streams *streams, struct sfs_error *err)
{
    size_t share = sfs_claim_share(streams->grouping.bench->claim);
    streams->next_check = frames_made(streams) + FRAMES_BETWEEN_CHECKS;
    if (!should_defer(streams, share))
        return streams->buffers ? 0 : take_buffers(streams, share / 2, err);
    streams->defers = true;
    SFS_TRY(empty_buffers(streams, err));
    return sfs_spool_evict(&streams->spool, err);
}

static int add_to_backlog(struct streams *streams, const struct sfs_batch *batch,
                          struct sfs_error *err)
{
    SFS_TRY(sfs_backlog_add(&streams->backlog, batch, err));
    return sfs_output_check_frames(
        streams->grouping.bench->output,
        frames_made(streams) + streams->backlog.record_bytes / SFS_FRAME_SIZE, err);
}

static int add(struct sfs_grouping *grouping, struct sfs_batch *batch, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    if (!streams->defers && (!streams->buffers || frames_made(streams) >= streams->next_check))
        SFS_TRY(take_buffers_or_defer(streams, err));
    if (streams->defers)
        return add_to_backlog(streams, batch, err);
    for (size_t i = 0, count = batch->count; i < count; i++)
        SFS_TRY(append(streams, batch->partitions[i], batch->records[i], true, err));
    return 0;
}

/* Spooled frames go first, since giving up the buffers leaves short frames. */
static int shrink(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    if (streams->defers)
        return sfs_backlog_flush(&streams->backlog, err);
    if (streams->spool.memory.charged < streams->buffer_size * streams->count)
        SFS_TRY(empty_buffers(streams, err));
    return sfs_spool_evict(&streams->spool, err);
}

static int complete_output(struct streams *streams, struct sfs_error *err)
{
    SFS_TRY(empty_buffers(streams, err));
    return sfs_spool_join(&streams->spool, streams->grouping.bench->output, err);
}

static int append_part(void *streams, uint32_t partition, struct sfs_slice bytes,
                       bool starts_record, struct sfs_error *err)
{
    return append(streams, partition, bytes, starts_record, err);
}

static int complete_from_backlog(struct streams *streams, struct sfs_error *err)
{
    const struct sfs_claim *claim = streams->grouping.bench->claim;
    size_t affordable =
        MAX(MAX(sfs_budget_limit(claim->budget) / 8, 8 * SFS_MIB), sfs_claim_share(claim) / 2);
    SFS_TRY(take_buffers(streams, MIN(affordable, 4 * streams->backlog.record_bytes), err));
    SFS_TRY(sfs_backlog_replay(&streams->backlog, append_part, streams, err));
    sfs_backlog_clear(&streams->backlog);
    return complete_output(streams, err);
}

static int finish(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    if (!streams->defers)
        return complete_output(streams, err);
    struct sfs_budget *budget = grouping->bench->claim->budget;
    SFS_TRY(sfs_backlog_flush(&streams->backlog, err));
    sfs_budget_begin_merge(budget);
    int result = complete_from_backlog(streams, err);
    sfs_budget_end_merge(budget);
    return result;
}

static void stop(struct sfs_grouping *grouping)
{
    struct streams *streams = streams_of(grouping);
    free_buffers(streams);
    sfs_backlog_clear(&streams->backlog);
    sfs_spool_free(&streams->spool);
    if (streams->each)
        sfs_claim_return(grouping->bench->claim, streams->count * sizeof *streams->each);
    free(streams->each);
}

const struct sfs_strategy sfs_strategy_streams = {
    sizeof(struct streams), start, add, shrink, finish, stop};

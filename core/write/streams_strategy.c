/* The bypass and hash writers. Each partition fills a buffer of its own, and a full one becomes a
 * frame: for bypass in the spool, for hash straight in the partition's file. The buffers are a
 * whole frame each if memory allows, and smaller if not. */
#include "write/spool.h"
#include "write/strategy.h"

#define SMALLEST_BUFFER SFS_KIB
#define SMALLEST_GOOD_BUFFER (4 * SFS_KIB)

struct stream {
    uint32_t length, records; /* in the buffer */
    uint64_t offset;          /* of the buffer within the block */
};

struct streams {
    struct sfs_grouping grouping;
    struct stream *each;
    size_t count;
    char *buffers; /* NULL while they are given up */
    size_t buffer_size;
    bool joined;
    struct sfs_spool spool;
};

static struct streams *streams_of(struct sfs_grouping *grouping)
{
    return SFS_CONTAINER(grouping, struct streams, grouping);
}

bool sfs_streams_fit(const struct sfs_workbench *bench)
{
    return bench->recipe->settings.partitions * SMALLEST_GOOD_BUFFER <=
           MAX(sfs_claim_share(bench->claim) / 2, SFS_MIB);
}

static int add_to_spool(void *grouping, const struct sfs_frame *frames, size_t count,
                        const char *stored, struct sfs_error *err)
{
    return sfs_spool_add(&streams_of(grouping)->spool, frames, count, stored, err);
}

static int start(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    const struct sfs_workbench *bench = grouping->bench;
    sfs_spool_init(&streams->spool, bench->claim, bench->output->store->scratch_fd);
    streams->joined = bench->output->side.layout == SFS_LAYOUT_JOINED;
    streams->count = bench->recipe->settings.partitions;
    if (!(streams->each = sfs_calloc(streams->count, sizeof *streams->each, err)))
        return -1;
    return sfs_grouping_start_encoder(grouping, streams->joined ? add_to_spool : NULL, err);
}

static int take_buffers(struct streams *streams, struct sfs_error *err)
{
    struct sfs_claim *claim = streams->grouping.bench->claim;
    size_t size = SFS_FRAME_SIZE, affordable = sfs_claim_share(claim) / 2;
    for (; size > SMALLEST_BUFFER; size /= 2)
        if (size * streams->count <= affordable && sfs_claim_try(claim, size * streams->count))
            break;
    if (size == SMALLEST_BUFFER)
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

static int add(struct sfs_grouping *grouping, struct sfs_batch *batch, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    if (!streams->buffers)
        SFS_TRY(take_buffers(streams, err));
    const size_t size = streams->buffer_size;
    for (size_t i = 0, count = batch->count; i < count; i++) {
        uint32_t partition = batch->partitions[i];
        struct stream *stream = &streams->each[partition];
        char *buffer = streams->buffers + partition * size;
        struct sfs_slice record = batch->records[i];
        stream->records++;
        while (stream->length + record.length >= size) {
            size_t fitting = size - stream->length;
            memcpy(buffer + stream->length, record.bytes, fitting);
            stream->length = (uint32_t)size;
            SFS_TRY(encode_buffer(streams, partition, err));
            record = sfs_slice_after(record, fitting);
        }
        memcpy(buffer + stream->length, record.bytes, record.length);
        stream->length += (uint32_t)record.length;
        /* There are more streams than the processor's own prefetcher follows. */
        __builtin_prefetch(buffer + stream->length + 64, 1);
        __builtin_prefetch(buffer + stream->length + 128, 1);
    }
    return 0;
}

static int empty_buffers(struct streams *streams, struct sfs_error *err)
{
    for (uint32_t partition = 0; streams->buffers && partition < streams->count; partition++)
        SFS_TRY(encode_buffer(streams, partition, err));
    free_buffers(streams);
    return sfs_encoder_flush(streams->grouping.encoder, err);
}

/* Spooled frames go first, since giving up the buffers leaves short frames. */
static int shrink(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    if (streams->spool.memory.charged < streams->buffer_size * streams->count)
        SFS_TRY(empty_buffers(streams, err));
    return sfs_spool_evict(&streams->spool, err);
}

static int finish(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct streams *streams = streams_of(grouping);
    SFS_TRY(empty_buffers(streams, err));
    return sfs_spool_join(&streams->spool, grouping->bench->output, err);
}

static void stop(struct sfs_grouping *grouping)
{
    struct streams *streams = streams_of(grouping);
    free_buffers(streams);
    sfs_spool_free(&streams->spool);
    free(streams->each);
}

const struct sfs_strategy sfs_strategy_streams = {
    sizeof(struct streams), start, add, shrink, finish, stop};

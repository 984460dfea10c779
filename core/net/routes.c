#include "net/routes.h"

#include "base/pool.h"
#include "base/text.h"
#include "base/wire.h"
#include "codec/codec.h"
#include "store/blocks.h"

#include <inttypes.h>

/* The frames that a read asks for, as they are stored. */
struct frame_stream {
    struct sfs_body stream;
    const struct sfs_server_options *server;
    struct sfs_block_request request;
    size_t next_piece;
    struct sfs_table *table;
    size_t frame, end; /* of the present piece */
    size_t sent;       /* of that frame's header and bytes */
};

static int open_piece(struct frame_stream *frames, size_t index, struct sfs_error *err)
{
    const struct sfs_piece *piece = &frames->request.pieces[frames->request.culprit = index];
    sfs_table_release_scoped(&frames->table);
    frames->table =
        sfs_table_get(frames->server->store, frames->request.shuffle, piece->attempt, err);
    return frames->table ? sfs_table_cover(frames->table, piece, &frames->frame, &frames->end, err)
                         : -1;
}

static int produce_frames(struct sfs_body *stream, char *out, size_t length, struct sfs_error *err)
{
    struct frame_stream *frames = SFS_CONTAINER(stream, struct frame_stream, stream);
    frames->server->counters->bytes += length;
    while (length > 0) {
        if (frames->frame == frames->end)
            SFS_TRY(open_piece(frames, frames->next_piece++, err));
        const struct sfs_side_file *side = &frames->table->side;
        const struct sfs_frame *frame = &side->frames[frames->frame];
        size_t whole = SFS_FRAME_HEADER_SIZE + (size_t)frame->stored_length, step;
        if (frames->sent < SFS_FRAME_HEADER_SIZE) {
            char header[SFS_FRAME_HEADER_SIZE];
            sfs_frame_header_encode(frame, side->attempt, header);
            step = MIN(length, SFS_FRAME_HEADER_SIZE - frames->sent);
            memcpy(out, header + frames->sent, step);
        } else {
            step = MIN(length, whole - frames->sent);
            SFS_TRY(sfs_table_read_stored(frames->server->store, frames->table, frames->frame,
                                          frames->sent - SFS_FRAME_HEADER_SIZE, out, step, err));
        }
        out += step;
        length -= step;
        frames->sent = (frames->sent + step) % whole;
        frames->frame += frames->sent == 0;
    }
    return 0;
}

static void free_frames(struct sfs_body *stream)
{
    struct frame_stream *frames = SFS_CONTAINER(stream, struct frame_stream, stream);
    sfs_table_release_scoped(&frames->table);
    free(frames->request.pieces);
    free(frames);
}

/* Finds the reply's length, and so meets most faults while they can still be reported. */
static int measure_frames(struct frame_stream *frames, struct sfs_error *err)
{
    const struct sfs_block_request *request = &frames->request;
    uint64_t asked = 0;
    for (size_t i = 0; i < request->count; i++) {
        uint64_t length = request->pieces[i].length;
        if (length == 0 || length > SFS_MOST_REQUEST_BYTES ||
            (asked += length) > SFS_MOST_REQUEST_BYTES)
            return SFS_FAIL(err, E2BIG, "a read asks for 1 to %d bytes", SFS_MOST_REQUEST_BYTES);
        SFS_TRY(open_piece(frames, i, err));
        if (request->suspicious)
            SFS_TRY(sfs_table_verify(frames->server->store, frames->table, frames->frame,
                                     frames->end, err));
        for (; frames->frame < frames->end; frames->frame++)
            frames->stream.length +=
                SFS_FRAME_HEADER_SIZE + frames->table->side.frames[frames->frame].stored_length;
    }
    return 0;
}

static int answer_read(const struct sfs_server_options *server, struct sfs_block_request *request,
                       struct sfs_answer *answer, struct sfs_error *err)
{
    struct frame_stream *frames = sfs_calloc(1, sizeof *frames, err);
    if (!frames)
        return -1;
    *frames = (struct frame_stream){{0, produce_frames, free_frames}, server, *request};
    request->pieces = NULL;
    if (measure_frames(frames, err) < 0) {
        request->culprit = frames->request.culprit;
        free_frames(&frames->stream);
        return -1;
    }
    struct sfs_server_counters *counters = server->counters;
    counters->requests++;
    for (uint64_t largest = counters->largest_reply; largest < frames->stream.length;)
        if (atomic_compare_exchange_weak(&counters->largest_reply, &largest, frames->stream.length))
            break;
    answer->stream = &frames->stream;
    return 0;
}

static int answer_sizes(struct sfs_store *store, enum sfs_block_operation operation,
                        struct sfs_block_request *request, struct sfs_buffer *out,
                        struct sfs_error *err)
{
    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    request->sizes = &sizes;
    int result = store->source.run[operation](&store->source, request, err);
    request->sizes = NULL;
    sfs_sizes_encode(&sizes, out);
    for (size_t i = 0; operation == SFS_BLOCKS_MEASURE && i < request->count; i++)
        sfs_put_number(out, request->pieces[i].length);
    sfs_checksum_append(out, 0);
    return result;
}

int sfs_answer_blocks(const struct sfs_server_options *server, enum sfs_block_operation operation,
                      struct sfs_slice body, struct sfs_answer *answer, struct sfs_error *err)
{
    struct sfs_block_request request = {0};
    int result = sfs_block_request_decode(body, &request, err);
    if (result == 0 && request.node != server->store->identity.node) {
        result = SFS_FAIL(err, ESTALE, "another node than %016" PRIx64 " has this address now",
                          request.node);
    } else if (result == 0) {
        result = operation == SFS_BLOCKS_READ
                     ? answer_read(server, &request, answer, err)
                     : answer_sizes(server->store, operation, &request, &answer->body, err);
        answer->has_culprit = result < 0;
        answer->culprit = request.culprit;
    }
    free(request.pieces);
    return result;
}

/* One whole block, decoded. */
struct block_stream {
    struct sfs_body stream;
    struct sfs_store *store;
    struct sfs_block_request request;
    struct sfs_piece piece;
};

static int produce_block(struct sfs_body *stream, char *out, size_t length, struct sfs_error *err)
{
    struct block_stream *block = SFS_CONTAINER(stream, struct block_stream, stream);
    block->piece.offset += block->piece.length;
    block->piece.length = length;
    block->piece.out = out;
    return block->store->source.run[SFS_BLOCKS_READ](&block->store->source, &block->request, err);
}

static void free_block(struct sfs_body *stream)
{
    free(SFS_CONTAINER(stream, struct block_stream, stream));
}

int sfs_answer_named_block(const struct sfs_server_options *server, const char *path,
                           struct sfs_answer *answer, struct sfs_error *err)
{
    SFS_AUTO_FREE char *copy = sfs_slice_copy(sfs_slice_of(path), err);
    if (!copy)
        return -1;
    char *rest = copy, *shuffle = strsep(&rest, "/"), *map = strsep(&rest, "/");
    uint64_t partition;
    if (!rest || !sfs_parse_plain_count(sfs_slice_of(rest), &partition))
        return SFS_FAIL(err, ENOENT, "expected %sJOB/MAP/R", SFS_PATH_BLOCK);
    struct sfs_map_place place;
    SFS_TRY(server->find_map(server->context, shuffle, map, &place, err));
    if (partition >= place.partitions)
        return SFS_FAIL(err, ENOENT, "the shuffle has %" PRIu64 " partitions", place.partitions);
    memcpy(answer->moved_to, place.elsewhere, sizeof answer->moved_to);
    if (answer->moved_to[0])
        return 0;

    SFS_AUTO_TABLE struct sfs_table *table =
        sfs_table_get(server->store, place.shuffle, place.attempt, err);
    const struct shufflefs_codec *codec = table ? sfs_codec_find(table->side.codec, err) : NULL;
    struct block_stream *block = codec ? sfs_calloc(1, sizeof *block, err) : NULL;
    if (!block)
        return -1;
    *block = (struct block_stream){
        {sfs_side_file_block_size(&table->side, (uint32_t)partition), produce_block, free_block},
        server->store,
        {.shuffle = place.shuffle, .codec = codec, .pieces = &block->piece, .count = 1},
        {.attempt = place.attempt, .partition = (uint32_t)partition}};
    answer->stream = &block->stream;
    return 0;
}

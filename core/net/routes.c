#include "net/routes.h"

#include "base/pool.h"
#include "base/text.h"
#include "base/wire.h"
#include "codec/codec.h"
#include "net/frame_stream.h"
#include "store/blocks.h"
#include "store/finder.h"

#include <inttypes.h>

static int answer_read(const struct sfs_server_options *server, struct sfs_block_request *request,
                       struct sfs_answer *answer, struct sfs_error *err)
{
    struct sfs_server_counters *counters = server->counters;
    if (!(answer->stream = sfs_frame_stream_new(server->store, request, &counters->bytes, err)))
        return -1;
    counters->requests++;
    for (uint64_t largest = counters->largest_reply; largest < answer->stream->length;)
        if (atomic_compare_exchange_weak(&counters->largest_reply, &largest,
                                         answer->stream->length))
            break;
    return 0;
}

static int answer_sizes(struct sfs_store *store, enum sfs_block_operation operation,
                        struct sfs_block_request *request, struct sfs_buffer *out,
                        struct sfs_error *err)
{
    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    request->sizes = &sizes;
    int result = store->source.run(&store->source, operation, request, err);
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
    struct sfs_volume *bucket;
    struct sfs_block_request request;
    struct sfs_piece piece;
};

static int produce_block(struct sfs_body *stream, char *out, size_t length, struct sfs_error *err)
{
    struct block_stream *block = SFS_CONTAINER(stream, struct block_stream, stream);
    block->piece.offset += block->piece.length;
    block->piece.length = length;
    block->piece.out = out;
    return sfs_blocks_run(block->store, block->bucket, SFS_BLOCKS_READ, &block->request, err);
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

    SFS_AUTO_FINDER struct sfs_finder finder = {server->store, place.shuffle, place.bucket};
    uint64_t length;
    SFS_TRY(sfs_finder_measure(&finder, place.attempt, (uint32_t)partition, &length, err));
    const struct shufflefs_codec *codec = sfs_codec_find(finder.table->codec, err);
    struct block_stream *block = codec ? sfs_calloc(1, sizeof *block, err) : NULL;
    if (!block)
        return -1;
    *block = (struct block_stream){
        {length, produce_block, free_block},
        server->store,
        place.bucket,
        {.shuffle = place.shuffle, .codec = codec, .pieces = &block->piece, .count = 1},
        {.attempt = place.attempt, .partition = (uint32_t)partition}};
    answer->stream = &block->stream;
    return 0;
}

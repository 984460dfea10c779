/* Input: a digit that picks the kind of message, and messages of that kind without checksums. */
#include "support.h"

#include "base/hash.h"
#include "codec/codec.h"
#include "net/routes.h"
#include "store/holdings.h"
#include "store/output.h"

enum { NODE = 1, SHUFFLE = 2, ATTEMPT = 3, BLOCKS = 2, FRAMES_PER_BLOCK = 3, FRAME_LENGTH = 40 };

static char byte_of_block(uint32_t partition, uint64_t offset)
{
    return (char)(sfs_mix(sfs_mix(partition) + offset) & 0x7f);
}

static void write_map(struct sfs_store *store)
{
    struct sfs_error err;
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, store->options.budget);
    struct sfs_side_file side = {
        .shuffle = SHUFFLE, .attempt = ATTEMPT, .codec = "none", .partitions = BLOCKS + 1};
    struct sfs_footprint footprint;
    sfs_footprint_init(&footprint, store->quotas, &store->disks, (struct sfs_payer){SHUFFLE});
    struct sfs_output *output = sfs_output_new(store, &side, &claim, &footprint, &err);
    REQUIRE(output);
    for (uint32_t i = 0; i < BLOCKS * FRAMES_PER_BLOCK; i++) {
        struct sfs_frame frame = {i / FRAMES_PER_BLOCK, FRAME_LENGTH, FRAME_LENGTH, 1,
                                  (uint64_t)(i % FRAMES_PER_BLOCK) * FRAME_LENGTH};
        char bytes[FRAME_LENGTH];
        for (size_t at = 0; at < sizeof bytes; at++)
            bytes[at] = byte_of_block(frame.partition, frame.raw_offset + at);
        frame.hash = sfs_hash(bytes, sizeof bytes);
        REQUIRE(sfs_output_append(output, &frame, (const char *[]){bytes}, 1, &err) == 0);
    }
    REQUIRE(sfs_output_finish(output, "m", side.digest, false, &err) == 0);
    sfs_output_close(output, true);
    sfs_claim_close(&claim);
}

static const struct sfs_server_options *server_of_one_map(void)
{
    static struct sfs_server_counters counters;
    static struct sfs_server_options server = {.counters = &counters};
    if (server.store)
        return &server;
    struct sfs_error err;
    struct sfs_store_options options = {.path = work_directory(),
                                        .budget = sfs_budget_new(64 * SFS_MIB, &err),
                                        .memory = sfs_cache_new(SFS_MIB, NULL, &err)};
    REQUIRE(options.budget && options.memory);
    server.store = sfs_store_open(&options, &err);
    REQUIRE(server.store);
    server.store->identity.node = NODE;
    write_map(server.store);
    return &server;
}

/* A read that the server accepts must bring the asker the right bytes. */
static void receive_answer(struct sfs_slice body, struct sfs_body *stream)
{
    struct sfs_error err;
    struct sfs_block_request request = {.codec = &sfs_codec_none};
    REQUIRE(sfs_block_request_decode(body, &request, &err) == 0);
    for (size_t i = 0; i < request.count; i++)
        request.pieces[i].out = exact_room(request.pieces[i].length);

    SFS_AUTO(sfs_frame_receiver_free) struct sfs_frame_receiver receiver = {&request};
    char room[50];
    for (uint64_t left = stream->length, step; left > 0; left -= step) {
        step = MIN(left, sizeof room);
        REQUIRE(stream->produce(stream, room, step, &err) == 0);
        REQUIRE(sfs_frame_receiver_feed(&receiver, (struct sfs_slice){room, step}, &err) == 0);
    }
    REQUIRE(sfs_frame_receiver_finish(&receiver, &err) == 0);

    for (struct sfs_piece *piece = request.pieces; piece < request.pieces + request.count;
         piece++) {
        for (uint64_t at = 0; at < piece->length; at++)
            REQUIRE(piece->out[at] == byte_of_block(piece->partition, piece->offset + at));
        free(piece->out);
    }
    free(request.pieces);
}

static void block_request(struct sfs_slice input)
{
    struct sfs_error err;
    struct sfs_answer answer = {0};
    enum sfs_block_operation operation = take_byte(&input) % SFS_BLOCK_OPERATIONS;
    (void)sfs_answer_blocks(server_of_one_map(), operation, input, &answer, &err);
    if (answer.stream) {
        receive_answer(input, answer.stream);
        answer.stream->free(answer.stream);
    }
    sfs_buffer_free(&answer.body);

    struct sfs_holding holding;
    REQUIRE(sfs_holding_find(server_of_one_map()->store, ATTEMPT, &holding) && !holding.damaged);
}

/* Each frame is given as its partition, offset, decoded length, stored length and bytes. */
static void build_reply(struct sfs_slice input, struct sfs_buffer *reply)
{
    for (struct sfs_cursor in = {input}; in.rest.length > 0;) {
        struct sfs_frame frame = {.partition = (uint32_t)sfs_get_number(&in)};
        frame.raw_offset = sfs_get_number(&in);
        frame.raw_length = (uint32_t)sfs_get_number(&in);
        frame.stored_length = (uint32_t)sfs_get_number(&in);
        struct sfs_slice stored = take_bytes(&in.rest, frame.stored_length);
        frame.hash = sfs_hash(stored.bytes, stored.length);
        char header[SFS_FRAME_HEADER_SIZE];
        sfs_frame_header_encode(&frame, ATTEMPT, header);
        sfs_buffer_append(reply, header, sizeof header);
        sfs_buffer_add(reply, stored);
    }
}

static void block_reply(struct sfs_slice input)
{
    struct sfs_error err;
    SFS_AUTO_FREE char *first = exact_room(10);
    SFS_AUTO_FREE char *second = exact_room(3);
    struct sfs_piece pieces[] = {{ATTEMPT, 0, 2, 10, first}, {ATTEMPT, 1, 0, 3, second}};
    unsigned choice = take_byte(&input);
    struct sfs_block_request request = {.codec = choice % 2 ? &sfs_codec_lz4 : &sfs_codec_none,
                                        .pieces = pieces,
                                        .count = SFS_COUNT(pieces)};
    SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
    build_reply(input, &reply);

    SFS_AUTO(sfs_frame_receiver_free) struct sfs_frame_receiver receiver = {&request};
    for (struct sfs_slice rest = sfs_buffer_slice(&reply); rest.length > 0;) {
        if (sfs_frame_receiver_feed(&receiver, take_bytes(&rest, choice / 2 + 1), &err) < 0) {
            REQUIRE(err.code == EIO && request.culprit < request.count);
            return;
        }
    }
    (void)sfs_frame_receiver_finish(&receiver, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const kinds[])(struct sfs_slice) = {block_request, block_reply};
    struct sfs_slice input = {(const char *)data, size};
    unsigned kind = take_byte(&input) % SFS_COUNT(kinds);
    kinds[kind](input);
    return 0;
}

/* Requests for blocks, and the receiver of their frames. */
#include "support.h"

#include "base/hash.h"
#include "codec/codec.h"
#include "net/protocol.h"

enum { ATTEMPT = 9 };

static void add_frame(struct sfs_buffer *reply, uint64_t attempt, uint32_t partition,
                      uint64_t offset, const char *text)
{
    char header[SFS_FRAME_HEADER_SIZE], stored[128];
    struct sfs_frame frame = {partition, (uint32_t)strlen(text), .raw_offset = offset};
    frame.stored_length = (uint32_t)sfs_codec_lz4.encode(text, frame.raw_length, stored);
    frame.hash = sfs_hash(stored, frame.stored_length);
    sfs_frame_header_encode(&frame, attempt, header);
    sfs_buffer_append(reply, header, sizeof header);
    sfs_buffer_append(reply, stored, frame.stored_length);
}

static void make_reply(struct sfs_buffer *reply)
{
    add_frame(reply, ATTEMPT, 0, 0, "abcd");
    add_frame(reply, ATTEMPT, 0, 4, "efgh");
    add_frame(reply, ATTEMPT, 0, 8, "ijkl");
    add_frame(reply, ATTEMPT, 1, 0, "xyz");
}

/* Asks for bytes 2 to 9 of block 0 and all of block 1. */
static int receive(struct sfs_slice reply, size_t first, size_t step)
{
    char out[] = "........|...|";
    struct sfs_piece pieces[] = {{ATTEMPT, 0, 2, 8, out}, {ATTEMPT, 1, 0, 3, out + 9}};
    struct sfs_block_request request = {.codec = &sfs_codec_lz4, .pieces = pieces, .count = 2};
    SFS_AUTO(sfs_frame_receiver_free) struct sfs_frame_receiver receiver = {&request};
    for (size_t length = first; reply.length > 0; length = step)
        SFS_TRY(sfs_frame_receiver_feed(&receiver, take(&reply, length), &problem));
    SFS_TRY(sfs_frame_receiver_finish(&receiver, &problem));
    assert_string_equal(out, "cdefghij|xyz|");
    return 0;
}

static void assert_refused(const struct sfs_buffer *reply)
{
    FAILS(receive(sfs_buffer_slice(reply), SIZE_MAX, 1), EIO);
}

TEST(a_reply_may_be_cut_at_any_bytes)
{
    SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
    make_reply(&reply);
    for (size_t cut = 0; cut <= reply.length; cut++) {
        SUCCEEDS(receive(sfs_buffer_slice(&reply), cut, SIZE_MAX));
        SUCCEEDS(receive(sfs_buffer_slice(&reply), cut, cut + 1));
    }
}

TEST(a_short_long_or_changed_reply_fails)
{
    SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
    make_reply(&reply);
    for (size_t at = 0; at < reply.length; at++) {
        FAILS(receive((struct sfs_slice){reply.bytes, at}, SIZE_MAX, 1), EIO);
        reply.bytes[at] ^= 1;
        assert_refused(&reply);
        reply.bytes[at] ^= 1;
    }
    sfs_buffer_put(&reply, '\0');
    assert_refused(&reply);
}

TEST(an_intact_frame_from_another_place_fails)
{
    static const struct {
        uint64_t attempt;
        uint32_t partition, offset;
    } places[] = {{ATTEMPT + 1, 0, 4}, {ATTEMPT, 1, 4}, {ATTEMPT, 0, 0}, {ATTEMPT, 0, 5}};
    for (size_t i = 0; i < SFS_COUNT(places); i++) {
        SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
        add_frame(&reply, ATTEMPT, 0, 0, "abcd");
        add_frame(&reply, places[i].attempt, places[i].partition, places[i].offset, "EFGH");
        assert_refused(&reply);
        assert_problem_mentions("header");
    }
}

TEST(a_request_arrives_whole_or_is_refused)
{
    struct sfs_piece pieces[] = {{UINT64_MAX, 5, 1ULL << 40, 7}, {2, 0, 0, 300}};
    struct sfs_block_request sent = {1, 2, NULL, pieces, SFS_COUNT(pieces), true};
    SFS_AUTO_BUFFER struct sfs_buffer body = {0};
    sfs_block_request_encode(&sent, &body);
    for (size_t length = 0; length <= body.length; length++) {
        struct sfs_block_request request = {0};
        struct sfs_slice arrived = {body.bytes, length};
        if (length < body.length) {
            FAILS(sfs_block_request_decode(arrived, &request, &problem), EPROTO);
        } else {
            SUCCEEDS(sfs_block_request_decode(arrived, &request, &problem));
            assert_true(request.node == 1 && request.shuffle == 2 && request.suspicious);
            assert_true(request.count == 2 && request.pieces[0].attempt == UINT64_MAX);
            assert_true(request.pieces[0].offset == 1ULL << 40 && request.pieces[1].length == 300);
        }
        free(request.pieces);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_may_be_cut_at_any_bytes),
        cmocka_unit_test(a_short_long_or_changed_reply_fails),
        cmocka_unit_test(an_intact_frame_from_another_place_fails),
        cmocka_unit_test(a_request_arrives_whole_or_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

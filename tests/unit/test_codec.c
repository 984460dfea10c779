#include "support.h"

#include "base/hash.h"
#include "codec/codec.h"
#include "codec/encoder.h"
#include "codec/lz4_block.h"

static const struct shufflefs_codec *const codecs[] = {&sfs_codec_none, &sfs_codec_lz4,
                                                       &sfs_codec_zstd};
static char stored[SFS_MAX_STORED_FRAME], decoded[SFS_FRAME_SIZE];

static int decode(const struct shufflefs_codec *codec, size_t stored_length, size_t raw_length)
{
    return sfs_frame_decode(codec, (struct sfs_slice){stored, stored_length},
                            sfs_hash(stored, stored_length), decoded, raw_length, &problem);
}

TEST(every_codec_restores_compressible_and_random_frames)
{
    const size_t lengths[] = {1, 12, 13, 1000, SFS_FRAME_SIZE};
    for (size_t i = 0; i < 2 * SFS_COUNT(lengths); i++) {
        SFS_AUTO_BUFFER struct sfs_buffer raw = {0};
        append_random(&raw, lengths[i / 2], i % 2 ? 256 : 2);
        for (size_t c = 0; c < SFS_COUNT(codecs); c++) {
            size_t length = codecs[c]->encode(raw.bytes, raw.length, stored);
            assert_in_range(length, 1, codecs[c]->bound(raw.length));
            SUCCEEDS(decode(codecs[c], length, raw.length));
            assert_bytes((struct sfs_slice){decoded, raw.length}, sfs_buffer_slice(&raw));
        }
    }
}

TEST(lz4_compresses_and_restores_short_lines)
{
    SFS_AUTO_BUFFER struct sfs_buffer raw = {0};
    while (raw.length < SFS_FRAME_SIZE)
        sfs_buffer_printf(&raw, "user%u\t1\n", (unsigned)random_below(100));
    for (size_t length = SFS_FRAME_SIZE; length > 1000; length /= 2) {
        size_t stored_length = sfs_codec_lz4.encode(raw.bytes, length, stored);
        assert_in_range(stored_length, 1, length * 3 / 4);
        SUCCEEDS(decode(&sfs_codec_lz4, stored_length, length));
        assert_memory_equal(decoded, raw.bytes, length);
    }
}

TEST(a_changed_cut_or_mismeasured_frame_is_an_io_error)
{
    SFS_AUTO_BUFFER struct sfs_buffer raw = {0};
    append_random(&raw, 200, 2);
    for (size_t c = 0; c < SFS_COUNT(codecs); c++) {
        size_t length = codecs[c]->encode(raw.bytes, raw.length, stored);
        uint64_t hash = sfs_hash(stored, length);
        for (size_t at = 0; at < length; at++) {
            FAILS(decode(codecs[c], at, raw.length), EIO);
            stored[at] ^= 1;
            FAILS(sfs_frame_decode(codecs[c], (struct sfs_slice){stored, length}, hash, decoded,
                                   raw.length, &problem),
                  EIO);
            stored[at] ^= 1;
        }
        FAILS(decode(codecs[c], length, raw.length - 1), EIO);
        FAILS(decode(codecs[c], length, raw.length + 1), EIO);
    }
}

TEST(an_lz4_frame_is_a_whole_lz4_java_stream)
{
    size_t length = sfs_codec_lz4.encode("abc", 3, stored);
    assert_bytes((struct sfs_slice){stored, length},
                 BYTES("LZ4Block\x16\3\0\0\0\3\0\0\0\x22\xb2\x4c\x0d"
                       "abc"
                       "LZ4Block\x16\0\0\0\0\0\0\0\0\0\0\0\0"));
    struct sfs_lz4_header header;
    assert_true(sfs_lz4_parse_header(stored, &header));
    stored[8] = 0x36;
    assert_false(sfs_lz4_parse_header(stored, &header));
}

static struct sfs_digest digest_of(uint32_t partition, uint64_t offset, struct sfs_slice bytes)
{
    struct sfs_digest digest = {0};
    sfs_digest_add(&digest, partition, offset, bytes);
    return digest;
}

TEST(the_digest_is_the_sum_that_the_store_format_gives)
{
    SFS_AUTO_BUFFER struct sfs_buffer block = {0};
    append_random(&block, 10000, 256);
    struct sfs_digest expected = {0};
    for (uint64_t offset = 0; offset < block.length; offset++) {
        uint64_t weights = sfs_mix(offset % 4096 / 4), factor = sfs_mix(7) + offset / 4096;
        uint64_t value = (uint64_t)(unsigned char)block.bytes[offset] << offset % 4 * 8;
        for (int lane = 0; lane < 2; lane++, weights >>= 32) {
            factor = sfs_mix(factor);
            expected.lanes[lane] += (value * ((uint32_t)weights | 1) + 1) * (factor | 1);
        }
    }
    assert_true(sfs_digest_equal(digest_of(7, 0, sfs_buffer_slice(&block)), expected));
    assert_int_equal(sfs_mix(0), 0xe220a8397b1dcdaf);
}

TEST(the_digest_does_not_depend_on_cuts_or_their_order)
{
    SFS_AUTO_BUFFER struct sfs_buffer block = {0};
    append_random(&block, 4200, 256);
    struct sfs_digest whole = digest_of(3, 0, sfs_buffer_slice(&block));
    for (size_t cut = 0; cut <= block.length; cut++) {
        struct sfs_digest digest =
            digest_of(3, cut, sfs_slice_after(sfs_buffer_slice(&block), cut));
        sfs_digest_add(&digest, 3, 0, (struct sfs_slice){block.bytes, cut});
        assert_true(sfs_digest_equal(digest, whole));
    }
}

TEST(the_digest_tells_apart_order_place_and_trailing_zeros)
{
    const struct sfs_digest digests[] = {digest_of(0, 0, BYTES("")),
                                         digest_of(0, 0, BYTES("\0")),
                                         digest_of(0, 0, BYTES("aaa\nbbb\n")),
                                         digest_of(0, 0, BYTES("bbb\naaa\n")),
                                         digest_of(1, 0, BYTES("aaa\nbbb\n")),
                                         digest_of(0, 4096, BYTES("aaa\nbbb\n")),
                                         digest_of(0, 0, BYTES("aaa\nbbb\n\0"))};
    for (size_t i = 0; i < SFS_COUNT(digests); i++)
        for (size_t j = 0; j < i; j++)
            assert_false(sfs_digest_equal(digests[i], digests[j]));
}

enum { LARGE_EVERY = 600 };

struct received {
    const struct shufflefs_codec *codec;
    struct sfs_buffer bytes;
    uint32_t partition;
    uint64_t offset, records;
};

static int receive(void *context, const struct sfs_frame *frames, size_t count, const char *bytes,
                   struct sfs_error *err)
{
    struct received *received = context;
    assert_in_range(count, 1, SFS_ENCODER_BATCH_FRAMES);
    for (const struct sfs_frame *frame = frames; frame < frames + count; frame++) {
        assert_true(frame->partition >= received->partition);
        assert_int_equal(frame->raw_offset,
                         frame->partition == received->partition ? received->offset : 0);
        SFS_TRY(sfs_frame_decode(received->codec, (struct sfs_slice){bytes, frame->stored_length},
                                 frame->hash, decoded, frame->raw_length, err));
        sfs_buffer_append(&received->bytes, decoded, frame->raw_length);
        received->partition = frame->partition;
        received->offset = frame->raw_offset + frame->raw_length;
        received->records += frame->records;
        bytes += frame->stored_length;
    }
    return 0;
}

/* Hundreds of tiny blocks, with a few of several frames among them. */
static void check_encoder(const struct shufflefs_codec *codec, size_t memory,
                          struct sfs_pool *workers, struct sfs_slice source)
{
    struct sfs_budget *budget = MADE(sfs_budget_new(memory, &problem));
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, budget);
    struct received received = {codec};
    struct sfs_encoder_options options = {codec, &claim, workers, true, receive, &received};
    struct sfs_encoder *encoder = MADE(sfs_encoder_new(&options, &problem));

    struct sfs_digest digest = {0};
    uint64_t records = 0;
    struct sfs_slice rest = source;
    for (uint32_t partition = 0; rest.length > 0; partition++) {
        size_t length =
            partition % LARGE_EVERY < 4 ? partition % 5 * SFS_FRAME_SIZE : random_below(9);
        struct sfs_slice block = take(&rest, length);
        sfs_digest_add(&digest, partition, 0, block);
        for (; block.length > 0; records++) {
            struct sfs_slice record = take(&block, 1 + random_below(90000));
            SUCCEEDS(sfs_encoder_append(encoder, partition, record, 1, &problem));
        }
        if (partition == LARGE_EVERY + 100)
            SUCCEEDS(sfs_encoder_flush(encoder, &problem));
    }
    SUCCEEDS(sfs_encoder_flush(encoder, &problem));

    assert_bytes(sfs_buffer_slice(&received.bytes), source);
    assert_int_equal(received.records, records);
    assert_true(sfs_digest_equal(sfs_encoder_digest(encoder), digest));
    assert_int_equal(sfs_budget_used(budget), 0);
    sfs_encoder_free(encoder);
    sfs_buffer_free(&received.bytes);
    sfs_claim_close(&claim);
    sfs_budget_free(budget);
}

TEST(the_encoder_delivers_frames_in_order_with_any_memory_and_workers)
{
    SFS_AUTO_BUFFER struct sfs_buffer source = {0};
    append_random(&source, SFS_MIB, 256);
    append_random(&source, SFS_MIB, 3);
    struct sfs_pool *workers = MADE(sfs_pool_new(3, &problem));
    for (size_t c = 0; c < SFS_COUNT(codecs); c++) {
        check_encoder(codecs[c], SFS_MIB, workers, sfs_buffer_slice(&source));
        check_encoder(codecs[c], 64 * SFS_MIB, NULL, sfs_buffer_slice(&source));
        check_encoder(codecs[c], 64 * SFS_MIB, workers, sfs_buffer_slice(&source));
    }
    sfs_pool_free(workers);
}

static int refuse(void *context, const struct sfs_frame *frames, size_t count, const char *bytes,
                  struct sfs_error *err)
{
    (void)context, (void)frames, (void)count, (void)bytes;
    return SFS_FAIL(err, ENOSPC, "the disk is full");
}

TEST(the_encoder_passes_on_a_failure_and_returns_its_memory)
{
    struct sfs_budget *budget = MADE(sfs_budget_new(64 * SFS_MIB, &problem));
    struct sfs_pool *workers = MADE(sfs_pool_new(3, &problem));
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, budget);
    struct sfs_encoder_options options = {&sfs_codec_lz4, &claim, workers, false, refuse};
    struct sfs_encoder *encoder = MADE(sfs_encoder_new(&options, &problem));
    int result = 0;
    for (int i = 0; i < 100 && result == 0; i++)
        result = sfs_encoder_append(encoder, 0, (struct sfs_slice){decoded, sizeof decoded}, 1,
                                    &problem);
    assert_int_equal(result, -1);
    assert_int_equal(problem.code, ENOSPC);
    sfs_encoder_free(encoder);
    assert_int_equal(sfs_budget_used(budget), 0);
    sfs_claim_close(&claim);
    sfs_pool_free(workers);
    sfs_budget_free(budget);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_codec_restores_compressible_and_random_frames),
        cmocka_unit_test(lz4_compresses_and_restores_short_lines),
        cmocka_unit_test(a_changed_cut_or_mismeasured_frame_is_an_io_error),
        cmocka_unit_test(an_lz4_frame_is_a_whole_lz4_java_stream),
        cmocka_unit_test(the_digest_is_the_sum_that_the_store_format_gives),
        cmocka_unit_test(the_digest_does_not_depend_on_cuts_or_their_order),
        cmocka_unit_test(the_digest_tells_apart_order_place_and_trailing_zeros),
        cmocka_unit_test(the_encoder_delivers_frames_in_order_with_any_memory_and_workers),
        cmocka_unit_test(the_encoder_passes_on_a_failure_and_returns_its_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

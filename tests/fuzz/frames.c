/* Input: a decoded length in two bytes, and bytes that every codec takes first as a stored frame
 * with a right checksum and then as a frame to encode. */
#include "support.h"

#include "base/hash.h"
#include "codec/codec.h"
#include "codec/digest.h"
#include "codec/lz4_block.h"

static void decode(const struct shufflefs_codec *codec, struct sfs_slice stored, size_t raw_length)
{
    struct sfs_error err;
    SFS_AUTO_FREE char *raw = exact_room(raw_length);
    uint64_t hash = sfs_hash(stored.bytes, stored.length);
    REQUIRE(sfs_frame_decode(codec, stored, hash, raw, raw_length, &err) == 0 || err.code == EIO);
}

static void round_trip(const struct shufflefs_codec *codec, struct sfs_slice raw)
{
    SFS_AUTO_FREE char *stored = exact_room(codec->bound(raw.length));
    SFS_AUTO_FREE char *decoded = exact_room(raw.length);
    size_t length = codec->encode(raw.bytes, raw.length, stored);
    REQUIRE(length > 0 && codec->decode(stored, length, decoded, raw.length) == 0);
    REQUIRE(memcmp(decoded, raw.bytes, raw.length) == 0);
}

/* As Spark's own files are read: the header alone gives the lengths. */
static void decode_as_spark_stream(struct sfs_slice stream)
{
    struct sfs_lz4_header header;
    while (stream.length >= SFS_LZ4_HEADER_SIZE &&
           sfs_lz4_parse_header(take_bytes(&stream, SFS_LZ4_HEADER_SIZE).bytes, &header) &&
           header.payload_length <= stream.length && header.raw_length <= SFS_MIB) {
        SFS_AUTO_FREE char *payload = exact_copy(take_bytes(&stream, header.payload_length));
        SFS_AUTO_FREE char *raw = exact_room(header.raw_length);
        (void)sfs_lz4_decode_payload(&header, payload, raw);
    }
}

static void check_digest(struct sfs_slice bytes, uint64_t offset)
{
    struct sfs_digest whole = {0}, cut = {0};
    sfs_digest_add(&whole, 1, offset, bytes);
    struct sfs_slice first = take_bytes(&bytes, offset % 61);
    sfs_digest_add(&cut, 1, offset + first.length, bytes);
    sfs_digest_add(&cut, 1, offset, first);
    REQUIRE(sfs_digest_equal(whole, cut));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct shufflefs_codec *const codecs[] = {&sfs_codec_none, &sfs_codec_lz4,
                                                           &sfs_codec_zstd};
    struct sfs_slice input = {(const char *)data, size};
    size_t raw_length = take_byte(&input) + 1;
    raw_length += (size_t)take_byte(&input) << 8;
    if (input.length == 0 || input.length > SFS_FRAME_SIZE)
        return 0;

    for (size_t i = 0; i < SFS_COUNT(codecs); i++) {
        decode(codecs[i], input, raw_length);
        round_trip(codecs[i], input);
    }
    decode_as_spark_stream(input);
    check_digest(input, raw_length);
    return 0;
}

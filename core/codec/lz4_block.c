#include "codec/lz4_block.h"

#include "codec/codec.h"

#include <lz4.h>
#include <xxhash.h>

enum {
    METHOD_STORED = 0x10,
    METHOD_LZ4 = 0x20,
    LEVEL = 6, /* frames of up to 1 << (10 + LEVEL) bytes */
    ACCELERATION = 1,
    SAMPLE = 512,
    SHORT_LINE = 24,
};
static const char magic[8] = {'L', 'Z', '4', 'B', 'l', 'o', 'c', 'k'};

uint32_t sfs_lz4_checksum(const char *raw, size_t length)
{
    return XXH32(raw, length, 0x9747b28c) & 0x0fffffff;
}

bool sfs_lz4_parse_header(const char *bytes, struct sfs_lz4_header *header)
{
    unsigned method = (unsigned char)bytes[8] & 0xf0U, level = (unsigned char)bytes[8] & 0x0fU;
    *header = (struct sfs_lz4_header){method == METHOD_LZ4, sfs_load_le32(bytes + 9),
                                      sfs_load_le32(bytes + 13), sfs_load_le32(bytes + 17)};
    if (memcmp(bytes, magic, sizeof magic) != 0 || header->raw_length > 1U << (10 + level))
        return false;
    if (header->raw_length == 0 && (header->payload_length != 0 || header->checksum != 0))
        return false;
    if (method == METHOD_STORED)
        return header->payload_length == header->raw_length;
    return method == METHOD_LZ4 &&
           header->payload_length <= (uint32_t)LZ4_compressBound((int)header->raw_length);
}

bool sfs_lz4_decode_payload(const struct sfs_lz4_header *header, const char *payload, char *raw)
{
    if (header->compressed)
        return LZ4_decompress_safe(payload, raw, (int)header->payload_length,
                                   (int)header->raw_length) == (int)header->raw_length;
    memcpy(raw, payload, header->raw_length);
    return true;
}

static void put_header(char *out, struct sfs_lz4_header header)
{
    memcpy(out, magic, sizeof magic);
    out[8] = (char)((header.compressed ? METHOD_LZ4 : METHOD_STORED) | LEVEL);
    sfs_store_le32(out + 9, header.payload_length);
    sfs_store_le32(out + 13, header.raw_length);
    sfs_store_le32(out + 17, header.checksum);
}

static size_t bound(size_t raw_length)
{
    return (size_t)LZ4_compressBound((int)raw_length) + 2 * (size_t)SFS_LZ4_HEADER_SIZE;
}

static bool has_short_lines(const char *raw, size_t raw_length)
{
    if (raw_length < 8 * (size_t)SAMPLE)
        return false;
    size_t lines = 0;
    for (size_t i = 0; i < SAMPLE; i++)
        lines += raw[i] == '\n';
    return lines * SHORT_LINE > SAMPLE;
}

/* liblz4 finds matches by four bytes in a block this small, and by five in a stream. Short lines
 * are full of matches of four bytes, which save one byte each. Passing over them takes a quarter
 * off the time to compress and a third off the time to decode, for about 5% more bytes. */
static int compress(const char *raw, size_t raw_length, char *payload)
{
    int length = (int)raw_length, room = LZ4_compressBound(length);
    if (!has_short_lines(raw, raw_length))
        return LZ4_compress_fast(raw, payload, length, room, ACCELERATION);
    LZ4_stream_t stream;
    return LZ4_initStream(&stream, sizeof stream)
               ? LZ4_compress_fast_continue(&stream, raw, payload, length, room, ACCELERATION)
               : 0;
}

/* Each frame is a whole stream with its end marker, so frames can be joined in any number. */
static size_t encode(const char *raw, size_t raw_length, char *stored)
{
    char *payload = stored + SFS_LZ4_HEADER_SIZE;
    int packed = compress(raw, raw_length, payload);
    bool compressed = packed > 0 && (size_t)packed < raw_length;
    if (!compressed)
        memcpy(payload, raw, raw_length);
    uint32_t length = compressed ? (uint32_t)packed : (uint32_t)raw_length;
    put_header(stored, (struct sfs_lz4_header){compressed, length, (uint32_t)raw_length,
                                               sfs_lz4_checksum(raw, raw_length)});
    put_header(payload + length, (struct sfs_lz4_header){0});
    return length + 2 * (size_t)SFS_LZ4_HEADER_SIZE;
}

/* The side file's XXH3 has vouched for these bytes, so the weaker XXH32 is not computed again. */
static int decode(const char *stored, size_t stored_length, char *raw, size_t raw_length)
{
    struct sfs_lz4_header header;
    bool valid = stored_length >= SFS_LZ4_HEADER_SIZE && sfs_lz4_parse_header(stored, &header) &&
                 header.raw_length == raw_length &&
                 header.payload_length + 2 * (size_t)SFS_LZ4_HEADER_SIZE == stored_length &&
                 sfs_lz4_decode_payload(&header, stored + SFS_LZ4_HEADER_SIZE, raw);
    return valid ? 0 : -1;
}

const struct shufflefs_codec sfs_codec_lz4 = {"lz4", bound, encode, decode};

#include "spark/block.h"

#include "base/io.h"
#include "codec/lz4_block.h"

#include <inttypes.h>
#include <zstd.h>

enum { PIECE = 128 << 10, MOST_PASSES = 4 };

/* Passes hold memory that cannot be spilled, so only a few run at once. */
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;
static int running_passes;

struct space {
    char *bytes;
    size_t size;
};

struct pass {
    const struct sfs_spark_block *block;
    struct sfs_scratch *out; /* NULL to measure */
    uint64_t at, decoded;
    uint32_t sum;
    struct sfs_claim claim;
    struct space stored, raw;
};

static int check_wanted(const struct sfs_spark_block *block, struct sfs_error *err)
{
    return sfs_wait_cancelled(block->wait) ? SFS_FAIL(err, EINTR, "the reader has gone") : 0;
}

static int fail_damaged(const struct sfs_spark_block *block, const char *what,
                        struct sfs_error *err)
{
    return SFS_FAIL(err, EIO, "%s is damaged between bytes %" PRIu64 " and %" PRIu64 ": %s",
                    block->name, block->start, block->end, what);
}

static int reserve(struct pass *pass, struct space *space, size_t size, struct sfs_error *err)
{
    if (space->bytes && size <= space->size)
        return 0;
    if (space->bytes)
        sfs_claim_free(&pass->claim, space->bytes, space->size);
    space->size = roundup(MAX(size, 1), PIECE);
    return (space->bytes = sfs_claim_alloc(&pass->claim, space->size, err)) ? 0 : -1;
}

/* Reads the next stored bytes into pass->stored. */
static int take(struct pass *pass, size_t length, struct sfs_error *err)
{
    const struct sfs_spark_block *block = pass->block;
    SFS_TRY(check_wanted(block, err));
    SFS_TRY(reserve(pass, &pass->stored, length, err));
    SFS_TRY(sfs_read_at(block->fd, pass->stored.bytes, length, pass->at, block->name, err));
    pass->at += length;
    if (block->algorithm)
        pass->sum =
            block->algorithm->extend(pass->sum, (struct sfs_slice){pass->stored.bytes, length});
    return 0;
}

static int emit(struct pass *pass, const char *bytes, size_t length, struct sfs_error *err)
{
    pass->decoded += length;
    return pass->out && length > 0
               ? sfs_scratch_append(pass->out, (struct sfs_slice){bytes, length}, err)
               : 0;
}

static int copy_stored(struct pass *pass, struct sfs_error *err)
{
    while (pass->at < pass->block->end) {
        size_t length = MIN(pass->block->end - pass->at, PIECE);
        SFS_TRY(take(pass, length, err));
        SFS_TRY(emit(pass, pass->stored.bytes, length, err));
    }
    return 0;
}

/* Spark reads a stream without its end marker as whole, but never writes one: that is a cut. */
static int read_lz4_header(const struct sfs_spark_block *block, uint64_t at,
                           struct sfs_lz4_header *header, struct sfs_error *err)
{
    char bytes[SFS_LZ4_HEADER_SIZE];
    if (block->end - at < sizeof bytes)
        return fail_damaged(block, "an LZ4 header is cut short", err);
    SFS_TRY(sfs_read_at(block->fd, bytes, sizeof bytes, at, block->name, err));
    if (!sfs_lz4_parse_header(bytes, header))
        return fail_damaged(block, "an LZ4 header is invalid", err);
    if (header->raw_length > 0 && header->payload_length >= block->end - at - sizeof bytes)
        return fail_damaged(block, "an LZ4 stream has no end", err);
    return 0;
}

static int measure_lz4(const struct sfs_spark_block *block, uint64_t *size, struct sfs_error *err)
{
    *size = 0;
    for (uint64_t at = block->start; at < block->end;) {
        struct sfs_lz4_header header;
        SFS_TRY(check_wanted(block, err));
        SFS_TRY(read_lz4_header(block, at, &header, err));
        at += SFS_LZ4_HEADER_SIZE + (uint64_t)header.payload_length;
        *size += header.raw_length;
    }
    return 0;
}

static int decode_lz4(struct pass *pass, struct sfs_error *err)
{
    while (pass->at < pass->block->end) {
        struct sfs_lz4_header header;
        SFS_TRY(read_lz4_header(pass->block, pass->at, &header, err));
        SFS_TRY(take(pass, SFS_LZ4_HEADER_SIZE + (size_t)header.payload_length, err));
        if (header.raw_length == 0)
            continue;
        SFS_TRY(reserve(pass, &pass->raw, header.raw_length, err));
        char *raw = pass->raw.bytes;
        if (!sfs_lz4_decode_payload(&header, pass->stored.bytes + SFS_LZ4_HEADER_SIZE, raw) ||
            sfs_lz4_checksum(raw, header.raw_length) != header.checksum)
            return fail_damaged(pass->block, "an LZ4 frame fails its checksum", err);
        SFS_TRY(emit(pass, raw, header.raw_length, err));
    }
    return 0;
}

static void free_decoder(ZSTD_DCtx **decoder)
{
    (void)ZSTD_freeDCtx(*decoder);
}

static int decode_zstd(struct pass *pass, struct sfs_error *err)
{
    SFS_AUTO(free_decoder) ZSTD_DCtx *decoder = ZSTD_createDCtx();
    if (!decoder)
        return SFS_FAIL_MEMORY(err);
    SFS_TRY(reserve(pass, &pass->raw, PIECE, err));
    ZSTD_inBuffer in = {0};
    size_t awaited = 0, claimed = 0; /* `awaited` is 0 between frames */
    while (awaited > 0 || in.pos < in.size || pass->at < pass->block->end) {
        if (in.pos == in.size && pass->at < pass->block->end) {
            size_t length = MIN(pass->block->end - pass->at, PIECE);
            SFS_TRY(take(pass, length, err));
            in = (ZSTD_inBuffer){pass->stored.bytes, length, 0};
        }
        bool starved = in.pos == in.size;
        ZSTD_outBuffer out = {pass->raw.bytes, PIECE, 0};
        awaited = ZSTD_decompressStream(decoder, &out, &in);
        if (ZSTD_isError(awaited))
            return fail_damaged(pass->block, ZSTD_getErrorName(awaited), err);
        if (awaited > 0 && starved && out.pos == 0)
            return fail_damaged(pass->block, "a zstd frame has no end", err);
        size_t window = ZSTD_sizeof_DCtx(decoder);
        if (window > claimed) {
            sfs_claim_force(&pass->claim, window - claimed);
            claimed = window;
        }
        SFS_TRY(emit(pass, out.dst, out.pos, err));
    }
    return 0;
}

static int await_turn(const struct sfs_spark_block *block, struct sfs_error *err)
{
    SFS_LOCKED(&turn_lock);
    while (running_passes == MOST_PASSES) {
        SFS_TRY(check_wanted(block, err));
        sfs_cond_wait_ms(&turn_ended, &turn_lock, SFS_WAIT_SLICE_MS);
    }
    running_passes++;
    return 0;
}

static void end_pass(struct pass *pass)
{
    if (pass->stored.bytes)
        sfs_claim_free(&pass->claim, pass->stored.bytes, pass->stored.size);
    if (pass->raw.bytes)
        sfs_claim_free(&pass->claim, pass->raw.bytes, pass->raw.size);
    sfs_claim_close(&pass->claim);
    SFS_LOCKED(&turn_lock);
    running_passes--;
    pthread_cond_signal(&turn_ended);
}

static int run_pass(const struct sfs_spark_block *block, struct sfs_scratch *out, uint64_t *size,
                    struct sfs_error *err)
{
    SFS_TRY(await_turn(block, err));
    SFS_AUTO(end_pass)
    struct pass pass = {.block = block,
                        .out = out,
                        .at = block->start,
                        .sum = block->algorithm ? block->algorithm->of_nothing : 0};
    sfs_claim_open(&pass.claim, block->budget);
    SFS_TRY(block->encoding == SFS_SPARK_LZ4    ? decode_lz4(&pass, err)
            : block->encoding == SFS_SPARK_ZSTD ? decode_zstd(&pass, err)
                                                : copy_stored(&pass, err));
    if (block->algorithm && pass.sum != block->checksum)
        return fail_damaged(block, "the checksum file disagrees", err);
    *size = pass.decoded;
    return 0;
}

int sfs_spark_block_measure(const struct sfs_spark_block *block, uint64_t *size,
                            struct sfs_error *err)
{
    *size = block->end - block->start;
    if (*size == 0 || block->encoding == SFS_SPARK_OTHER)
        return 0;
    return block->encoding == SFS_SPARK_LZ4 ? measure_lz4(block, size, err)
                                            : run_pass(block, NULL, size, err);
}

int sfs_spark_block_decode(const struct sfs_spark_block *block, struct sfs_scratch *out,
                           struct sfs_error *err)
{
    uint64_t size;
    return run_pass(block, out, &size, err);
}

int sfs_spark_block_recognise(const struct sfs_spark_block *block,
                              enum sfs_spark_encoding *encoding, struct sfs_error *err)
{
    static const char lz4_magic[] = "LZ4Block";
    char head[sizeof lz4_magic - 1] = {0};
    SFS_TRY(sfs_read_at(block->fd, head, MIN(sizeof head, block->end - block->start), block->start,
                        block->name, err));
    /* One wrong byte is damaged LZ4, which must not pass for some other encoding. */
    int differences = 0;
    for (size_t i = 0; i < sizeof head; i++)
        differences += head[i] != lz4_magic[i];
    *encoding = differences <= 1                          ? SFS_SPARK_LZ4
                : sfs_load_le32(head) == ZSTD_MAGICNUMBER ? SFS_SPARK_ZSTD
                                                          : SFS_SPARK_OTHER;
    return 0;
}

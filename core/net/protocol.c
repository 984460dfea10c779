#include "net/protocol.h"

#include "base/hash.h"
#include "codec/codec.h"
#include "model/settings.h"
#include "store/blocks.h"

const char *const sfs_block_paths[SFS_BLOCK_OPERATIONS] = {[SFS_BLOCKS_READ] = "/v1/blocks/read",
                                                           [SFS_BLOCKS_MEASURE] =
                                                               "/v1/blocks/measure",
                                                           [SFS_BLOCKS_LIST] = "/v1/blocks/list"};

void sfs_block_request_encode(const struct sfs_block_request *request, struct sfs_buffer *out)
{
    sfs_put_number(out, request->node);
    sfs_put_number(out, request->shuffle);
    sfs_put_number(out, request->suspicious);
    sfs_put_number(out, request->count);
    for (const struct sfs_piece *piece = request->pieces; piece < request->pieces + request->count;
         piece++) {
        sfs_put_number(out, piece->attempt);
        sfs_put_number(out, piece->partition);
        sfs_put_number(out, piece->offset);
        sfs_put_number(out, piece->length);
    }
}

int sfs_block_request_decode(struct sfs_slice body, struct sfs_block_request *request,
                             struct sfs_error *err)
{
    struct sfs_cursor in = {body};
    request->node = sfs_get_number(&in);
    request->shuffle = sfs_get_number(&in);
    request->suspicious = sfs_get_at_most(&in, 1);
    request->count = sfs_get_count(&in);
    if (request->count > SFS_MOST_PIECES)
        return SFS_FAIL(err, E2BIG, "a request has at most %d pieces", SFS_MOST_PIECES);
    if (!(request->pieces = sfs_calloc(request->count, sizeof *request->pieces, err)))
        return -1;
    for (struct sfs_piece *piece = request->pieces; piece < request->pieces + request->count;
         piece++) {
        piece->attempt = sfs_get_number(&in);
        piece->partition = (uint32_t)sfs_get_at_most(&in, SFS_MAX_PARTITIONS - 1);
        piece->offset = sfs_get_at_most(&in, INT64_MAX);
        piece->length = sfs_get_at_most(&in, INT64_MAX);
    }
    in.failed |= request->count == 0;
    return sfs_cursor_check(&in, "request for blocks", err);
}

/* Binds the header to its block, so that a frame of another cannot pass for this one's. */
static uint64_t header_check(const char *header, uint64_t attempt, uint32_t partition)
{
    return sfs_hash(header, SFS_FRAME_HEADER_SIZE - 8) ^ sfs_mix(attempt + sfs_mix(partition));
}

void sfs_frame_header_encode(const struct sfs_frame *frame, uint64_t attempt, char *out)
{
    sfs_store_le64(out, frame->raw_offset);
    sfs_store_le32(out + 8, frame->raw_length);
    sfs_store_le32(out + 12, frame->stored_length);
    sfs_store_le64(out + 16, frame->hash);
    sfs_store_le64(out + 24, header_check(out, attempt, frame->partition));
}

void sfs_frame_receiver_free(struct sfs_frame_receiver *receiver)
{
    free(SFS_TAKE(receiver->room));
}

static int take_header(struct sfs_frame_receiver *receiver, const char *header,
                       struct sfs_error *err)
{
    const struct sfs_piece *piece = &receiver->request->pieces[receiver->piece];
    struct sfs_frame *frame = &receiver->frame;
    *frame = (struct sfs_frame){.partition = piece->partition,
                                .raw_offset = sfs_load_le64(header),
                                .raw_length = sfs_load_le32(header + 8),
                                .stored_length = sfs_load_le32(header + 12),
                                .hash = sfs_load_le64(header + 16)};
    uint64_t next = piece->offset + receiver->covered;
    if (sfs_load_le64(header + 24) != header_check(header, piece->attempt, piece->partition) ||
        frame->raw_length > SFS_FRAME_SIZE || frame->stored_length - 1 >= SFS_MAX_STORED_FRAME ||
        frame->raw_offset > next || next - frame->raw_offset >= frame->raw_length)
        return SFS_FAIL(err, EIO, "a frame's header is corrupt");
    receiver->has_header = true;
    return 0;
}

static int take_frame(struct sfs_frame_receiver *receiver, const char *stored,
                      struct sfs_error *err)
{
    struct sfs_block_request *request = receiver->request;
    const struct sfs_piece *piece = &request->pieces[receiver->piece];
    SFS_TRY(request->take_frame
                ? request->take_frame(request->context, &receiver->frame, stored, err)
                : sfs_piece_fill(piece, request->codec, &receiver->frame, stored,
                                 receiver->room + SFS_MAX_STORED_FRAME, err));
    receiver->has_header = false;
    receiver->covered = receiver->frame.raw_offset + receiver->frame.raw_length - piece->offset;
    if (receiver->covered >= piece->length) {
        receiver->piece++;
        receiver->covered = 0;
    }
    return 0;
}

/* A frame that needs no decoding is gathered where it belongs, which spares a copy. */
static char *room_to_gather(const struct sfs_frame_receiver *receiver)
{
    const struct sfs_block_request *request = receiver->request;
    if (!receiver->has_header)
        return receiver->room;
    return sfs_piece_place(&request->pieces[receiver->piece], request->codec, &receiver->frame)
               ?: receiver->room;
}

int sfs_frame_receiver_feed(struct sfs_frame_receiver *receiver, struct sfs_slice bytes,
                            struct sfs_error *err)
{
    if (!receiver->room && !(receiver->room = malloc(SFS_MAX_STORED_FRAME + SFS_FRAME_SIZE)))
        return SFS_FAIL_MEMORY(err);
    while (bytes.length > 0) {
        if (receiver->piece == receiver->request->count)
            return SFS_FAIL(err, EIO, "the reply is longer than what was asked for");
        receiver->request->culprit = receiver->piece;
        size_t needed =
            receiver->has_header ? receiver->frame.stored_length : SFS_FRAME_HEADER_SIZE;
        size_t taken = MIN(needed - receiver->gathered, bytes.length);
        const char *item = bytes.bytes;
        bytes = sfs_slice_after(bytes, taken);
        if (taken < needed) {
            char *room = room_to_gather(receiver);
            memcpy(room + receiver->gathered, item, taken);
            item = room;
            if ((receiver->gathered += taken) < needed)
                break;
            receiver->gathered = 0;
        }
        SFS_TRY(receiver->has_header ? take_frame(receiver, item, err)
                                     : take_header(receiver, item, err));
    }
    return 0;
}

int sfs_frame_receiver_finish(const struct sfs_frame_receiver *receiver, struct sfs_error *err)
{
    return receiver->piece == receiver->request->count
               ? 0
               : SFS_FAIL(err, EIO, "the reply is cut short");
}

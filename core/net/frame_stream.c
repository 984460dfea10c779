#include "net/frame_stream.h"

#include "base/pool.h"
#include "net/protocol.h"
#include "store/blocks.h"
#include "store/finder.h"

/* It tells nothing of where frames lie, since a merge may move them while the reply is sent. */
struct position {
    struct sfs_progress frame;
    size_t sent; /* of that frame's header and bytes */
};

struct frame_stream {
    struct sfs_body body;
    struct sfs_store *store;
    struct sfs_block_request request;
    _Atomic uint64_t *sent_bytes;
    struct position at;
};

/* Writes the headers of as many frames as fit, and lists the gaps for their bytes. Returns how
 * much of `out` that takes. */
static ssize_t lay_out(struct frame_stream *stream, struct sfs_finder *finder, struct position *at,
                       char *out, size_t room, struct sfs_span *spans, size_t *count,
                       struct sfs_error *err)
{
    size_t used = 0;
    for (*count = 0; used < room && *count < SFS_MOST_SPANS;) {
        struct sfs_frame frame;
        struct sfs_span *span = &spans[*count];
        SFS_TRY(sfs_finder_frame(finder, &stream->request, at->frame, &frame, span, err));
        if (at->sent < SFS_FRAME_HEADER_SIZE) {
            char header[SFS_FRAME_HEADER_SIZE];
            sfs_frame_header_encode(&frame, stream->request.pieces[span->piece].attempt, header);
            size_t length = MIN(room - used, sizeof header - at->sent);
            memcpy(out + used, header + at->sent, length);
            used += length;
            at->sent += length;
            if (used == room)
                break;
        }
        size_t skipped = at->sent - SFS_FRAME_HEADER_SIZE;
        span->offset += skipped;
        span->length = MIN(room - used, span->length - skipped);
        span->out = out + used;
        ++*count;
        used += span->length;
        at->sent += span->length;
        if (skipped + span->length == frame.stored_length) {
            at->sent = 0;
            sfs_progress_pass(&at->frame, stream->request.pieces, &frame);
        }
    }
    return (ssize_t)used;
}

static int produce(struct sfs_body *body, char *out, size_t length, struct sfs_error *err)
{
    struct frame_stream *stream = SFS_CONTAINER(body, struct frame_stream, body);
    SFS_AUTO_FINDER struct sfs_finder finder = {stream->store, stream->request.shuffle};
    *stream->sent_bytes += length;
    for (size_t done = 0, count; done < length;) {
        struct position next = stream->at;
        struct sfs_span spans[SFS_MOST_SPANS];
        ssize_t used =
            lay_out(stream, &finder, &next, out + done, length - done, spans, &count, err);
        SFS_TRY(used);
        int moved = sfs_finder_read(&finder, &stream->request, spans, count, err);
        SFS_TRY(moved);
        if (!moved) {
            stream->at = next;
            done += (size_t)used;
        }
    }
    return 0;
}

static void free_stream(struct sfs_body *body)
{
    struct frame_stream *stream = SFS_CONTAINER(body, struct frame_stream, body);
    free(stream->request.pieces);
    free(stream);
}

static int check_limits(struct sfs_block_request *request, struct sfs_error *err)
{
    uint64_t asked = 0;
    for (size_t i = 0; i < request->count; i++) {
        uint64_t length = request->pieces[request->culprit = i].length;
        if (length == 0 || length > SFS_MOST_REQUEST_BYTES ||
            (asked += length) > SFS_MOST_REQUEST_BYTES)
            return SFS_FAIL(err, E2BIG, "a read asks for 1 to %d bytes", SFS_MOST_REQUEST_BYTES);
    }
    return 0;
}

static int measure(struct sfs_store *store, struct sfs_block_request *request, uint64_t *length,
                   struct sfs_error *err)
{
    SFS_AUTO_FINDER struct sfs_finder finder = {store, request->shuffle};
    for (struct sfs_progress at = {0}; at.piece < request->count;) {
        struct sfs_frame frame;
        struct sfs_span span;
        SFS_TRY(sfs_finder_frame(&finder, request, at, &frame, &span, err));
        *length += SFS_FRAME_HEADER_SIZE + span.length;
        sfs_progress_pass(&at, request->pieces, &frame);
    }
    return 0;
}

struct sfs_body *sfs_frame_stream_new(struct sfs_store *store, struct sfs_block_request *request,
                                      _Atomic uint64_t *sent_bytes, struct sfs_error *err)
{
    uint64_t length = 0;
    struct frame_stream *stream;
    if (check_limits(request, err) < 0 || measure(store, request, &length, err) < 0 ||
        (request->suspicious && sfs_store_check_pieces(store, request, err) < 0) ||
        !(stream = sfs_calloc(1, sizeof *stream, err)))
        return NULL;
    *stream = (struct frame_stream){{length, produce, free_stream}, store, *request, sent_bytes};
    request->pieces = NULL;
    return &stream->body;
}

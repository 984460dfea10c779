#include "store/blocks.h"

#include "base/pool.h"
#include "codec/codec.h"
#include "store/damage.h"
#include "store/finder.h"

#include <inttypes.h>

/* Stored bytes read at once: several frames, yet few enough to stay in the processor's cache. */
#define DISK_READ_SIZE (192 * SFS_KIB)
/* From a bucket, where each read is a request, as many as are wanted, up to this. */
#define LARGEST_BUCKET_READ (8 * SFS_MIB)
_Static_assert(DISK_READ_SIZE >= SFS_MAX_STORED_FRAME, "any frame fits");

/* Frames that are read together, and then checked and decoded one by one. */
struct batch {
    size_t count, capacity;
    struct sfs_frame frames[SFS_MOST_SPANS];
    struct sfs_span spans[SFS_MOST_SPANS], reordered[SFS_MOST_SPANS];
    char spare[SFS_FRAME_SIZE], stored[];
};

char *sfs_piece_place(const struct sfs_piece *piece, const struct shufflefs_codec *codec,
                      const struct sfs_frame *frame)
{
    uint64_t start = frame->raw_offset - piece->offset;
    bool fits = codec == &sfs_codec_none && start < piece->length &&
                start + frame->stored_length <= piece->length;
    return fits ? piece->out + start : NULL;
}

int sfs_piece_fill(const struct sfs_piece *piece, const struct shufflefs_codec *codec,
                   const struct sfs_frame *frame, const char *stored, char *spare,
                   struct sfs_error *err)
{
    uint64_t start = MAX(frame->raw_offset, piece->offset);
    uint64_t length =
        MIN(frame->raw_offset + frame->raw_length, piece->offset + piece->length) - start;
    char *out = piece->out + (start - piece->offset);
    bool whole = length == frame->raw_length;
    SFS_TRY(sfs_frame_decode(codec, (struct sfs_slice){stored, frame->stored_length}, frame->hash,
                             whole ? out : spare, frame->raw_length, err));
    if (!whole)
        memcpy(out, spare + (start - frame->raw_offset), length);
    return 0;
}

static int gather(struct sfs_finder *finder, struct sfs_block_request *request,
                  struct sfs_progress *at, struct batch *batch, struct sfs_error *err)
{
    size_t length = 0;
    for (batch->count = 0; batch->count < SFS_MOST_SPANS && at->piece < request->count;) {
        const struct sfs_piece *piece = &request->pieces[at->piece];
        if (piece->length == 0) {
            at->piece++;
            continue;
        }
        struct sfs_frame *frame = &batch->frames[batch->count];
        struct sfs_span *span = &batch->spans[batch->count];
        SFS_TRY(sfs_finder_frame(finder, request, *at, frame, span, err));
        if (length + span->length > batch->capacity)
            break;
        span->out = sfs_piece_place(piece, request->codec, frame) ?: batch->stored + length;
        length += span->length;
        batch->count++;
        sfs_progress_pass(at, request->pieces, frame);
    }
    return 0;
}

/* Without a codec, frames are only checked. Returns as sfs_finder_read does. */
static int read_batch(struct sfs_finder *finder, struct sfs_block_request *request,
                      struct batch *batch, struct sfs_error *err)
{
    memcpy(batch->reordered, batch->spans, batch->count * sizeof *batch->spans);
    int result = sfs_finder_read(finder, request, batch->reordered, batch->count, err);
    for (size_t i = 0; result == 0 && i < batch->count; i++) {
        const struct sfs_frame *frame = &batch->frames[i];
        const struct sfs_span *span = &batch->spans[i];
        if (request->codec)
            result = sfs_piece_fill(&request->pieces[span->piece], request->codec, frame, span->out,
                                    batch->spare, err);
        else if (sfs_hash(span->out, span->length) != frame->hash)
            result = SFS_FAIL(err, EIO, "a frame does not match its checksum");
        if (result < 0) {
            sfs_error_prefix(err, "%s at byte %" PRIu64, sfs_path_of(span->file).text,
                             span->offset);
            result = sfs_finder_blame(finder, request, span, err);
        }
    }
    return result;
}

static size_t read_size(const struct sfs_finder *finder, const struct sfs_block_request *request)
{
    /* The frames at both ends may reach beyond what is asked for. */
    uint64_t size = DISK_READ_SIZE;
    for (size_t i = 0; finder->bucket && i < request->count && size < LARGEST_BUCKET_READ; i++)
        size += MIN(request->pieces[i].length, LARGEST_BUCKET_READ);
    return MIN(size, LARGEST_BUCKET_READ);
}

static int read_pieces(struct sfs_finder *finder, struct sfs_block_request *request,
                       struct sfs_error *err)
{
    struct sfs_budget *budget = finder->store->options.budget;
    size_t capacity = read_size(finder, request), size = sizeof(struct batch) + capacity;
    struct batch *batch = sfs_pages_alloc(budget, size, err);
    if (!batch)
        return -1;
    batch->capacity = capacity;
    int result = 0;
    for (struct sfs_progress at = {0}; result >= 0 && at.piece < request->count;) {
        struct sfs_progress next = at;
        result =
            gather(finder, request, &next, batch, err) ?: read_batch(finder, request, batch, err);
        if (result == 0)
            at = next;
    }
    sfs_pages_free(budget, batch, size);
    return result;
}

int sfs_store_check_pieces(struct sfs_store *store, struct sfs_block_request *request,
                           struct sfs_error *err)
{
    struct sfs_block_request checking = *request;
    checking.codec = NULL;
    SFS_AUTO_FINDER struct sfs_finder finder = {store, request->shuffle};
    int result = read_pieces(&finder, &checking, err);
    request->culprit = checking.culprit;
    return result;
}

static int measure_pieces(struct sfs_finder *finder, struct sfs_block_request *request,
                          struct sfs_error *err)
{
    for (size_t i = 0; i < request->count; i++) {
        struct sfs_piece *piece = &request->pieces[request->culprit = i];
        SFS_TRY(sfs_finder_measure(finder, piece->attempt, piece->partition, &piece->length, err));
    }
    return 0;
}

static int add_size(void *sizes, const struct sfs_frame *frame, struct sfs_error *err)
{
    return sfs_sizes_add(
        sizes, (struct sfs_block_size){frame->partition, frame->raw_length, frame->records}, err);
}

static int list_blocks(struct sfs_finder *finder, struct sfs_block_request *request,
                       struct sfs_error *err)
{
    for (uint64_t attempt = request->pieces->attempt;; sfs_finder_clear(finder)) {
        SFS_TRY(sfs_finder_open(finder, attempt, err));
        request->sizes->count = 0;
        if (sfs_table_visit(finder->table, finder->member, add_size, request->sizes, finder->wait,
                            err) == 0)
            return 0;
        SFS_TRY(sfs_blame(finder->store, finder->table->id, attempt, SFS_FAULT_IN_TABLE, err));
    }
}

int sfs_blocks_run(struct sfs_store *store, struct sfs_volume *bucket,
                   enum sfs_block_operation operation, struct sfs_block_request *request,
                   struct sfs_error *err)
{
    SFS_AUTO_FINDER struct sfs_finder finder = {store, request->shuffle, bucket, request->wait};
    return (operation == SFS_BLOCKS_READ      ? read_pieces
            : operation == SFS_BLOCKS_MEASURE ? measure_pieces
                                              : list_blocks)(&finder, request, err);
}

static int run_locally(struct sfs_block_source *source, enum sfs_block_operation operation,
                       struct sfs_block_request *request, struct sfs_error *err)
{
    return sfs_blocks_run(SFS_CONTAINER(source, struct sfs_store, source), NULL, operation, request,
                          err);
}

const struct sfs_block_source sfs_local_blocks = {run_locally};

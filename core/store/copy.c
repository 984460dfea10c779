#include "store/copy.h"

#include "codec/codec.h"

#include <inttypes.h>

enum { MOST_TRIES = 3, BATCH_FRAMES = 256, PIECES_PER_REQUEST = 1024 };
#define REQUEST_BYTES (32 * SFS_MIB)

struct copying {
    struct sfs_output *output;
    const struct sfs_copy_source *source;
    struct sfs_sizes sizes;
    size_t block;             /* the one that is coming, */
    uint64_t offset, records; /* and how much of it has */
    int64_t began_ms;
    struct sfs_copy_progress *progress;
    bool disk_has_failed;
    struct sfs_piece pieces[PIECES_PER_REQUEST];

    /* Frames that wait to be written together. */
    size_t count, used;
    struct sfs_frame frames[BATCH_FRAMES];
    const char *places[BATCH_FRAMES];
    char stored[2 * SFS_MAX_STORED_FRAME];
};

static int write_batch(struct copying *copying, struct sfs_error *err)
{
    int result =
        sfs_output_append(copying->output, copying->frames, copying->places, copying->count, err);
    copying->count = copying->used = 0;
    copying->disk_has_failed |= result < 0;
    return result;
}

static int keep_pace(const struct copying *copying, struct sfs_error *err)
{
    uint64_t rate = copying->source->bytes_per_second;
    int64_t due_ms =
        rate ? copying->began_ms + (int64_t)(copying->progress->stored_bytes * 1000 / rate) : 0;
    for (int64_t now; (now = sfs_now_ms()) < due_ms;) {
        copying->progress->moved_ms = now;
        if (sfs_wait_cancelled(&copying->source->wait))
            return SFS_FAIL(err, EINTR, "interrupted");
        (void)usleep((useconds_t)MIN(due_ms - now, SFS_WAIT_SLICE_MS) * 1000);
    }
    return 0;
}

static int take_frame(void *context, const struct sfs_frame *given, const char *stored,
                      struct sfs_error *err)
{
    struct copying *copying = context;
    const struct sfs_block_size *block = &copying->sizes.blocks[copying->block];
    struct sfs_frame frame = *given;
    if (copying->block == copying->sizes.count || frame.partition != block->partition ||
        frame.raw_offset != copying->offset || frame.raw_length > block->bytes - copying->offset)
        return SFS_FAIL(err, EIO, "a frame does not fit its block");
    if (sfs_hash(stored, frame.stored_length) != frame.hash)
        return SFS_FAIL(err, EIO, "a frame does not match its checksum");
    if (copying->count == BATCH_FRAMES ||
        copying->used + frame.stored_length > sizeof copying->stored)
        SFS_TRY(write_batch(copying, err));
    /* Only a block's sum of records travels, and only that is used. */
    frame.records = (uint32_t)MIN(block->records - copying->records, (uint64_t)frame.raw_length);
    copying->places[copying->count] =
        memcpy(copying->stored + copying->used, stored, frame.stored_length);
    copying->frames[copying->count++] = frame;
    copying->used += frame.stored_length;
    copying->progress->stored_bytes += frame.stored_length;
    copying->progress->moved_ms = sfs_now_ms();
    copying->records += frame.records;
    if ((copying->offset += frame.raw_length) == block->bytes) {
        copying->block++;
        copying->offset = copying->records = 0;
    }
    return keep_pace(copying, err);
}

/* The last piece may end within a frame, which then comes whole. */
static size_t cut_pieces(struct copying *copying)
{
    size_t count = 0;
    uint64_t room = REQUEST_BYTES, offset = copying->offset;
    for (size_t i = copying->block;
         i < copying->sizes.count && count < PIECES_PER_REQUEST && room > 0; i++, offset = 0) {
        const struct sfs_block_size *block = &copying->sizes.blocks[i];
        copying->pieces[count] = (struct sfs_piece){copying->source->attempt, block->partition,
                                                    offset, MIN(block->bytes - offset, room)};
        room -= copying->pieces[count++].length;
    }
    return count;
}

static int ask(struct copying *copying, enum sfs_block_operation operation, struct sfs_error *err)
{
    const struct sfs_copy_source *source = copying->source;
    for (int tries = 1;; tries++) {
        struct sfs_wait wait = sfs_wait_renewed(&source->wait, source->timeout_ms);
        struct sfs_block_request request = {.node = source->node,
                                            .shuffle = copying->output->side.shuffle,
                                            .pieces = copying->pieces,
                                            .count = 1,
                                            .suspicious = tries > 1,
                                            .wait = &wait,
                                            .sizes = &copying->sizes,
                                            .take_frame = take_frame,
                                            .context = copying};
        if (operation == SFS_BLOCKS_LIST) {
            copying->sizes.count = 0;
            copying->pieces[0] = (struct sfs_piece){source->attempt};
        } else if (!(request.count = cut_pieces(copying))) {
            return 0;
        }
        if (source->blocks->run(source->blocks, operation, &request, err) == 0)
            return 0;
        if (tries == MOST_TRIES || copying->disk_has_failed || sfs_now_ms() >= wait.deadline_ms ||
            err->code == EINTR)
            return -1;
    }
}

static int copy_blocks(struct copying *copying, struct sfs_error *err)
{
    const struct sfs_sizes *sizes = &copying->sizes;
    SFS_TRY(ask(copying, SFS_BLOCKS_LIST, err));
    if (sizes->count > 0 &&
        sizes->blocks[sizes->count - 1].partition >= copying->output->side.partitions)
        return SFS_FAIL(err, EPROTO, "the map has more blocks than its shuffle has partitions");
    SFS_TRY(sfs_output_check_frames(copying->output, sizes->count, err));
    sfs_claim_force(copying->output->claim, sizes->capacity * sizeof *sizes->blocks);
    int result = 0;
    while (result == 0 && copying->block < sizes->count)
        result = ask(copying, SFS_BLOCKS_READ, err);
    sfs_claim_return(copying->output->claim, sizes->capacity * sizeof *sizes->blocks);
    return result ?: write_batch(copying, err);
}

int sfs_output_copy(struct sfs_output *output, const struct sfs_copy_source *source,
                    struct sfs_copy_progress *progress, struct sfs_error *err)
{
    struct copying *copying = sfs_claim_alloc(output->claim, sizeof *copying, err);
    if (!copying)
        return -1;
    memset(copying, 0, offsetof(struct copying, frames));
    copying->output = output;
    copying->source = source;
    copying->progress = progress;
    copying->began_ms = sfs_now_ms();
    progress->moved_ms = copying->began_ms;
    int result = copy_blocks(copying, err);
    sfs_sizes_free(&copying->sizes);
    sfs_claim_free(output->claim, copying, sizeof *copying);
    return result;
}

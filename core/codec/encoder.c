/* Frames are gathered into batches, so that small blocks do not each cost a hand-over. Batches
 * form a ring: the caller fills one while workers encode the ones before it. When the ring is
 * full the caller encodes too, rather than wait. */
#include "codec/encoder.h"

#include "base/buffer.h"
#include "base/hash.h"

enum { MOST_BATCHES = 8, ROOMY_BATCH = 4 /* full frames */ };

struct batch {
    struct sfs_task task;
    struct sfs_encoder *encoder;
    struct sfs_frame *frames; /* the start of the batch's pages */
    char *raw, *stored;
    size_t frame_count, raw_length;
    size_t stored_bound; /* of the frames before the last */
    struct sfs_digest digest;
    bool failed, done;
};

struct sfs_encoder {
    struct sfs_encoder_options options;
    pthread_mutex_t lock; /* guards `done` */
    pthread_cond_t finished;
    struct batch ring[MOST_BATCHES];
    size_t ring_size, raw_capacity, stored_capacity; /* ring_size is 0 without buffers */
    size_t oldest, submitted;
    struct batch *filling;
    struct sfs_frame *frame; /* the one that can still grow, or NULL */
    uint32_t partition;
    uint64_t offset;
    struct sfs_digest digest;
};

struct sfs_encoder *sfs_encoder_new(const struct sfs_encoder_options *options,
                                    struct sfs_error *err)
{
    struct sfs_encoder *encoder = sfs_calloc(1, sizeof *encoder, err);
    if (encoder)
        *encoder = (struct sfs_encoder){.options = *options,
                                        .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .finished = PTHREAD_COND_INITIALIZER};
    return encoder;
}

static void encode_batch(struct sfs_task *task)
{
    struct batch *batch = SFS_CONTAINER(task, struct batch, task);
    struct sfs_encoder *encoder = batch->encoder;
    const char *raw = batch->raw;
    char *stored = batch->stored;
    for (struct sfs_frame *frame = batch->frames; frame < batch->frames + batch->frame_count;
         frame++) {
        size_t length = stored == raw
                            ? frame->raw_length
                            : encoder->options.codec->encode(raw, frame->raw_length, stored);
        batch->failed |= length == 0;
        frame->stored_length = (uint32_t)length;
        frame->hash = sfs_hash(stored, length);
        if (encoder->options.digest)
            sfs_digest_add(&batch->digest, frame->partition, frame->raw_offset,
                           (struct sfs_slice){raw, frame->raw_length});
        raw += frame->raw_length;
        stored += length;
    }
    SFS_LOCKED(&encoder->lock);
    batch->done = true;
    pthread_cond_signal(&encoder->finished);
}

static struct batch *submitted_batch(struct sfs_encoder *encoder, size_t age)
{
    return &encoder->ring[(encoder->oldest + age) % encoder->ring_size];
}

static bool is_done(struct batch *batch)
{
    SFS_LOCKED(&batch->encoder->lock);
    return batch->done;
}

static struct batch *await_oldest(struct sfs_encoder *encoder)
{
    struct batch *oldest = submitted_batch(encoder, 0);
    for (size_t age = 0; age < encoder->submitted && !is_done(oldest); age++) {
        struct sfs_task *task = &submitted_batch(encoder, age)->task;
        if (sfs_pool_withdraw(encoder->options.workers, task))
            encode_batch(task);
    }
    SFS_LOCKED(&encoder->lock);
    while (!oldest->done)
        pthread_cond_wait(&encoder->finished, &encoder->lock);
    encoder->oldest = (encoder->oldest + 1) % encoder->ring_size;
    encoder->submitted--;
    return oldest;
}

static int deliver_oldest(struct sfs_encoder *encoder, struct sfs_error *err)
{
    struct batch *batch = await_oldest(encoder);
    if (batch->failed)
        return SFS_FAIL(err, EIO, "the %s codec failed to encode", encoder->options.codec->name);
    sfs_digest_merge(&encoder->digest, batch->digest);
    return encoder->options.sink(encoder->options.context, batch->frames, batch->frame_count,
                                 batch->stored, err);
}

static void submit(struct sfs_encoder *encoder, bool last)
{
    struct batch *batch = SFS_TAKE(encoder->filling);
    encoder->frame = NULL;
    encoder->submitted++;
    if (encoder->ring_size > 1 && !last)
        sfs_pool_submit(encoder->options.workers, &batch->task);
    else
        encode_batch(&batch->task);
}

static size_t batch_size(const struct sfs_encoder *encoder)
{
    return SFS_ENCODER_BATCH_FRAMES * sizeof(struct sfs_frame) + encoder->raw_capacity +
           encoder->stored_capacity;
}

/* Short of memory, one small batch is encoded in place of the ring. */
static void choose_sizes(struct sfs_encoder *encoder)
{
    const struct sfs_encoder_options *options = &encoder->options;
    bool roomy = sfs_claim_share(options->claim) >= 16 * SFS_MIB;
    size_t frames = roomy ? ROOMY_BATCH : 1;
    encoder->raw_capacity = frames * SFS_FRAME_SIZE + SFS_FRAME_SIZE / 2;
    encoder->stored_capacity = options->codec == &sfs_codec_none
                                   ? 0
                                   : options->codec->bound(SFS_FRAME_SIZE) * (2 * frames + 1) / 2;
    encoder->ring_size = roomy && options->workers ? MIN(2 * sfs_core_count(), MOST_BATCHES) : 1;
    encoder->oldest = 0;
}

static int start_batch(struct sfs_encoder *encoder, struct sfs_error *err)
{
    if (encoder->ring_size == 0)
        choose_sizes(encoder);
    while (encoder->submitted == encoder->ring_size ||
           (encoder->submitted > 0 && is_done(submitted_batch(encoder, 0))))
        SFS_TRY(deliver_oldest(encoder, err));
    struct batch *batch = submitted_batch(encoder, encoder->submitted);
    struct sfs_frame *frames = batch->frames;
    if (!frames && !(frames = sfs_claim_alloc(encoder->options.claim, batch_size(encoder), err)))
        return -1;
    char *raw = (char *)(frames + SFS_ENCODER_BATCH_FRAMES);
    *batch = (struct batch){.task.run = encode_batch,
                            .encoder = encoder,
                            .frames = frames,
                            .raw = raw,
                            .stored = encoder->stored_capacity ? raw + encoder->raw_capacity : raw};
    encoder->filling = batch;
    return 0;
}

static bool fits_another_frame(const struct sfs_encoder *encoder, struct batch *batch)
{
    const struct shufflefs_codec *codec = encoder->options.codec;
    batch->stored_bound += codec->bound(batch->frames[batch->frame_count - 1].raw_length);
    return batch->frame_count < SFS_ENCODER_BATCH_FRAMES &&
           batch->raw_length + SFS_FRAME_SIZE <= encoder->raw_capacity &&
           (encoder->stored_capacity == 0 ||
            batch->stored_bound + codec->bound(SFS_FRAME_SIZE) <= encoder->stored_capacity);
}

static int start_frame(struct sfs_encoder *encoder, struct sfs_error *err)
{
    if (encoder->filling && !fits_another_frame(encoder, encoder->filling))
        submit(encoder, false);
    if (!encoder->filling)
        SFS_TRY(start_batch(encoder, err));
    encoder->frame = &encoder->filling->frames[encoder->filling->frame_count++];
    *encoder->frame =
        (struct sfs_frame){.partition = encoder->partition, .raw_offset = encoder->offset};
    return 0;
}

void sfs_encoder_seek(struct sfs_encoder *encoder, uint32_t partition, uint64_t offset)
{
    encoder->frame = NULL;
    encoder->partition = partition;
    encoder->offset = offset;
}

int sfs_encoder_append(struct sfs_encoder *encoder, uint32_t partition, struct sfs_slice bytes,
                       uint32_t records, struct sfs_error *err)
{
    if (partition != encoder->partition)
        sfs_encoder_seek(encoder, partition, 0);
    while (bytes.length > 0) {
        if (!encoder->frame || encoder->frame->raw_length == SFS_FRAME_SIZE)
            SFS_TRY(start_frame(encoder, err));
        struct batch *batch = encoder->filling;
        size_t length = MIN(bytes.length, SFS_FRAME_SIZE - encoder->frame->raw_length);
        memcpy(batch->raw + batch->raw_length, bytes.bytes, length);
        batch->raw_length += length;
        encoder->frame->raw_length += (uint32_t)length;
        encoder->frame->records += records;
        encoder->offset += length;
        records = 0;
        bytes = sfs_slice_after(bytes, length);
    }
    return 0;
}

static void free_buffers(struct sfs_encoder *encoder)
{
    while (encoder->submitted > 0)
        (void)await_oldest(encoder);
    for (size_t i = 0; i < encoder->ring_size; i++)
        sfs_claim_free(encoder->options.claim, SFS_TAKE(encoder->ring[i].frames),
                       batch_size(encoder));
    encoder->ring_size = 0;
}

int sfs_encoder_flush(struct sfs_encoder *encoder, struct sfs_error *err)
{
    if (encoder->filling)
        submit(encoder, true);
    while (encoder->submitted > 0)
        SFS_TRY(deliver_oldest(encoder, err));
    free_buffers(encoder);
    return 0;
}

void sfs_encoder_free(struct sfs_encoder *encoder)
{
    if (encoder)
        free_buffers(encoder);
    free(encoder);
}

struct sfs_digest sfs_encoder_digest(const struct sfs_encoder *encoder)
{
    return encoder->digest;
}

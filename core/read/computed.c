#include "read/computed.h"

#include "base/latch.h"
#include "codec/encoder.h"
#include "record/lots.h"
#include "record/parser.h"
#include "sort/sorter.h"
#include "volume/scratch.h"

#define INPUT_STEP (512 * SFS_KIB)
#define MEMORY_PER_COMPUTATION (8 * SFS_MIB)
/* What a file is taken to cost besides its bytes, which also bounds the number of small ones. */
#define FILE_OVERHEAD (64 * SFS_KIB)

struct sfs_computed {
    struct sfs_cached cached;
    struct sfs_latch made;
    struct sfs_budget *budget;
    struct sfs_scratch file;
    uint64_t *hashes; /* of each SFS_FRAME_SIZE bytes */
    size_t hash_count, hash_capacity;
};

struct sfs_turn {
    _Atomic int64_t fetching_since_ms; /* 0 while it works */
    struct sfs_turn *prev, *next;
};

/* For order=random: how far the sorter has come through the partition's blocks. */
struct place {
    uint64_t offset;
    size_t next_segment;
    struct sfs_lots lots; /* of the block before that one */
};

struct work {
    const struct sfs_computation *computation;
    const struct sfs_wait *wait;
    struct sfs_computed *result; /* NULL if `sink` takes the bytes */
    struct sfs_sink sink;
    pthread_mutex_t
        lock; /* free while the work waits for blocks, so that it can be made to spill */
    struct sfs_claim claim;
    struct sfs_parser *parser;
    struct sfs_sorter *sorter;
    struct sfs_encoder *encoder;
    struct sfs_error spill_failure;
    struct sfs_turn turn;
    struct place place;
};

static void answer_budget(struct work *work)
{
    if (atomic_exchange(&work->claim.asked, false) && work->sorter && !work->spill_failure.code)
        (void)sfs_sorter_shrink(work->sorter, &work->spill_failure);
}

static void shrink_if_idle(struct sfs_claim *claim, size_t wanted)
{
    (void)wanted;
    struct work *work = SFS_CONTAINER(claim, struct work, claim);
    if (pthread_mutex_trylock(&work->lock) != 0)
        return;
    answer_budget(work);
    pthread_mutex_unlock(&work->lock);
}

static int check_work(const struct work *work, struct sfs_error *err)
{
    if (work->spill_failure.code) {
        *err = work->spill_failure;
        return -1;
    }
    return sfs_wait_cancelled(work->wait) ? SFS_FAIL(err, EINTR, "interrupted") : 0;
}

static void draw_lots(struct place *place, const struct sfs_plan *plan, uint64_t seed,
                      struct sfs_batch *batch)
{
    for (size_t i = 0; i < batch->count; place->offset += batch->records[i++].length) {
        while (place->next_segment < plan->count &&
               plan->segments[place->next_segment].start <= place->offset) {
            const struct sfs_segment *block = &plan->segments[place->next_segment++];
            place->lots =
                sfs_lots_of_block(seed, plan->roster->maps[block->map].name, block->partition);
        }
        batch->lots[i] = sfs_lots_draw(&place->lots);
    }
}

static int sort_batch(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct work *work = context;
    const struct sfs_settings *settings = &work->computation->recipe->settings;
    if (settings->order == SFS_ORDER_RANDOM)
        draw_lots(&work->place, sfs_reader_plan(work->computation->blocks), settings->seed, batch);
    return sfs_sorter_add(work->sorter, batch, err);
}

static int parse_blocks(void *context, const struct iovec *parts, int count, struct sfs_error *err)
{
    struct work *work = context;
    work->turn.fetching_since_ms = 0;
    SFS_LOCKED(&work->lock);
    answer_budget(work);
    SFS_TRY(check_work(work, err));
    for (int i = 0; i < count; i++)
        SFS_TRY(sfs_parser_feed(work->parser,
                                (struct sfs_slice){parts[i].iov_base, parts[i].iov_len}, err));
    return 0;
}

static int encode_record(void *encoder, uint32_t partition, struct sfs_slice key,
                         struct sfs_slice record, struct sfs_error *err)
{
    (void)key;
    return sfs_encoder_append(encoder, partition, record, 0, err);
}

static int store_frames(void *context, const struct sfs_frame *frames, size_t count,
                        const char *stored, struct sfs_error *err)
{
    struct work *work = context;
    struct sfs_computed *result = work->result;
    SFS_TRY(check_work(work, err));
    struct sfs_slice bytes = {stored, 0};
    for (size_t i = 0; i < count; i++) {
        SFS_TRY(SFS_GROW(result->hashes, result->hash_capacity, result->hash_count, err));
        result->hashes[result->hash_count++] = frames[i].hash;
        bytes.length += frames[i].stored_length;
    }
    return sfs_scratch_append(&result->file, bytes, err);
}

static int deliver_frames(void *context, const struct sfs_frame *frames, size_t count,
                          const char *stored, struct sfs_error *err)
{
    const struct work *work = context;
    SFS_TRY(check_work(work, err));
    struct sfs_slice bytes = {stored, 0};
    for (size_t i = 0; i < count; i++)
        bytes.length += frames[i].stored_length;
    return sfs_sink_write(work->sink, bytes, err);
}

static int start_work(struct work *work, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = work->computation->recipe;
    struct sfs_scratch_space *scratch = work->computation->locator->context->scratch;
    bool combined = recipe->aggregate_count > 0 && recipe->settings.map_side_combine;
    struct sfs_sorter_options sorting = {.recipe = recipe,
                                         .mode = combined                     ? SFS_SORT_RECOMBINING
                                                 : recipe->combiner_count > 0 ? SFS_SORT_COMBINING
                                                                              : SFS_SORT_BY_KEY,
                                         .claim = &work->claim,
                                         .scratch = scratch,
                                         .partitions = SFS_PARTITIONS_NONE,
                                         .finishes = true};
    struct sfs_encoder_options encoding = {.codec = &sfs_codec_none,
                                           .claim = &work->claim,
                                           .sink = work->result ? store_frames : deliver_frames,
                                           .context = work};
    struct sfs_parser_options parsing = {.recipe = recipe,
                                         .stream =
                                             combined ? SFS_STREAM_COMBINED : SFS_STREAM_STORED,
                                         .sink = sort_batch,
                                         .context = work,
                                         .claim = &work->claim,
                                         .scratch = scratch};
    SFS_LOCKED(&work->lock);
    if (!(work->sorter = sfs_sorter_new(&sorting, err)) ||
        !(work->encoder = sfs_encoder_new(&encoding, err)) ||
        !(work->parser = sfs_parser_new(&parsing, err)))
        return -1;
    return combined ? 0 : sfs_parser_feed(work->parser, work->computation->input_header, err);
}

static int do_work(struct work *work, struct sfs_error *err)
{
    const struct sfs_computation *computation = work->computation;
    const struct sfs_plan *plan = sfs_reader_plan(computation->blocks);
    SFS_TRY(start_work(work, err));
    for (uint64_t offset = 0, end; offset < plan->size; offset = end) {
        end = sfs_plan_frame_start(plan, offset + INPUT_STEP);
        struct sfs_read read = {offset, end - offset, work->wait, parse_blocks, work};
        work->turn.fetching_since_ms = plan->has_remote ? sfs_now_ms() : 0;
        SFS_TRY(sfs_reader_read(computation->blocks, read, err));
    }
    SFS_LOCKED(&work->lock);
    SFS_TRY(check_work(work, err));
    SFS_TRY(sfs_parser_finish(work->parser, err));
    SFS_TRY(sfs_encoder_append(work->encoder, 0, computation->output_header, 0, err));
    SFS_TRY(sfs_sorter_drain(work->sorter, encode_record, work->encoder, err));
    SFS_TRY(sfs_encoder_flush(work->encoder, err));
    return work->result ? sfs_scratch_close(&work->result->file, err) : 0;
}

static void end_work(struct work *work)
{
    pthread_mutex_lock(&work->lock);
    if (work->sorter)
        *work->computation->spills += sfs_sorter_spills(work->sorter);
    sfs_sorter_free(SFS_TAKE(work->sorter));
    pthread_mutex_unlock(&work->lock);
    sfs_parser_free(work->parser);
    sfs_encoder_free(work->encoder);
    sfs_claim_close(&work->claim);
}

/* Each computation has a working set that cannot be spilled, so only so many run at once. */
static int await_turn(struct sfs_read_context *context, struct sfs_turn *turn,
                      const struct sfs_wait *wait, struct sfs_error *err)
{
    size_t most = MIN(MAX(sfs_budget_limit(context->budget) / MEMORY_PER_COMPUTATION, 4),
                      16 * (size_t)sfs_core_count());
    SFS_LOCKED(&context->lock);
    for (;;) {
        size_t busy = 0;
        int64_t now = sfs_now_ms();
        for (const struct sfs_turn *other = context->turns; other; other = other->next) {
            int64_t since = other->fetching_since_ms;
            busy += !since || now - since < SFS_STUCK_MS;
        }
        if (busy < most)
            break;
        if (sfs_wait_cancelled(wait))
            return SFS_FAIL(err, EINTR, "interrupted");
        sfs_cond_wait_ms(&context->changed, &context->lock, SFS_WAIT_SLICE_MS);
    }
    DL_APPEND(context->turns, turn);
    return 0;
}

static int compute(const struct sfs_computation *computation, struct sfs_computed *computed,
                   struct sfs_sink sink, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_read_context *context = computation->locator->context;
    struct work work = {computation,
                        wait,
                        computed,
                        sink,
                        PTHREAD_MUTEX_INITIALIZER,
                        .claim.shrink = shrink_if_idle};
    SFS_TRY(await_turn(context, &work.turn, wait, err));
    sfs_claim_open(&work.claim, context->budget);
    int result = do_work(&work, err);
    end_work(&work);
    SFS_LOCKED(&context->lock);
    DL_DELETE(context->turns, &work.turn);
    pthread_cond_broadcast(&context->changed);
    return result;
}

int sfs_computed_pour(const struct sfs_computation *computation, struct sfs_sink sink,
                      const struct sfs_wait *wait, struct sfs_error *err)
{
    return compute(computation, NULL, sink, wait, err);
}

static void destroy(struct sfs_cached *cached)
{
    struct sfs_computed *computed = SFS_CONTAINER(cached, struct sfs_computed, cached);
    sfs_scratch_remove(&computed->file);
    sfs_latch_destroy(&computed->made);
    free(computed->hashes);
    free(computed);
}

static struct sfs_computed *find_or_compute(const struct sfs_computation *computation,
                                            const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_read_context *context = computation->locator->context;
    struct sfs_cache_key key = {computation->locator->shuffle, computation->file_id, 0};
    struct sfs_cached *cached = sfs_cache_find(context->disk, key);
    if (cached)
        return SFS_CONTAINER(cached, struct sfs_computed, cached);
    struct sfs_computed *computed = sfs_calloc(1, sizeof *computed, err);
    if (!computed)
        return NULL;
    computed->cached = (struct sfs_cached){.key = key, .destroy = destroy};
    computed->budget = context->budget;
    computed->file = SFS_SCRATCH(context->scratch);
    sfs_latch_init(&computed->made);
    cached = sfs_cache_insert(context->disk, &computed->cached);
    if (cached != &computed->cached)
        return SFS_CONTAINER(cached, struct sfs_computed, cached);

    struct sfs_error failure;
    bool failed = compute(computation, computed, (struct sfs_sink){0}, wait, &failure) < 0;
    if (failed)
        sfs_cache_drop_entry(cached);
    else
        sfs_cache_charge(cached, computed->file.size + FILE_OVERHEAD);
    sfs_latch_finish(&computed->made, failed ? &failure : NULL);
    return computed;
}

struct sfs_computed *sfs_computed_get(const struct sfs_computation *computation,
                                      const struct sfs_wait *wait, struct sfs_error *err)
{
    for (int outcome = 1; outcome > 0;) {
        struct sfs_computed *computed = find_or_compute(computation, wait, err);
        if (!computed || (outcome = sfs_latch_await(&computed->made, wait, err)) == 0)
            return computed;
        sfs_computed_release(computed);
    }
    return NULL;
}

struct sfs_computed *sfs_computed_retain(struct sfs_computed *computed)
{
    sfs_cache_retain(&computed->cached);
    return computed;
}

void sfs_computed_release(struct sfs_computed *computed)
{
    sfs_cache_release(&computed->cached);
}

void sfs_computed_drop(struct sfs_locator *locator, uint64_t file_id)
{
    sfs_cache_drop(locator->context->disk, (struct sfs_cache_key){locator->shuffle, file_id, 0});
}

uint64_t sfs_computed_size(const struct sfs_computed *computed)
{
    return computed->file.size;
}

/* The file is opened for each read, so that open partitions use no descriptors. */
static int read_verified(const struct sfs_computed *computed, char *out, size_t length,
                         uint64_t offset, struct sfs_error *err)
{
    SFS_TRY(sfs_scratch_read_shared(&computed->file, out, length, offset, err));
    for (size_t at = 0; at < length; at += SFS_FRAME_SIZE) {
        size_t frame = MIN(SFS_FRAME_SIZE, length - at);
        if (sfs_hash(out + at, frame) != computed->hashes[(offset + at) / SFS_FRAME_SIZE])
            return SFS_FAIL(err, EIO, "the cached partition does not match its checksum");
    }
    return 0;
}

int sfs_computed_read(struct sfs_computed *computed, struct sfs_read read, struct sfs_error *err)
{
    uint64_t size = computed->file.size;
    if (read.offset >= size || read.length == 0)
        return read.deliver(read.context, NULL, 0, err);
    uint64_t start = read.offset - read.offset % SFS_FRAME_SIZE,
             end = MIN(read.offset + read.length, size);
    size_t length = MIN(roundup(end, SFS_FRAME_SIZE), size) - start,
           room = roundup(length, 256 * SFS_KIB);
    char *bytes = sfs_pages_alloc(computed->budget, room, err);
    if (!bytes)
        return -1;
    int result = read_verified(computed, bytes, length, start, err);
    if (result < 0) {
        err->code = EIO;
        sfs_cache_drop_entry(&computed->cached);
    } else {
        struct iovec part = {bytes + (read.offset - start), end - read.offset};
        result = read.deliver(read.context, &part, 1, err);
    }
    sfs_pages_free(computed->budget, bytes, room);
    return result;
}

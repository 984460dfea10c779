#include "store/blocks.h"

#include "base/io.h"
#include "base/log.h"
#include "base/pool.h"
#include "codec/codec.h"
#include "store/holdings.h"
#include "store/paths.h"

#include <inttypes.h>
#include <sys/stat.h>

/* Stored bytes read at once: several frames, yet few enough to stay in the processor's cache. */
#define READ_SIZE (192 * SFS_KIB)
_Static_assert(READ_SIZE >= SFS_MAX_STORED_FRAME, "any frame fits");
enum { TABLES_AT_ONCE = 16 };

/* Partitions tend to be read in order, so after one small block come its neighbours in the data
 * file. They are read together, since a system call costs far more than such a block's bytes. */
enum { STRIPE_SIZE = 16 << 10, STRIPED_FRAME = STRIPE_SIZE / 4, FEWEST_STRIPED_FRAMES = 256 };

struct sfs_stripe {
    pthread_mutex_t lock;
    uint64_t file_size, last_asked, start, end;
    char bytes[STRIPE_SIZE];
};

struct descriptor {
    struct sfs_cached cached;
    int fd;
    struct sfs_path path;
};

static int find_holding(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                        struct sfs_holding *holding, struct sfs_error *err)
{
    if (!sfs_holding_find(store, attempt, holding) || holding->shuffle != shuffle)
        return SFS_FAIL(err, ESTALE, "the store does not hold attempt %" PRIu64, attempt);
    return 0;
}

static int blame(struct sfs_store *store, uint64_t shuffle, uint64_t attempt, struct sfs_error *err)
{
    struct sfs_holding holding;
    if (!sfs_is_damage(err))
        return -1;
    SFS_TRY(find_holding(store, shuffle, attempt, &holding, err));
    err->code = EIO;
    if (sfs_holding_mark_damaged(store, attempt)) {
        sfs_log("attempt %" PRIu64 " is damaged: %s", attempt, err->message);
        if (store->options.on_damage)
            store->options.on_damage(store->options.context, shuffle, attempt);
    }
    return -1;
}

static void destroy_table(struct sfs_cached *cached)
{
    struct sfs_table *table = SFS_CONTAINER(cached, struct sfs_table, cached);
    sfs_side_file_free(&table->side);
    free(table->stripe);
    sfs_budget_note_freed(table->budget, cached->cost);
    free(table);
}

static struct sfs_table *new_table(const struct sfs_store *store, uint64_t shuffle,
                                   uint64_t attempt, struct sfs_error *err)
{
    struct sfs_table *table = sfs_calloc(1, sizeof *table, err);
    if (table)
        *table = (struct sfs_table){
            {.key = {shuffle, attempt, SFS_TABLE_PART}, .destroy = destroy_table},
            store->options.budget};
    return table;
}

static int add_stripe_if_useful(struct sfs_table *table, const struct sfs_frame *last,
                                struct sfs_error *err)
{
    uint64_t size = last->stored_offset + last->stored_length, count = table->side.frame_count;
    if (count < FEWEST_STRIPED_FRAMES || size / count > STRIPED_FRAME)
        return 0;
    if (!(table->stripe = sfs_calloc(1, sizeof *table->stripe, err)))
        return -1;
    pthread_mutex_init(&table->stripe->lock, NULL);
    table->stripe->file_size = size;
    table->cached.cost += sizeof *table->stripe;
    return 0;
}

static int load_table(struct sfs_store *store, struct sfs_table *table, struct sfs_error *err)
{
    struct sfs_side_file *side = &table->side;
    struct sfs_cache_key key = table->cached.key;
    SFS_TRY(sfs_store_read_side_file(store, key.owner, key.item, side, err));
    SFS_TRY(sfs_store_check_index(store, side, err));
    table->cached.cost = sizeof *table + side->frame_count * sizeof *side->frames;
    if (side->layout != SFS_LAYOUT_JOINED || side->frame_count == 0)
        return 0;
    const struct sfs_frame *last = &side->frames[side->frame_count - 1];
    SFS_TRY(sfs_store_check_length(store, side, last, err));
    return add_stripe_if_useful(table, last, err);
}

struct sfs_table *sfs_table_get(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                                struct sfs_error *err)
{
    struct sfs_cache_key key = {shuffle, attempt, SFS_TABLE_PART};
    struct sfs_cached *cached = sfs_cache_find(store->options.memory, key);
    if (cached)
        return SFS_CONTAINER(cached, struct sfs_table, cached);
    struct sfs_table *table = new_table(store, shuffle, attempt, err);
    if (!table)
        return NULL;
    if (load_table(store, table, err) < 0) {
        destroy_table(&table->cached);
        (void)blame(store, shuffle, attempt, err);
        return NULL;
    }
    cached = sfs_cache_insert(store->options.memory, &table->cached);
    return SFS_CONTAINER(cached, struct sfs_table, cached);
}

void sfs_table_release(struct sfs_table *table)
{
    sfs_cache_release(&table->cached);
}

static void destroy_descriptor(struct sfs_cached *cached)
{
    struct descriptor *descriptor = SFS_CONTAINER(cached, struct descriptor, cached);
    sfs_scope_close(&descriptor->fd);
    free(descriptor);
}

static struct descriptor *get_descriptor(struct sfs_store *store, const struct sfs_side_file *side,
                                         uint32_t partition, struct sfs_error *err)
{
    struct sfs_cache_key key = sfs_descriptor_key(side, partition);
    struct sfs_cached *cached = sfs_cache_find(store->descriptors, key);
    if (cached)
        return SFS_CONTAINER(cached, struct descriptor, cached);
    struct descriptor *descriptor = sfs_calloc(1, sizeof *descriptor, err);
    if (!descriptor)
        return NULL;
    descriptor->cached = (struct sfs_cached){.key = key, .cost = 1, .destroy = destroy_descriptor};
    descriptor->path = sfs_path_of_block(side, partition);
    descriptor->fd = sfs_open(store->shuffles_fd, descriptor->path.text, O_RDONLY, err);
    if (descriptor->fd < 0) {
        free(descriptor);
        return NULL;
    }
    cached = sfs_cache_insert(store->descriptors, &descriptor->cached);
    descriptor = SFS_CONTAINER(cached, struct descriptor, cached);
    /* Had the map been dropped just now, a cached descriptor would keep its space. */
    struct stat status;
    if (fstat(descriptor->fd, &status) < 0 || status.st_nlink == 0)
        sfs_cache_drop_entry(cached);
    return descriptor;
}

static int read_file(struct sfs_store *store, const struct sfs_side_file *side, uint32_t partition,
                     uint64_t offset, char *out, size_t length, struct sfs_error *err)
{
    struct descriptor *descriptor = get_descriptor(store, side, partition, err);
    int result = -1;
    if (descriptor) {
        result = sfs_read_at(descriptor->fd, out, length, offset, descriptor->path.text, err);
        sfs_cache_release(&descriptor->cached);
    }
    return result < 0 ? blame(store, side->shuffle, side->attempt, err) : 0;
}

/* Called with the stripe's lock held. */
static int read_striped(struct sfs_store *store, const struct sfs_table *table, uint64_t offset,
                        char *out, size_t length, struct sfs_error *err)
{
    struct sfs_stripe *stripe = table->stripe;
    bool follows = offset - stripe->last_asked <= STRIPE_SIZE;
    stripe->last_asked = offset;
    if (offset < stripe->start || offset + length > stripe->end) {
        if (!follows)
            return read_file(store, &table->side, 0, offset, out, length, err);
        size_t size = MIN(STRIPE_SIZE, stripe->file_size - offset);
        stripe->start = stripe->end = offset;
        SFS_TRY(read_file(store, &table->side, 0, offset, stripe->bytes, size, err));
        stripe->end += size;
    }
    memcpy(out, stripe->bytes + (offset - stripe->start), length);
    return 0;
}

int sfs_table_read_stored(struct sfs_store *store, const struct sfs_table *table, size_t frame,
                          size_t skipped, char *out, size_t length, struct sfs_error *err)
{
    const struct sfs_frame *first = &table->side.frames[frame];
    uint64_t offset = first->stored_offset + skipped;
    if (!table->stripe || length > STRIPED_FRAME ||
        pthread_mutex_trylock(&table->stripe->lock) != 0)
        return read_file(store, &table->side, first->partition, offset, out, length, err);
    int result = read_striped(store, table, offset, out, length, err);
    pthread_mutex_unlock(&table->stripe->lock);
    return result;
}

int sfs_table_cover(const struct sfs_table *table, const struct sfs_piece *piece, size_t *first,
                    size_t *end, struct sfs_error *err)
{
    const struct sfs_side_file *side = &table->side;
    *first = *end = sfs_side_file_search(side, piece->partition, piece->offset);
    for (uint64_t covered = piece->offset; covered - piece->offset < piece->length; ++*end) {
        if (*end == side->frame_count || side->frames[*end].partition != piece->partition)
            return SFS_FAIL(err, EINVAL, "block %u of map '%s' ends before the bytes asked for",
                            piece->partition, side->name);
        covered = side->frames[*end].raw_offset + side->frames[*end].raw_length;
    }
    return 0;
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

static int blame_frame(struct sfs_store *store, const struct sfs_side_file *side, size_t frame,
                       struct sfs_error *err)
{
    sfs_error_prefix(err, "%s at byte %" PRIu64,
                     sfs_path_of_block(side, side->frames[frame].partition).text,
                     side->frames[frame].stored_offset);
    return blame(store, side->shuffle, side->attempt, err);
}

/* `room` has READ_SIZE bytes for stored frames, then one decoded frame. */
static int read_piece(struct sfs_store *store, const struct sfs_block_request *request,
                      const struct sfs_piece *piece, char *room, struct sfs_error *err)
{
    SFS_AUTO_TABLE struct sfs_table *table =
        sfs_table_get(store, request->shuffle, piece->attempt, err);
    size_t next, end;
    if (!table || sfs_table_cover(table, piece, &next, &end, err) < 0)
        return -1;
    const struct sfs_frame *frames = table->side.frames;
    while (next < end) {
        size_t length = 0, stop = next;
        while (stop < end && length + frames[stop].stored_length <= READ_SIZE)
            length += frames[stop++].stored_length;
        /* Frames that need no decoding are read straight into place. */
        uint64_t place = frames[next].raw_offset - piece->offset;
        bool in_place = request->codec == &sfs_codec_none && place < piece->length &&
                        place + length <= piece->length;
        char *stored = in_place ? piece->out + place : room;
        SFS_TRY(sfs_table_read_stored(store, table, next, 0, stored, length, err));
        for (; next < stop; stored += frames[next++].stored_length)
            if (sfs_piece_fill(piece, request->codec, &frames[next], stored, room + READ_SIZE,
                               err) < 0)
                return blame_frame(store, &table->side, next, err);
    }
    return 0;
}

static int read_pieces(struct sfs_block_source *source, struct sfs_block_request *request,
                       struct sfs_error *err)
{
    struct sfs_store *store = SFS_CONTAINER(source, struct sfs_store, source);
    char *room = sfs_pages_alloc(store->options.budget, READ_SIZE + SFS_FRAME_SIZE, err);
    int result = room ? 0 : -1;
    for (size_t i = 0; result == 0 && i < request->count; i++) {
        request->culprit = i;
        result = read_piece(store, request, &request->pieces[i], room, err);
    }
    sfs_pages_free(store->options.budget, room, READ_SIZE + SFS_FRAME_SIZE);
    return result;
}

int sfs_table_verify(struct sfs_store *store, const struct sfs_table *table, size_t first,
                     size_t end, struct sfs_error *err)
{
    SFS_AUTO_FREE char *stored = sfs_calloc(1, SFS_MAX_STORED_FRAME, err);
    if (!stored)
        return -1;
    for (size_t i = first; i < end; i++) {
        const struct sfs_frame *frame = &table->side.frames[i];
        SFS_TRY(sfs_table_read_stored(store, table, i, 0, stored, frame->stored_length, err));
        if (sfs_hash(stored, frame->stored_length) != frame->hash) {
            sfs_error_set(err, EIO, "a frame does not match its checksum");
            return blame_frame(store, &table->side, i, err);
        }
    }
    return 0;
}

static int verify_files(struct sfs_store *store, struct sfs_table *table, struct sfs_error *err)
{
    const struct sfs_side_file *side = &table->side;
    SFS_TRY(load_table(store, table, err));
    for (size_t first = 0, end; first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        SFS_TRY(sfs_store_check_length(store, side, &side->frames[end - 1], err));
    }
    return sfs_table_verify(store, table, 0, side->frame_count, err);
}

/* With a table of its own, since a cached one would hide what has become of the side file. */
int sfs_store_verify(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                     struct sfs_error *err)
{
    struct sfs_holding holding;
    SFS_TRY(find_holding(store, shuffle, attempt, &holding, err));
    struct sfs_table *table = new_table(store, shuffle, attempt, err);
    if (!table)
        return -1;
    int result = verify_files(store, table, err);
    destroy_table(&table->cached);
    if (result < 0)
        return blame(store, shuffle, attempt, err);
    sfs_holding_mark_sound(store, attempt);
    return 0;
}

/* Over many maps each frame table is a cache miss, so several are fetched before any is searched.
 */
static int measure_pieces(struct sfs_block_source *source, struct sfs_block_request *request,
                          struct sfs_error *err)
{
    struct sfs_store *store = SFS_CONTAINER(source, struct sfs_store, source);
    bool failed = false;
    for (size_t first = 0, count = 0; !failed && first < request->count; first += count) {
        struct sfs_piece *pieces = request->pieces + first;
        struct sfs_table *tables[TABLES_AT_ONCE];
        for (count = 0; count < MIN(request->count - first, SFS_COUNT(tables)); count++) {
            request->culprit = first + count;
            tables[count] = sfs_table_get(store, request->shuffle, pieces[count].attempt, err);
            if ((failed = !tables[count]))
                break;
            sfs_side_file_prefetch(&tables[count]->side, pieces[count].partition);
        }
        for (size_t i = 0; i < count; i++) {
            pieces[i].length = sfs_side_file_block_size(&tables[i]->side, pieces[i].partition);
            sfs_table_release(tables[i]);
        }
    }
    return failed ? -1 : 0;
}

static int list_blocks(struct sfs_block_source *source, struct sfs_block_request *request,
                       struct sfs_error *err)
{
    struct sfs_store *store = SFS_CONTAINER(source, struct sfs_store, source);
    SFS_AUTO_TABLE struct sfs_table *table =
        sfs_table_get(store, request->shuffle, request->pieces->attempt, err);
    return table ? sfs_side_file_sizes(&table->side, request->sizes, err) : -1;
}

const struct sfs_block_source sfs_local_blocks = {{[SFS_BLOCKS_READ] = read_pieces,
                                                   [SFS_BLOCKS_MEASURE] = measure_pieces,
                                                   [SFS_BLOCKS_LIST] = list_blocks}};

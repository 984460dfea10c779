#include "read/reader.h"

#include "codec/codec.h"
#include "read/windows.h"

/* The kernel's read-ahead arrives out of order, so "sequential" means near the furthest read. */
#define NEARBY (8 * SFS_MIB)
/* A glance at a file, with the kernel's first read-ahead, stays below this. */
#define STREAK_BEFORE_READ_AHEAD (768 * SFS_KIB)
/* A caller that asks for this much keeps several threads decoding by itself. */
#define LARGE_READ (256 * SFS_KIB)
#define LOCAL_READ_AHEAD (2 * SFS_MIB)
enum { REMOTE_BATCH = 6 /* windows */, REMEMBER_FAILURE_MS = 1000 };

struct sfs_reader {
    struct sfs_plan plan;
    struct sfs_windows windows;
    pthread_mutex_t lock;
    uint64_t frontier, streak;
    uint64_t next_prefetch; /* a window's index */
    bool has_large_reads;
    /* The kernel repeats a failed read, which would double the time that a reader waits. */
    int64_t failed_ms;
    struct sfs_error failure;
};

struct sfs_reader *sfs_reader_new(struct sfs_locator *locator, const struct shufflefs_codec *codec,
                                  struct sfs_plan *plan, uint64_t file_id, struct sfs_error *err)
{
    struct sfs_reader *reader = sfs_calloc(1, sizeof *reader, err);
    if (!reader) {
        sfs_plan_free(plan);
        return NULL;
    }
    reader->plan = *plan;
    *plan = (struct sfs_plan){0};
    reader->windows.plan = &reader->plan;
    reader->windows.file_id = file_id;
    sfs_fetcher_init(&reader->windows.fetcher, locator, codec);
    pthread_mutex_init(&reader->lock, NULL);
    return reader;
}

void sfs_reader_free(struct sfs_reader *reader)
{
    if (!reader)
        return;
    sfs_windows_close(&reader->windows);
    sfs_plan_free(&reader->plan);
    free(reader);
}

const struct sfs_plan *sfs_reader_plan(const struct sfs_reader *reader)
{
    return &reader->plan;
}

/* Called with the lock held. */
static void read_ahead(struct sfs_reader *reader)
{
    const struct sfs_plan *plan = &reader->plan;
    const struct sfs_read_context *context = reader->windows.fetcher.locator->context;
    uint64_t most = plan->has_remote ? context->max_in_flight : LOCAL_READ_AHEAD;
    uint64_t ahead = MIN(MIN(2 * reader->streak, most), sfs_budget_limit(context->budget) / 8);
    uint64_t last_byte = MIN(reader->frontier + ahead, plan->size) - 1;
    uint64_t end = sfs_window_index(plan, last_byte) + 1;
    size_t batch =
        plan->has_remote ? MIN(MAX(ahead / 2 / SFS_WINDOW_STEP, 1), (size_t)REMOTE_BATCH) : 1;
    reader->next_prefetch =
        MAX(reader->next_prefetch, sfs_window_index(plan, reader->frontier - 1) + 1);
    while (reader->next_prefetch < end) {
        size_t count = MIN(batch, end - reader->next_prefetch);
        if ((count < batch && last_byte + 1 < plan->size) ||
            !sfs_windows_prefetch(&reader->windows, reader->next_prefetch, count))
            break;
        reader->next_prefetch += count;
    }
}

/* Returns whether the read should go through windows. */
static int observe(struct sfs_reader *reader, const struct sfs_read *read, struct sfs_error *err)
{
    SFS_LOCKED(&reader->lock);
    if (reader->failure.code && sfs_now_ms() - reader->failed_ms < REMEMBER_FAILURE_MS) {
        *err = reader->failure;
        return -1;
    }
    /* A run of small reads would otherwise decode a frame for each. */
    if (reader->plan.is_bundled)
        return reader->plan.has_remote || read->length < SFS_FRAME_SIZE;
    uint64_t end = read->offset + read->length,
             slack = MIN(NEARBY, 4 * (reader->streak + read->length));
    if (read->offset > reader->frontier + slack || end + slack < reader->frontier)
        reader->streak = reader->next_prefetch = reader->frontier = 0;
    reader->streak += read->length;
    reader->frontier = MAX(reader->frontier, end);
    reader->has_large_reads |= read->length >= LARGE_READ;
    bool sequential = reader->streak > STREAK_BEFORE_READ_AHEAD && reader->streak > read->length;
    bool windowed = reader->plan.has_remote || (sequential && !reader->has_large_reads);
    if (windowed && sequential)
        read_ahead(reader);
    return windowed;
}

static int read_windows(struct sfs_reader *reader, const struct sfs_read *read,
                        struct sfs_error *err)
{
    _Static_assert(SFS_LONGEST_READ / SFS_WINDOW_STEP + 3 <= SFS_MOST_WINDOWS, "any read fits");
    _Static_assert(SFS_LONGEST_BUNDLED_READ / SFS_FRAME_SIZE + 2 <= SFS_MOST_WINDOWS,
                   "as does this");
    uint64_t end = read->offset + read->length,
             first = sfs_window_index(&reader->plan, read->offset);
    size_t count = sfs_window_index(&reader->plan, end - 1) - first + 1;
    struct sfs_window *windows[SFS_MOST_WINDOWS];
    SFS_TRY(sfs_windows_get(&reader->windows, first, count, windows, read->wait, err));
    struct iovec parts[SFS_MOST_WINDOWS];
    for (size_t i = 0; i < count; i++) {
        uint64_t start = MAX(read->offset, windows[i]->start);
        parts[i] = (struct iovec){windows[i]->bytes + (start - windows[i]->start),
                                  MIN(end, windows[i]->start + windows[i]->length) - start};
    }
    int result = read->deliver(read->context, parts, (int)count, err);
    for (size_t i = 0; i < count; i++)
        sfs_window_release(windows[i], parts[i].iov_len);
    return result;
}

static int read_directly(struct sfs_reader *reader, const struct sfs_read *read,
                         struct sfs_error *err)
{
    struct sfs_fetcher *fetcher = &reader->windows.fetcher;
    const struct sfs_read_context *context = fetcher->locator->context;
    size_t room = roundup(read->length, 256 * SFS_KIB);
    struct iovec whole = {sfs_pages_alloc(context->budget, room, err), read->length};
    struct sfs_pieces pieces = {fetcher, *read->wait};
    bool succeeded = whole.iov_base &&
                     sfs_plan_cut(&reader->plan, read->offset, read->length, whole.iov_base,
                                  &pieces, err) == 0 &&
                     sfs_pieces_fetch(&pieces, err) == 0 &&
                     read->deliver(read->context, &whole, 1, err) == 0;
    free(pieces.each);
    sfs_pages_free(context->budget, whole.iov_base, room);
    return succeeded ? 0 : -1;
}

int sfs_reader_read(struct sfs_reader *reader, struct sfs_read read, struct sfs_error *err)
{
    uint64_t size = reader->plan.size;
    read.length = MIN(read.length, size - MIN(read.offset, size));
    if (read.length == 0)
        return read.deliver(read.context, NULL, 0, err);
    int64_t started_ms = sfs_now_ms();
    int windowed = observe(reader, &read, err);
    SFS_TRY(windowed);
    if ((windowed ? read_windows(reader, &read, err) : read_directly(reader, &read, err)) == 0)
        return 0;
    SFS_LOCKED(&reader->lock);
    if (err->code == EIO && sfs_now_ms() - started_ms > REMEMBER_FAILURE_MS / 4) {
        reader->failure = *err;
        reader->failed_ms = sfs_now_ms();
    }
    return -1;
}

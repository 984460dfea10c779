#include "read/fetcher.h"

#include "codec/codec.h"

enum { REQUESTS_IN_FLIGHT = 5 };
/* A peer is slow if it takes longer than this, and then as long as its bytes take at that rate. */
enum { SLOW_MS = 1000, SLOW_BYTES_PER_MS = 8 << 10 };
/* Each copy is tried twice before the tracker is asked. */
enum { TRIES_WITHOUT_TRACKER = 2 * SFS_MOST_COPIES };

/* One pass over the pieces that are not done. */
struct round {
    struct sfs_fetcher *fetcher;
    enum sfs_block_operation operation;
    struct sfs_block_request template;
    size_t running;           /* under the fetcher's lock, as is the rest */
    struct sfs_error failure; /* the first */
    bool hopeless;            /* trying the same place again will not help */
};

/* One request to one node. */
struct sfs_errand {
    struct sfs_task task;
    struct round *round;
    struct sfs_block_request request;
    uint64_t bytes;
    struct sfs_errand *prev, *next;
};

void sfs_fetcher_init(struct sfs_fetcher *fetcher, struct sfs_locator *locator,
                      const struct shufflefs_codec *codec)
{
    *fetcher = (struct sfs_fetcher){locator, codec, PTHREAD_MUTEX_INITIALIZER,
                                    PTHREAD_COND_INITIALIZER, NULL};
}

uint64_t sfs_longest_piece(const struct sfs_read_context *context)
{
    /* Framing can make stored bytes a little more than decoded ones. */
    size_t fifth = context->max_in_flight / REQUESTS_IN_FLIGHT;
    size_t limit = MIN(fifth - fifth / 128, (size_t)SFS_MOST_REQUEST_BYTES);
    return MAX(limit / SFS_FRAME_SIZE, 1) * SFS_FRAME_SIZE;
}

static void note_failure(struct round *round, const struct sfs_error *err, bool hopeless)
{
    SFS_LOCKED(&round->fetcher->lock);
    if (!round->failure.code || (hopeless && !round->hopeless))
        round->failure = *err;
    round->hopeless |= hopeless;
}

static void name_culprit(const struct sfs_block_request *request, bool is_local,
                         struct sfs_error *err)
{
    bool is_known = request->culprit != SFS_UNKNOWN_PIECE;
    const struct sfs_roster_entry *map = request->pieces[is_known ? request->culprit : 0].map;
    /* Where a peer does not say, any of the maps will do to point at that peer. */
    if (!is_local || err->code == EIO || err->code == ESTALE)
        err->culprit = map->content;
    for (size_t i = 0; !is_known && i < request->count; i++)
        if (request->pieces[i].map != map) {
            sfs_error_prefix(err, "one of several maps");
            return;
        }
    sfs_error_prefix(err, "map '%s'", map->name);
}

static bool all_have_other_copies(const struct sfs_piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (pieces[i].map->copy_count == 0)
            return false;
    return true;
}

/* A peer gets little time where others would do. If it is asked although it is a suspect, so are
 * they, and it may take any time once it has begun to answer. */
static struct sfs_wait wait_for_peer(const struct sfs_read_context *context,
                                     const struct sfs_block_request *request, uint64_t bytes)
{
    struct sfs_wait wait = *request->wait;
    if (!all_have_other_copies(request->pieces, request->count))
        return wait;
    int64_t allowed_ms = context->timeout_ms / SFS_MOST_REPLICAS;
    if (!sfs_suspects_have(context->suspects, request->node)) {
        allowed_ms = MIN(allowed_ms, SLOW_MS + (int64_t)(bytes / SLOW_BYTES_PER_MS));
        wait.patient = false;
    }
    wait.deadline_ms = MIN(wait.deadline_ms, sfs_now_ms() + allowed_ms);
    return wait;
}

/* A bad reply is asked for once more, since only then does the peer check its own files. */
static void give_up_on_copies(const struct sfs_read_context *context,
                              struct sfs_block_request *request)
{
    bool is_local = request->node == context->self,
         is_slow = sfs_now_ms() >= request->wait->deadline_ms;
    if (!is_local && !is_slow && !request->suspicious)
        return;
    if (!is_local)
        sfs_suspects_add(context->suspects, request->node);
    for (size_t i = 0; i < request->count; i++)
        request->pieces[i].needs_other_copy = true;
}

static void perform(struct round *round, struct sfs_block_request *request)
{
    const struct sfs_read_context *context = round->fetcher->locator->context;
    bool is_local = request->node == context->self;
    struct sfs_block_source *source = is_local                             ? context->local
                                      : sfs_is_object_store(request->node) ? context->objects
                                                                           : context->remote;
    struct sfs_error err;
    if (request->sizes)
        request->sizes->count = 0;
    if (source->run(source, round->operation, request, &err) == 0) {
        for (size_t i = 0; i < request->count; i++)
            request->pieces[i].done = true;
        return;
    }
    if (err.code != EINTR)
        give_up_on_copies(context, request);
    name_culprit(request, is_local, &err);
    note_failure(round, &err, is_local || err.is_final || err.code == EINTR);
}

static void run_errand(struct sfs_task *task)
{
    struct sfs_errand *errand = SFS_CONTAINER(task, struct sfs_errand, task);
    struct sfs_fetcher *fetcher = errand->round->fetcher;
    struct sfs_block_request request = errand->request;
    struct sfs_wait wait = wait_for_peer(fetcher->locator->context, &request, errand->bytes);
    request.wait = &wait;
    perform(errand->round, &request);
    SFS_LOCKED(&fetcher->lock);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the errand is in the list
    DL_DELETE(fetcher->in_flight, errand);
    errand->round->running--;
    free(errand);
    pthread_cond_broadcast(&fetcher->changed);
}

static bool is_within_limits(const struct sfs_fetcher *fetcher, const struct sfs_errand *errand)
{
    const struct sfs_read_context *context = fetcher->locator->context;
    uint64_t peers[SFS_MOST_PEERS + 1] = {errand->request.node}, bytes = errand->bytes;
    size_t peer_count = 1;
    const struct sfs_errand *other;
    DL_FOREACH (fetcher->in_flight, other) {
        size_t place = 0;
        while (place < peer_count && peers[place] != other->request.node)
            place++;
        peers[place] = other->request.node;
        peer_count += place == peer_count;
        bytes += other->bytes;
    }
    return !fetcher->in_flight ||
           (peer_count <= context->max_peers && bytes + bytes / 128 <= context->max_in_flight);
}

/* Those ahead in the queue have deadlines, so this wait needs none of its own. */
static int take_off(struct sfs_errand *errand, struct sfs_error *err)
{
    struct round *round = errand->round;
    struct sfs_fetcher *fetcher = round->fetcher;
    SFS_LOCKED(&fetcher->lock);
    while (!round->failure.code && !is_within_limits(fetcher, errand)) {
        if (sfs_wait_cancelled(errand->request.wait))
            return SFS_FAIL(err, EINTR, "interrupted");
        sfs_cond_wait_ms(&fetcher->changed, &fetcher->lock, SFS_WAIT_SLICE_MS);
    }
    if (round->failure.code) {
        *err = round->failure;
        return -1;
    }
    DL_APPEND(fetcher->in_flight, errand);
    round->running++;
    return 0;
}

/* Sends as many of the pieces as one request takes, and returns that number. */
static ssize_t send_errand(struct round *round, struct sfs_piece *pieces, size_t count, bool alone,
                           struct sfs_error *err)
{
    struct sfs_read_context *context = round->fetcher->locator->context;
    struct sfs_errand *errand = sfs_calloc(1, sizeof *errand, err);
    if (!errand)
        return -1;
    *errand =
        (struct sfs_errand){.task.run = run_errand, .round = round, .request = round->template};
    size_t taken = 0;
    for (uint64_t limit = sfs_longest_piece(context);
         taken < MIN(count, (size_t)SFS_MOST_PIECES) && pieces[taken].node == pieces->node;
         taken++) {
        uint64_t length = round->operation == SFS_BLOCKS_READ ? pieces[taken].length : 0;
        if (taken > 0 && errand->bytes + length > limit)
            break;
        errand->bytes += length;
    }
    errand->request.node = pieces->node;
    errand->request.pieces = pieces;
    errand->request.count = taken;
    if (take_off(errand, err) < 0) {
        free(errand);
        return -1;
    }
    if (alone && taken == count)
        run_errand(&errand->task);
    else
        sfs_pool_submit(context->waiters, &errand->task);
    return (ssize_t)taken;
}

/* The first `remote` pieces are on peers, in order of node, and the rest are local. */
static void run_round(struct round *round, struct sfs_piece *pieces, size_t remote, size_t count)
{
    struct sfs_fetcher *fetcher = round->fetcher;
    struct sfs_error err;
    for (size_t sent = 0; sent < remote;) {
        ssize_t taken = send_errand(round, pieces + sent, remote - sent, remote == count, &err);
        if (taken < 0) {
            note_failure(round, &err, err.code == EINTR);
            break;
        }
        sent += (size_t)taken;
    }
    if (remote < count) {
        struct sfs_block_request request = round->template;
        request.node = fetcher->locator->context->self;
        request.pieces = pieces + remote;
        request.count = count - remote;
        perform(round, &request);
    }
    if (remote == 0)
        return;
    SFS_LOCKED(&fetcher->lock);
    while (round->running > 0)
        pthread_cond_wait(&fetcher->changed, &fetcher->lock);
}

/* Each node starts with a different peer, so that all do not fall on one at once. */
static int by_node(const void *a, const void *b, void *self)
{
    const struct sfs_piece *left = a, *right = b;
    if (left->node != right->node)
        return *(uint64_t *)self - left->node > *(uint64_t *)self - right->node ? -1 : 1;
    if (left->map != right->map)
        return left->map < right->map ? -1 : 1;
    return (left->out > right->out) - (left->out < right->out);
}

/* Returns how many are remote. */
static size_t arrange(struct sfs_piece *pieces, size_t count, uint64_t self)
{
    size_t remote = 0;
    bool mixed = false;
    for (size_t i = 0; i < count; i++) {
        remote += pieces[i].node != self;
        mixed |= pieces[i].node != pieces[0].node;
    }
    if (mixed)
        qsort_r(pieces, count, sizeof *pieces, by_node, &self);
    return remote;
}

void sfs_piece_pass_on(struct sfs_piece *piece, const struct sfs_copy *copies, size_t count)
{
    const struct sfs_copy *next =
        piece->needs_other_copy ? sfs_copy_after(copies, count, piece->node) : NULL;
    piece->needs_other_copy = false;
    if (next) {
        piece->is_damaged = false;
        piece->node = next->node;
        piece->attempt = next->attempt;
    }
}

static void avoid_suspects(struct sfs_suspects *suspects, struct sfs_piece *pieces, size_t count)
{
    if (!sfs_suspects_exist(suspects))
        return;
    /* If all are suspects, it comes round to where it was. */
    for (struct sfs_piece *piece = pieces; piece < pieces + count; piece++)
        for (size_t step = 0;
             step < piece->map->copy_count && sfs_suspects_have(suspects, piece->node); step++) {
            piece->needs_other_copy = true;
            sfs_piece_pass_on(piece, piece->map->copies, piece->map->copy_count);
        }
}

/* Moves the pieces that are left to the front, and returns their number. */
static size_t gather_left(struct sfs_piece *pieces, size_t count)
{
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        struct sfs_piece piece = pieces[i];
        if (piece.done)
            continue;
        pieces[i] = pieces[left];
        pieces[left++] = piece;
    }
    return left;
}

int sfs_fetch(struct sfs_fetcher *fetcher, enum sfs_block_operation operation,
              struct sfs_piece *pieces, size_t count, struct sfs_sizes *sizes,
              const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_locator *locator = fetcher->locator;
    struct sfs_wait wait = *caller;
    avoid_suspects(locator->context->suspects, pieces, count);
    for (int delay_ms = 0, tries = 0;; tries++, locator->context->retries++) {
        struct round round = {fetcher, operation,
                              .template = {.shuffle = locator->shuffle,
                                           .codec = fetcher->codec,
                                           .suspicious = tries > 0,
                                           .wait = &wait,
                                           .sizes = sizes}};
        run_round(&round, pieces, arrange(pieces, count, locator->context->self), count);
        if (!round.failure.code)
            return 0;
        count = gather_left(pieces, count);
        bool goes_on = round.failure.code != EINTR;
        if (goes_on && tries + 1 < TRIES_WITHOUT_TRACKER && all_have_other_copies(pieces, count)) {
            for (struct sfs_piece *piece = pieces; piece < pieces + count; piece++)
                sfs_piece_pass_on(piece, piece->map->copies, piece->map->copy_count);
            continue;
        }
        int moved = goes_on ? locator->relocate(locator, pieces, count, &wait, err) : 0;
        SFS_TRY(moved);
        if (moved && wait.patient)
            wait.deadline_ms = sfs_now_ms() + locator->context->timeout_ms;
        if (moved || ((!round.hopeless || (goes_on && all_have_other_copies(pieces, count))) &&
                      sfs_wait_back_off(&wait, &delay_ms)))
            continue;
        *err = round.failure;
        if (err->code != ENOMEM)
            err->code = sfs_wait_cancelled(&wait) ? EINTR : EIO;
        return -1;
    }
}

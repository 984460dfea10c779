#include "node/mover.h"

#include "base/log.h"
#include "node/copy_report.h"
#include "store/files.h"
#include "store/holdings.h"

/* Moving starts when less than a tenth of the disks is left, or less than this of large ones. */
#define ROOM_TO_KEEP (4 * SFS_GIB)
enum { LOOK_MS = 1000, HURRIED_LOOK_MS = 10 };

static int make_room(void *context, struct sfs_error *err)
{
    struct sfs_mover *mover = context;
    SFS_LOCKED(&mover->lock);
    uint64_t moves = mover->moves, failures = mover->failures;
    bool is_resting = sfs_now_ms() < mover->resting_until_ms;
    mover->waiting++;
    pthread_cond_broadcast(&mover->changed);
    /* Every request of the mover's has a deadline, so this wait needs none of its own. */
    while (mover->is_running && !is_resting && mover->moves == moves && mover->failures == failures)
        pthread_cond_wait(&mover->changed, &mover->lock);
    mover->waiting--;
    if (mover->moves != moves)
        return 0;
    *err = mover->obstacle;
    return SFS_FAIL_WITHIN(err, "no map can be moved to the object store");
}

void sfs_mover_init(struct sfs_mover *mover, struct sfs_attempts *attempts,
                    struct sfs_membership *membership)
{
    *mover = (struct sfs_mover){attempts, membership, PTHREAD_MUTEX_INITIALIZER,
                                PTHREAD_COND_INITIALIZER};
    sfs_error_set(&mover->obstacle, EIO, "the node is starting or stopping");
    struct sfs_disks *disks = &attempts->runtime->store->disks;
    disks->make_room = attempts->runtime->bucket ? make_room : NULL;
    disks->context = mover;
}

void sfs_mover_start(struct sfs_mover *mover)
{
    SFS_LOCKED(&mover->lock);
    mover->is_running = true;
}

void sfs_mover_stop(struct sfs_mover *mover)
{
    SFS_LOCKED(&mover->lock);
    mover->is_running = false;
    pthread_cond_broadcast(&mover->changed);
}

bool sfs_mover_may_move(const struct sfs_mover *mover)
{
    const struct sfs_bucket *bucket = mover->attempts->runtime->bucket;
    return bucket && sfs_membership_all_reach(mover->membership, bucket->id);
}

static int add_object(struct sfs_mover *mover, struct sfs_original original, Sfs__AddObject add,
                      const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_attempts *attempts = mover->attempts;
    Sfs__Digest digest = {SFS_IS(digest), .lane0 = original.digest.lanes[0],
                          .lane1 = original.digest.lanes[1]};
    add.map = (char *)original.map;
    add.digest = &digest;
    SFS_ASKING(exchange, ADD_OBJECT, add_object, &add);
    exchange.request.shuffle = original.payer.shuffle;
    struct sfs_wait wait = sfs_runtime_wait(attempts->runtime, caller);
    if (sfs_link_ask(attempts->link, &exchange, &wait, err) < 0)
        return err->code == ENOENT ? SFS_FAIL(err, ESTALE, "the shuffle has been removed") : -1;
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_COMMITTED, err));
    if (!exchange.reply->committed->counts)
        return SFS_FAIL(err, ESTALE, "the map has changed, or the tracker has restarted");
    /* Or a tracker that has lost this change would have the object swept away. */
    struct sfs_error unsaved;
    if (sfs_link_save_identity(attempts->link, false, &unsaved) < 0)
        sfs_log("%s", unsaved.message);
    return 0;
}

static void delete_own_copy(struct sfs_mover *mover, uint64_t attempt)
{
    struct sfs_runtime *runtime = mover->attempts->runtime;
    struct sfs_holding holding;
    /* If its attempt has not heard yet that it has committed, it is left to the reconciler. */
    struct sfs_wait wait = sfs_wait_for(SFS_BRIEF_WAIT_MS);
    bool is_held;
    for (int delay_ms = 0; (is_held = sfs_holding_find(runtime->store, attempt, &holding)) &&
                           holding.pending && sfs_wait_back_off(&wait, &delay_ms);)
        continue;
    if (is_held && !holding.pending)
        sfs_holding_drop(runtime->store, attempt, NULL);
    runtime->maps_moved++;
    SFS_LOCKED(&mover->lock);
    mover->moves++;
    pthread_cond_broadcast(&mover->changed);
}

/* Returns whether the object is still there. If not, the tracker is told. */
static int confirm_object(const struct sfs_mover *mover, uint64_t shuffle,
                          const struct sfs_copy *object, const struct sfs_wait *caller,
                          struct sfs_error *err)
{
    struct sfs_runtime *runtime = mover->attempts->runtime;
    if (object->node != runtime->bucket->id)
        return SFS_FAIL(err, EIO, "its object is in another --object-store than this node's");
    SFS_AUTO(sfs_copy_report_free)
    struct sfs_copy_report report = {runtime, mover->attempts->link, caller, true};
    return sfs_copy_report_check_object(&report, shuffle, object->attempt, err)
               ?: sfs_copy_report_send(&report, err);
}

static bool is_damaged_here(const struct sfs_mover *mover, uint64_t attempt)
{
    struct sfs_holding holding;
    return sfs_holding_find(mover->attempts->runtime->store, attempt, &holding) && holding.damaged;
}

int sfs_mover_discard(struct sfs_mover *mover, struct sfs_original original,
                      const struct sfs_wait *wait, struct sfs_error *err)
{
    Sfs__AddObject add = {SFS_IS(add_object), .replaces = original.attempt};
    SFS_TRY(add_object(mover, original, add, wait, err));
    delete_own_copy(mover, original.attempt);
    return 0;
}

int sfs_mover_move(struct sfs_mover *mover, struct sfs_original original, const struct sfs_map *map,
                   bool gives_up_own, const struct sfs_wait *wait, struct sfs_error *err)
{
    const struct sfs_copy *object = sfs_map_object(map);
    int is_there = object ? confirm_object(mover, original.payer.shuffle, object, wait, err) : 0;
    SFS_TRY(is_there);
    struct sfs_uploader *uploader = &mover->attempts->uploader;
    struct sfs_uploaded uploaded = {0};
    int result = is_there ? 0 : sfs_uploader_upload(uploader, original, &uploaded, wait, err);
    Sfs__AddObject add = {SFS_IS(add_object), .object = uploaded.object,
                          .replaces = gives_up_own ? original.attempt : 0};
    result = result ?: add_object(mover, original, add, wait, err);
    sfs_uploader_end(uploader, &uploaded);
    if (result == 0 && gives_up_own)
        delete_own_copy(mover, original.attempt);
    return result;
}

static bool has_waiting_writers(struct sfs_mover *mover)
{
    SFS_LOCKED(&mover->lock);
    return mover->waiting > 0;
}

static bool is_short_of_room(struct sfs_mover *mover)
{
    struct sfs_space space = sfs_disks_space(&mover->attempts->runtime->store->disks);
    return space.room < MIN(space.size / 10, ROOM_TO_KEEP) || has_waiting_writers(mover);
}

/* ENODATA if this node holds no committed map. */
static int move_oldest(struct sfs_mover *mover, const struct sfs_wait *caller,
                       struct sfs_error *err)
{
    const struct sfs_runtime *runtime = mover->attempts->runtime;
    SFS_ASKING(exchange, LIST_OLDEST, list_oldest, SFS_NOTHING);
    struct sfs_wait wait = sfs_runtime_wait(runtime, caller);
    SFS_TRY(sfs_link_ask(mover->attempts->link, &exchange, &wait, err));
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_WANTED, err));
    const Sfs__Wanted *oldest = exchange.reply->wanted;
    if (oldest->n_maps == 0)
        return SFS_FAIL(err, ENODATA, "this node holds none that has committed");
    for (size_t i = 0; i < oldest->n_maps && is_short_of_room(mover); i++) {
        struct sfs_map map;
        SFS_TRY(sfs_map_from_message(oldest->maps[i], &map, err));
        if (!sfs_mover_may_move(mover))
            return SFS_FAIL(err, EIO,
                            "some node could not read it there; give all the same "
                            "--object-store");
        struct sfs_original original = sfs_original_of(oldest, &map, runtime->self);
        if (sfs_mover_move(mover, original, &map, true, caller, err) == 0)
            continue;
        if (err->code != ESTALE && !is_damaged_here(mover, original.attempt))
            return -1;
        /* The tracker will soon leave it out. */
        sfs_runtime_request_reconciling(mover->attempts->runtime);
        (void)usleep(SFS_WAIT_SLICE_MS * 1000);
    }
    return 0;
}

static void note_obstacle(struct sfs_mover *mover, const struct sfs_error *obstacle)
{
    SFS_LOCKED(&mover->lock);
    if (obstacle->code != ENODATA && obstacle->code != EINTR &&
        strcmp(obstacle->message, mover->obstacle.message) != 0)
        sfs_log("the disks are filling, and no map can be moved out: %s", obstacle->message);
    mover->obstacle = *obstacle;
    mover->failures++;
    if (obstacle->code != ENODATA)
        mover->resting_until_ms = sfs_now_ms() + mover->attempts->runtime->timeout_ms / 6;
    pthread_cond_broadcast(&mover->changed);
}

/* Returns whether it may set to work. */
static bool await_need(struct sfs_mover *mover)
{
    SFS_LOCKED(&mover->lock);
    sfs_cond_wait_ms(&mover->changed, &mover->lock, mover->waiting ? HURRIED_LOOK_MS : LOOK_MS);
    return sfs_now_ms() >= mover->resting_until_ms;
}

void sfs_mover_work(struct sfs_mover *mover, const struct sfs_wait *wait)
{
    struct sfs_error err;
    int result = 0;
    bool is_committing = false;
    for (bool may_work = await_need(mover);
         may_work && result == 0 && !sfs_wait_cancelled(wait) && is_short_of_room(mover);) {
        is_committing = mover->attempts->committing > 0;
        result = move_oldest(mover, wait, &err);
    }
    /* What is being committed can be moved in a moment. */
    if (result < 0 && !(err.code == ENODATA && is_committing))
        note_obstacle(mover, &err);
}

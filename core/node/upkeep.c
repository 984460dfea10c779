#include "node/upkeep.h"

#include "base/io.h"
#include "base/log.h"
#include "node/reconciler.h"
#include "node/repair.h"
#include "node/shuffles.h"
#include "node/sweeper.h"
#include "store/merge.h"
#include "store/merge_queue.h"

#include <sys/stat.h>

enum { TIDY_MS = 1000, LEAST_PAUSE_MS = 50, LEAST_ANSWER_MS = 100, GOODBYE_MS = 500 };
enum { SWEEP_MS = 3600000 };

struct sfs_upkeep {
    struct sfs_runtime *runtime;
    struct sfs_attempts *attempts;
    struct sfs_mover *mover;
    struct sfs_seat *seat;
    struct sfs_heart heart;
    atomic_bool stopping;
    pthread_t threads[6];
    size_t thread_count;
};

static bool is_stopping(void *upkeep)
{
    return ((struct sfs_upkeep *)upkeep)->stopping;
}

/* One try, since the threads come back to everything by themselves. */
static struct sfs_wait background_wait(struct sfs_upkeep *upkeep, int64_t milliseconds)
{
    return (struct sfs_wait){sfs_now_ms() + milliseconds, is_stopping, upkeep};
}

static void *send_heartbeats(void *context)
{
    struct sfs_upkeep *upkeep = context;
    struct sfs_runtime *runtime = upkeep->runtime;
    bool was_refused = false;
    for (int delay_ms = 0; !upkeep->stopping;) {
        int64_t interval_ms = upkeep->heart.interval_ms;
        struct sfs_wait wait = background_wait(
            upkeep, interval_ms + MAX(MAX(runtime->timeout_ms / 3, interval_ms), LEAST_ANSWER_MS));
        struct sfs_error err;
        bool answered = sfs_heart_beat(&upkeep->heart, &wait, &err) == 0;
        if (upkeep->stopping)
            break;
        sfs_seat_tick(upkeep->seat);
        bool is_refused = !answered && err.is_final;
        if (atomic_exchange(&runtime->tracker_answers, answered) != answered ||
            (is_refused && !was_refused))
            sfs_log("%s", answered ? "the tracker answers again" : err.message);
        was_refused = is_refused;
        wait = background_wait(upkeep, SFS_LONGEST_HOLD_MS);
        wait.patient = true;
        delay_ms = answered ? 0 : (int)MIN(delay_ms, interval_ms / 4);
        if (!answered)
            (void)sfs_wait_back_off(&wait, &delay_ms);
    }
    return NULL;
}

static void tidy(struct sfs_upkeep *upkeep)
{
    struct sfs_attempts *attempts = upkeep->attempts;
    struct sfs_error err;
    if (sfs_store_examine_disks(upkeep->runtime->store))
        sfs_runtime_request_reconciling(upkeep->runtime);
    sfs_vitals_measure_disks(upkeep->heart.vitals);
    sfs_seat_tidy(upkeep->seat);
    if (sfs_link_save_identity(attempts->link, true, &err) < 0)
        sfs_log("%s", err.message);
    if (atomic_exchange(&attempts->has_new_marks, false) &&
        sfs_draft_marks_sync(&upkeep->runtime->store->disks, &err) < 0)
        sfs_log("%s", err.message);
    sfs_budget_tidy(upkeep->runtime->budget);
}

/* Returns whether it has to be done again, and sets the earliest time for that. */
static bool reconcile(struct sfs_upkeep *upkeep, int64_t *earliest_ms)
{
    int64_t began_ms = sfs_now_ms();
    struct sfs_wait wait = background_wait(upkeep, upkeep->runtime->timeout_ms);
    struct sfs_error ignored; /* the heartbeats report a tracker that is away */
    bool again = sfs_reconcile(upkeep->runtime, upkeep->attempts->link, &wait, &ignored) != 0;
    /* Each run goes through all that the node holds, so a stream of removals shares one. */
    int64_t now = sfs_now_ms(), pause_ms = MIN(MAX(4 * (now - began_ms), LEAST_PAUSE_MS), TIDY_MS);
    *earliest_ms = now + (again ? MAX(pause_ms, upkeep->runtime->timeout_ms / 30) : pause_ms);
    return again;
}

static void *do_chores(void *context)
{
    struct sfs_upkeep *upkeep = context;
    struct sfs_runtime *runtime = upkeep->runtime;
    int64_t tidy_ms = sfs_now_ms() + TIDY_MS, reconcile_ms = 0;
    for (bool must_reconcile = false; !upkeep->stopping;) {
        for (uint64_t shuffle; (shuffle = sfs_runtime_take_retiring(runtime));)
            sfs_shuffle_retire(upkeep->attempts, shuffle);
        must_reconcile |= sfs_runtime_take_reconciling(runtime);
        if (must_reconcile && runtime->tracker_answers && sfs_now_ms() >= reconcile_ms)
            must_reconcile = reconcile(upkeep, &reconcile_ms);
        if (sfs_now_ms() >= tidy_ms) {
            tidy(upkeep);
            tidy_ms = sfs_now_ms() + TIDY_MS;
        }
        sfs_runtime_await_request(runtime,
                                  must_reconcile ? LEAST_PAUSE_MS : tidy_ms - sfs_now_ms());
    }
    return NULL;
}

static void *merge_small_maps(void *context)
{
    struct sfs_upkeep *upkeep = context;
    struct sfs_store *store = upkeep->runtime->store;
    struct sfs_wait wait = background_wait(upkeep, 0);
    for (int last_failure = 0; !upkeep->stopping;) {
        struct sfs_error err;
        int merged = sfs_store_merge(store, &wait, &err);
        if (merged < 0 && err.code != last_failure && err.code != ESTALE && err.code != EINTR)
            sfs_log("%s", err.message);
        if (merged == 0)
            sfs_merge_queue_await(store);
        else
            last_failure = merged < 0 ? err.code : 0;
    }
    return NULL;
}

/* Returns how long to leave it, which grows while nothing can be copied. */
static int64_t repair(struct sfs_upkeep *upkeep, int64_t last_pause_ms)
{
    struct sfs_runtime *runtime = upkeep->runtime;
    struct sfs_wait wait = background_wait(upkeep, 0);
    struct sfs_error err;
    uint64_t made = 0;
    runtime->is_moving_copies = true;
    bool failed = sfs_repair(upkeep->mover, &wait, &made, &err) < 0 && !upkeep->stopping;
    runtime->is_moving_copies = false;
    sfs_drain_note_obstacle(upkeep->heart.drain, failed ? &err : NULL);
    if (failed && last_pause_ms == 0)
        sfs_log("%s", err.message);
    return failed
               ? MIN(MAX(made ? 0 : 2 * last_pause_ms, LEAST_PAUSE_MS), runtime->timeout_ms / 6 + 1)
               : 0;
}

static void *keep_copies(void *context)
{
    struct sfs_upkeep *upkeep = context;
    for (int64_t pause_ms = 0, earliest_ms = 0; !upkeep->stopping;) {
        if (sfs_drain_await_news(upkeep->heart.drain, TIDY_MS).copies_wanted == 0) {
            sfs_drain_note_obstacle(upkeep->heart.drain, NULL);
            pause_ms = 0;
        } else if (!upkeep->stopping && upkeep->runtime->tracker_answers &&
                   sfs_now_ms() >= earliest_ms) {
            pause_ms = repair(upkeep, pause_ms);
            earliest_ms = sfs_now_ms() + pause_ms;
        }
    }
    return NULL;
}

static void *move_maps_out(void *context)
{
    struct sfs_upkeep *upkeep = context;
    struct sfs_wait wait = background_wait(upkeep, 0);
    wait.patient = true;
    while (!upkeep->stopping)
        sfs_mover_work(upkeep->mover, &wait);
    return NULL;
}

/* A sweep is repeated after a time-out, for what a writer that was given up still sends, and then
 * now and again. Each lists every object, so a stream of removals shares one. */
static void *sweep_objects(void *context)
{
    struct sfs_upkeep *upkeep = context;
    struct sfs_runtime *runtime = upkeep->runtime;
    struct sfs_wait wait = background_wait(upkeep, 0);
    wait.patient = true;
    uint64_t swept = 0;
    struct sfs_error err, last = {0};
    for (int64_t earliest_ms = 0, latest_ms = 0; !upkeep->stopping;) {
        (void)sfs_drain_await_news(upkeep->heart.drain, TIDY_MS);
        uint64_t sweep = upkeep->heart.sweep;
        int64_t began_ms = sfs_now_ms();
        if (!sweep || !runtime->tracker_answers ||
            began_ms < (sweep == swept ? latest_ms : earliest_ms))
            continue;
        bool failed = sfs_sweep(runtime, upkeep->attempts->link, &wait, &err) < 0;
        if (failed && !upkeep->stopping && strcmp(err.message, last.message) != 0)
            sfs_log("cannot sweep the object store: %s", err.message);
        last = failed ? err : (struct sfs_error){0};
        int64_t now = sfs_now_ms();
        earliest_ms = now + (failed ? runtime->timeout_ms / 6 : 4 * (now - began_ms));
        latest_ms = failed
                        ? earliest_ms
                        : MAX(earliest_ms, now + (sweep == swept ? SWEEP_MS : runtime->timeout_ms));
        swept = failed ? swept : sweep;
    }
    return NULL;
}

/* The lock on the store proves that an earlier start with the same home has ended. */
static int find_home(int store_fd, uint64_t *home, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer boot = {0};
    struct stat store;
    if (sfs_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", SFS_KIB, &boot, err) < 0 ||
        fstat(store_fd, &store) < 0)
        return sfs_random_id(home, err);
    *home = sfs_mix(sfs_mix(sfs_hash(boot.bytes, boot.length) + store.st_dev) + store.st_ino);
    return 0;
}

static int recover_draft(void *context, struct sfs_draft_mark mark, struct sfs_error *err)
{
    struct sfs_upkeep *upkeep = context;
    struct sfs_store *store = upkeep->runtime->store;
    SFS_ASKING(exchange, LOOK, look, &(Sfs__Look){SFS_IS(look)});
    exchange.request.shuffle = mark.shuffle;
    struct sfs_wait wait = sfs_runtime_wait(upkeep->runtime, NULL);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle = NULL;
    /* What is still held after reconciling has committed. */
    if (!sfs_holding_find(store, mark.attempt, &(struct sfs_holding){0}) &&
        sfs_catalog_ask(upkeep->heart.catalog, &exchange, &shuffle, &wait, err) < 0 &&
        exchange.refusal != SFS__REFUSAL_KIND__NO_SHUFFLE)
        return -1;
    if (shuffle)
        return sfs_attempt_recover(upkeep->attempts, shuffle, mark, err);
    sfs_draft_mark_remove(&store->disks, mark.shuffle, mark.attempt);
    return 0;
}

static int start_thread(struct sfs_upkeep *upkeep, void *(*run)(void *), struct sfs_error *err)
{
    SFS_TRY(sfs_thread_start(&upkeep->threads[upkeep->thread_count], run, upkeep, err));
    upkeep->thread_count++;
    return 0;
}

static int start(struct sfs_upkeep *upkeep, struct sfs_error *err)
{
    struct sfs_runtime *runtime = upkeep->runtime;
    struct sfs_link *link = upkeep->attempts->link;
    SFS_TRY(find_home(runtime->store->home->fd, &upkeep->heart.home, err));
    sfs_vitals_measure_disks(upkeep->heart.vitals);
    struct sfs_wait wait = sfs_runtime_wait(runtime, NULL);
    SFS_TRY(sfs_heart_beat(&upkeep->heart, &wait, err));
    runtime->tracker_answers = true;
    if (runtime->bucket)
        runtime->bucket->cluster = sfs_link_identity(link).cluster;
    /* A store that has joined before must mount on a full disk, or nothing could free it. */
    if (sfs_link_save_identity(link, true, err) < 0 && !runtime->store->identity.cluster)
        return -1;
    SFS_TRY(start_thread(upkeep, send_heartbeats, err));
    wait = sfs_runtime_wait(runtime, NULL);
    int again = sfs_reconcile(runtime, link, &wait, err);
    SFS_TRY(again);
    if (again)
        sfs_runtime_request_reconciling(runtime);
    SFS_TRY(sfs_draft_marks_list(&runtime->store->disks, recover_draft, upkeep, err));
    if (runtime->bucket) {
        SFS_TRY(start_thread(upkeep, move_maps_out, err));
        sfs_mover_start(upkeep->mover);
        SFS_TRY(start_thread(upkeep, sweep_objects, err));
    }
    SFS_TRY(start_thread(upkeep, do_chores, err));
    SFS_TRY(start_thread(upkeep, keep_copies, err));
    return start_thread(upkeep, merge_small_maps, err);
}

struct sfs_upkeep *sfs_upkeep_start(struct sfs_catalog *catalog, struct sfs_drain *drain,
                                    struct sfs_mover *mover, struct sfs_seat *seat,
                                    struct sfs_vitals *vitals, const char *address,
                                    struct sfs_error *err)
{
    struct sfs_upkeep *upkeep = sfs_calloc(1, sizeof *upkeep, err);
    if (!upkeep)
        return NULL;
    struct sfs_attempts *attempts = drain->attempts;
    *upkeep = (struct sfs_upkeep){attempts->runtime,
                                  attempts,
                                  mover,
                                  seat,
                                  {catalog, attempts, address, .drain = drain, .vitals = vitals}};
    if (start(upkeep, err) == 0)
        return upkeep;
    sfs_upkeep_stop(upkeep);
    return NULL;
}

void sfs_upkeep_stop(struct sfs_upkeep *upkeep)
{
    if (!upkeep)
        return;
    upkeep->stopping = true;
    sfs_runtime_wake(upkeep->runtime);
    sfs_drain_wake(upkeep->heart.drain);
    sfs_mover_stop(upkeep->mover);
    sfs_merge_queue_wake(upkeep->runtime->store);
    sfs_seat_stop_holding(upkeep->seat);
    for (size_t i = 0; i < upkeep->thread_count; i++)
        pthread_join(upkeep->threads[i], NULL);
    struct sfs_wait wait = {sfs_now_ms() + GOODBYE_MS};
    struct sfs_error err;
    if (!sfs_seat_is_local(upkeep->seat) && upkeep->runtime->tracker_answers &&
        sfs_heart_leave(&upkeep->heart, &wait, &err) < 0)
        sfs_log("%s", err.message);
    if (upkeep->thread_count > 0 && sfs_link_save_identity(upkeep->attempts->link, true, &err) < 0)
        sfs_log("%s", err.message);
    sfs_heart_clear(&upkeep->heart);
    free(upkeep);
}

/* Lock order: `syncing`, then `lock`. The disk is synced outside `lock`, so one sync serves every
 * command that came while the one before it ran. */
#include "tracker/local.h"

#include "base/log.h"
#include "base/pool.h"
#include "tracker/journal.h"

#include <inttypes.h>

struct sfs_local_tracker {
    struct sfs_tracker interface;
    uint64_t cluster;
    pthread_mutex_t lock, syncing;
    struct sfs_state state;
    struct sfs_journal journal;
    bool untrusted; /* after a failed sync the log may lack anything, until it is rewritten */
    _Atomic uint64_t durable, requests;
    int64_t timeout_ms, heartbeat_ms, ticked_ms;
};

/* Called with both locks held. */
static int rewrite(struct sfs_local_tracker *tracker, struct sfs_error *err)
{
    int replaced_fd = tracker->journal.fd;
    if (sfs_journal_rewrite(&tracker->journal, &tracker->state, err) < 0) {
        tracker->untrusted |= tracker->journal.fd != replaced_fd;
        return -1;
    }
    tracker->untrusted = false;
    tracker->durable = tracker->state.sequence;
    return 0;
}

static int make_durable(struct sfs_local_tracker *tracker, uint64_t sequence, struct sfs_error *err)
{
    if (tracker->durable >= sequence)
        return 0;
    SFS_LOCKED(&tracker->syncing);
    if (tracker->durable >= sequence)
        return 0;
    pthread_mutex_lock(&tracker->lock);
    uint64_t length = tracker->journal.length, covered = tracker->state.sequence;
    bool trusted = !tracker->untrusted;
    pthread_mutex_unlock(&tracker->lock);
    if (trusted && sfs_journal_sync(&tracker->journal, length, err) == 0) {
        tracker->durable = covered;
        return 0;
    }
    pthread_mutex_lock(&tracker->lock);
    tracker->untrusted = true;
    int result = rewrite(tracker, err);
    pthread_mutex_unlock(&tracker->lock);
    return result;
}

static bool makes_more(uint64_t operation)
{
    return operation == SFS_OP_CREATE || operation == SFS_OP_CONFIGURE ||
           operation == SFS_OP_BEGIN || operation == SFS_OP_COMMIT || operation == SFS_OP_RECOUNT;
}

static int execute(struct sfs_local_tracker *tracker, struct sfs_command *command,
                   struct sfs_error *err)
{
    int verdict = sfs_state_judge(&tracker->state, command, err);
    if (verdict <= 0)
        return verdict;
    command->time_ns = sfs_wall_ns();
    if (command->operation == SFS_OP_CREATE)
        SFS_TRY(sfs_random_id(&command->shuffle, err));
    SFS_TRY(sfs_journal_append(&tracker->journal, command, tracker->state.sequence + 1,
                               !makes_more(command->operation), err));
    if (sfs_state_apply(&tracker->state, command, err) == 0)
        return 0;
    tracker->untrusted = true;
    return -1;
}

static int admit(const struct sfs_local_tracker *tracker, const struct sfs_request *request,
                 struct sfs_error *err)
{
    if (request->cluster && request->cluster != tracker->cluster)
        return SFS_FAIL(err, EXDEV,
                        "the store belongs to another cluster (%016" PRIx64 ", and this tracker's "
                        "is %016" PRIx64 "); join its own tracker, or use a new store",
                        request->cluster, tracker->cluster);
    if (!sfs_state_has_seen(&tracker->state, request->seen))
        return SFS_FAIL(err, EXDEV,
                        "the tracker has gone back in time: its log lacks what this node has seen; "
                        "restore its newer store, or give this node a new one");
    if (request->command.operation >= SFS_OP_SILENT)
        return SFS_FAIL(err, EPERM, "only the tracker gives that command");
    return 0;
}

static void note_use(struct sfs_local_tracker *tracker, const struct sfs_command *command)
{
    int64_t now = sfs_now_ms();
    struct sfs_member *member = sfs_members_find(&tracker->state.members, command->node);
    if (member)
        member->heard_ms = now;
    struct sfs_shuffle_state *shuffle = sfs_state_find(&tracker->state, command);
    if (shuffle && command->operation != SFS_OP_LOOK)
        shuffle->used_ms = now;
    struct sfs_cursor in = {command->data};
    while (command->operation == SFS_OP_HEARTBEAT && in.rest.length > 0) {
        uint64_t id = sfs_get_number(&in);
        HASH_FIND(hh, tracker->state.shuffles, &id, sizeof id, shuffle);
        if (shuffle)
            shuffle->used_ms = now;
    }
}

struct reply_parts {
    struct sfs_buffer members, changes, totals;
};

static void free_parts(struct reply_parts *parts)
{
    sfs_buffer_free(&parts->members);
    sfs_buffer_free(&parts->changes);
    sfs_buffer_free(&parts->totals);
}

/* Returns what must be durable before the reply may leave. */
static uint64_t describe(const struct sfs_state *state, const struct sfs_request *request,
                         struct sfs_reply *reply, struct reply_parts *parts)
{
    bool same_run = request->seen.run == state->run_count;
    sfs_members_encode(&state->members, same_run ? request->members_version : 0, &parts->members);
    const struct sfs_member *member = sfs_members_find(&state->members, request->command.node);
    reply->removals = state->shuffles_removed + (member ? member->removals : 0);

    const struct sfs_shuffle_state *shuffle = state->shuffles;
    for (; request->command.operation == SFS_OP_LIST && shuffle; shuffle = shuffle->hh.next) {
        sfs_put_number(&parts->changes, shuffle->id);
        sfs_put_number(&parts->changes, shuffle->version);
        sfs_put_text(&parts->changes, shuffle->name);
    }
    if (request->command.operation == SFS_OP_LIST ||
        request->command.operation == SFS_OP_HEARTBEAT ||
        !(shuffle = sfs_state_find(state, &request->command)))
        return state->last_removal;

    struct sfs_known known = request->known;
    if (known.shuffle != shuffle->id || known.run != state->run_count)
        known = (struct sfs_known){.wants_totals = known.wants_totals};
    reply->shuffle = shuffle->id;
    sfs_shuffle_encode(shuffle, known.version, &parts->changes);
    reply->totals_version = known.wants_totals ? shuffle->totals_version : 0;
    reply->totals_stamp = shuffle->stamp;
    if (reply->totals_version && reply->totals_version != known.totals_version)
        sfs_totals_encode(shuffle, &parts->totals);
    return shuffle->must_be_durable;
}

static int call(struct sfs_tracker *interface, struct sfs_slice message, struct sfs_buffer *out,
                const struct sfs_wait *wait, struct sfs_error *err)
{
    (void)wait;
    struct sfs_local_tracker *tracker =
        SFS_CONTAINER(interface, struct sfs_local_tracker, interface);
    struct sfs_request request;
    SFS_TRY(sfs_request_decode(message, &request, err));
    tracker->requests++;
    struct sfs_reply reply = {.cluster = tracker->cluster,
                              .heartbeat_ms = (uint64_t)tracker->heartbeat_ms};
    SFS_AUTO(free_parts) struct reply_parts parts = {0};
    uint64_t needed = 0;
    {
        SFS_LOCKED(&tracker->lock);
        const struct sfs_state *state = &tracker->state;
        if (admit(tracker, &request, &reply.refusal) == 0) {
            (void)execute(tracker, &request.command, &reply.refusal);
            note_use(tracker, &request.command);
            needed = describe(state, &request, &reply, &parts);
            reply.now =
                (struct sfs_moment){state->run_count, state->runs[state->run_count - 1].id, 0};
        }
    }
    if (make_durable(tracker, needed, err) < 0) {
        err->code = EIO;
        return SFS_FAIL_WITHIN(err, "the tracker cannot make its log durable");
    }
    reply.now.sequence = tracker->durable;
    reply.members = sfs_buffer_slice(&parts.members);
    reply.changes = sfs_buffer_slice(&parts.changes);
    reply.totals = sfs_buffer_slice(&parts.totals);
    sfs_reply_encode(&reply, out);
    out->failed |= parts.members.failed || parts.changes.failed || parts.totals.failed;
    return sfs_buffer_check(out, err);
}

/* Nobody could be heard, or could use anything, while the tracker itself was away. */
static void restart_clocks(struct sfs_local_tracker *tracker)
{
    int64_t now = tracker->ticked_ms = sfs_now_ms();
    for (struct sfs_member *member = tracker->state.members.table; member; member = member->hh.next)
        member->heard_ms = now;
    for (struct sfs_shuffle_state *shuffle = tracker->state.shuffles; shuffle;
         shuffle = shuffle->hh.next)
        shuffle->used_ms = now;
}

static void command_self(struct sfs_local_tracker *tracker, struct sfs_command command)
{
    struct sfs_error err;
    if (execute(tracker, &command, &err) < 0)
        sfs_log("%s", err.message);
}

void sfs_local_tracker_tick(struct sfs_local_tracker *tracker)
{
    SFS_LOCKED(&tracker->lock);
    if (sfs_now_ms() - tracker->ticked_ms > 3 * tracker->heartbeat_ms)
        restart_clocks(tracker);
    int64_t now = tracker->ticked_ms = sfs_now_ms();
    for (struct sfs_member *member = tracker->state.members.table; member; member = member->hh.next)
        if (!member->silent && member->id != tracker->cluster &&
            now - member->heard_ms > tracker->timeout_ms) {
            sfs_log("node %s has been silent for %" PRId64 " ms", member->address,
                    now - member->heard_ms);
            command_self(tracker,
                         (struct sfs_command){.operation = SFS_OP_SILENT, .node = member->id});
        }
    struct sfs_shuffle_state *shuffle, *following;
    HASH_ITER (hh, tracker->state.shuffles, shuffle, following)
        /* Use is reported by heartbeats, so news of it can be this late. */
        if (shuffle->ttl_ms &&
            now - shuffle->used_ms > (int64_t)shuffle->ttl_ms + tracker->heartbeat_ms * 3 / 2) {
            sfs_log("shuffle '%s' has outlived its ttl", shuffle->name);
            command_self(tracker,
                         (struct sfs_command){.operation = SFS_OP_REMOVE, .shuffle = shuffle->id});
        }
}

static void compact(struct sfs_local_tracker *tracker, bool always)
{
    struct sfs_error err;
    pthread_mutex_lock(&tracker->syncing);
    pthread_mutex_lock(&tracker->lock);
    if ((always || tracker->untrusted || sfs_journal_is_bloated(&tracker->journal)) &&
        rewrite(tracker, &err) < 0)
        sfs_log("cannot compact the tracker's log: %s", err.message);
    uint64_t sequence = tracker->state.sequence;
    pthread_mutex_unlock(&tracker->lock);
    pthread_mutex_unlock(&tracker->syncing);
    if (make_durable(tracker, sequence, &err) < 0)
        sfs_log("%s", err.message);
}

void sfs_local_tracker_tidy(struct sfs_local_tracker *tracker)
{
    compact(tracker, false);
}

static int start(struct sfs_local_tracker *tracker, int store_fd, bool is_new,
                 struct sfs_error *err)
{
    if (sfs_journal_load(store_fd, &tracker->journal, &tracker->state, err) < 0) {
        if (err->code != ENOENT || !is_new)
            return -1;
        SFS_TRY(rewrite(tracker, err));
    }
    struct sfs_command run = {.operation = SFS_OP_RUN};
    SFS_TRY(sfs_random_id(&run.token, err));
    SFS_TRY(execute(tracker, &run, err));
    restart_clocks(tracker);
    return make_durable(tracker, tracker->state.sequence, err);
}

static void destroy(struct sfs_local_tracker *tracker)
{
    sfs_journal_close(&tracker->journal);
    sfs_state_clear(&tracker->state);
    free(tracker);
}

struct sfs_local_tracker *sfs_local_tracker_open(int store_fd, uint64_t cluster, bool is_new,
                                                 int64_t timeout_ms, struct sfs_error *err)
{
    struct sfs_local_tracker *tracker = sfs_calloc(1, sizeof *tracker, err);
    if (!tracker)
        return NULL;
    tracker->interface.call = call;
    tracker->cluster = cluster;
    tracker->timeout_ms = timeout_ms;
    tracker->heartbeat_ms = MIN(MAX(timeout_ms / 5, 20), 1000);
    tracker->journal = (struct sfs_journal){.dir_fd = store_fd, .fd = -1};
    pthread_mutex_init(&tracker->lock, NULL);
    pthread_mutex_init(&tracker->syncing, NULL);
    if (start(tracker, store_fd, is_new, err) == 0)
        return tracker;
    destroy(tracker);
    return NULL;
}

void sfs_local_tracker_close(struct sfs_local_tracker *tracker)
{
    if (!tracker)
        return;
    compact(tracker, true);
    destroy(tracker);
}

struct sfs_tracker *sfs_local_tracker_interface(struct sfs_local_tracker *tracker)
{
    return &tracker->interface;
}

uint64_t sfs_local_tracker_requests(const struct sfs_local_tracker *tracker)
{
    return tracker->requests;
}

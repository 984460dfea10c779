#include "fakes/tracker.h"

#include "base/pool.h"
#include "fakes/recovery.h"
#include "simulation/clock.h"

enum { PENDING_MS = 100 };

static struct mishap take_mishap(struct fake_tracker *tracker, const Sfs__Request *request)
{
    if (tracker->mishap.operation != request->operation_case || tracker->mishap.times == 0)
        return (struct mishap){0};
    tracker->mishap.times--;
    return tracker->mishap;
}

static int call(struct sfs_tracker *interface, struct sfs_slice packed, struct sfs_buffer *out,
                const struct sfs_wait *wait, struct sfs_error *err)
{
    struct fake_tracker *tracker = SFS_CONTAINER(interface, struct fake_tracker, interface);
    SFS_AUTO_REGION struct sfs_region region = {0};
    Sfs__Request *request = sfs_message_unpack(&sfs__request__descriptor, packed, &region, err);
    if (!request)
        return -1;
    tracker->requests += request->operation_case != SFS__REQUEST__OPERATION_HEARTBEAT;
    struct mishap mishap = take_mishap(tracker, request);
    if (mishap.loses_request) {
        tracker->last_lost.length = 0;
        sfs_buffer_add(&tracker->last_lost, packed);
        return SFS_FAIL(err, EIO, "the request was lost");
    }
    request->patience_ms = 0;
    if (mishap.refusal) /* the service refuses that too, and fills in the rest of the reply */
        request->operation_case = SFS__REQUEST__OPERATION__NOT_SET;
    Sfs__Reply reply;
    SFS_TRY(sfs_service_answer(tracker->service, request, &reply, &region, wait, err));
    if (mishap.refusal)
        reply.refusal->kind = mishap.refusal;
    if (mishap.before_reply)
        mishap.before_reply();
    if (reply.refusal && reply.refusal->kind == SFS__REFUSAL_KIND__PENDING) {
        pass_time(PENDING_MS);
        if (tracker->while_pending)
            tracker->while_pending();
    }
    if (mishap.loses_reply)
        return SFS_FAIL(err, EIO, "the reply was lost");
    sfs_message_pack(&reply.base, out);
    return sfs_buffer_check(out, err);
}

static int start(struct fake_tracker *tracker, bool is_new, struct sfs_error *err)
{
    struct sfs_service_options options = {&tracker->memory.storage, is_new, FAKE_CLUSTER,
                                          FAKE_TIMEOUT_MS, tracker->budget};
    return (tracker->service = sfs_service_open(&options, err)) ? 0 : -1;
}

int fake_tracker_open(struct fake_tracker *tracker, struct sfs_error *err)
{
    *tracker = (struct fake_tracker){{call}, .budget = sfs_budget_new(64 * SFS_MIB, err)};
    memory_storage_reset(&tracker->memory);
    return tracker->budget ? start(tracker, true, err) : -1;
}

void fake_tracker_close(struct fake_tracker *tracker)
{
    tracker->memory.is_full = tracker->memory.fails_sync = false;
    sfs_service_close(tracker->service);
    sfs_budget_free(tracker->budget);
    memory_storage_reset(&tracker->memory);
    sfs_buffer_free(&tracker->last_lost);
}

int fake_tracker_restart(struct fake_tracker *tracker, struct sfs_error *err)
{
    struct memory_storage left = tracker->memory;
    tracker->memory = (struct memory_storage){left.storage};
    sfs_service_close(tracker->service);
    memory_storage_reset(&tracker->memory);
    tracker->memory = left;
    return start(tracker, false, err);
}

int fake_tracker_deliver_late(struct fake_tracker *tracker, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer unheard = {0};
    tracker->mishap.times = 0;
    return call(&tracker->interface, sfs_buffer_slice(&tracker->last_lost), &unheard,
                &(struct sfs_wait){0}, err);
}

void fake_tracker_run(struct fake_tracker *tracker, int64_t milliseconds, void (*each_tick)(void))
{
    for (; milliseconds > 0; milliseconds -= FAKE_HEARTBEAT_MS) {
        pass_time(MIN(milliseconds, FAKE_HEARTBEAT_MS));
        if (each_tick)
            each_tick();
        sfs_service_tick(tracker->service);
    }
}

static uint64_t note_state(void *state, const struct sfs_ledger *ledger)
{
    *(const struct sfs_state **)state = &ledger->state;
    return 0;
}

const struct sfs_state *fake_tracker_state(struct fake_tracker *tracker)
{
    const struct sfs_state *state;
    struct sfs_error impossible; /* nothing has to be made durable */
    (void)sfs_service_inspect(tracker->service, note_state, &state, &impossible);
    return state;
}

int fake_tracker_check_recovery(struct fake_tracker *tracker, struct sfs_error *err)
{
    const struct sfs_state *state = fake_tracker_state(tracker);
    SFS_TRY(check_recovery_from_log(state, &tracker->memory.storage, err));
    return check_recovery_from_snapshot(state, err);
}

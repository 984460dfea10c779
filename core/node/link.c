#include "node/link.h"

enum { LEAST_PATIENCE_MS = 10 };

struct sfs_link {
    struct sfs_runtime *runtime;
    struct sfs_membership *membership;
    struct sfs_tracker *tracker;
    bool is_local;
    uint64_t incarnation;
    _Atomic uint64_t last_serial;

    pthread_mutex_t lock;
    struct sfs_identity identity;

    pthread_mutex_t saving; /* taken before `lock` */
    struct sfs_identity saved;
    bool is_saved, needs_sync;
};

void sfs_exchange_free(struct sfs_exchange *exchange)
{
    sfs_region_free(&exchange->region);
    exchange->reply = NULL;
}

int sfs_exchange_identify(struct sfs_exchange *exchange, struct sfs_error *err)
{
    return sfs_random_id(&exchange->request.id, err);
}

int sfs_exchange_expect(const struct sfs_exchange *exchange, Sfs__Reply__AnswerCase answer,
                        struct sfs_error *err)
{
    return exchange->reply->answer_case == answer
               ? 0
               : SFS_FAIL(err, EPROTO, "the tracker's reply lacks its answer");
}

struct sfs_link *sfs_link_new(struct sfs_runtime *runtime, struct sfs_membership *membership,
                              struct sfs_tracker *tracker, bool is_local, struct sfs_error *err)
{
    struct sfs_link *link = sfs_calloc(1, sizeof *link, err);
    if (!link)
        return NULL;
    *link = (struct sfs_link){runtime,
                              membership,
                              tracker,
                              is_local,
                              sfs_wall_ns(),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .identity.node = runtime->self,
                              .saving = PTHREAD_MUTEX_INITIALIZER};
    if (runtime->store)
        link->identity = runtime->store->identity;
    return link;
}

void sfs_link_free(struct sfs_link *link)
{
    free(link);
}

bool sfs_link_is_local(const struct sfs_link *link)
{
    return link->is_local;
}

uint64_t sfs_link_incarnation(const struct sfs_link *link)
{
    return link->incarnation;
}

struct sfs_identity sfs_link_identity(struct sfs_link *link)
{
    SFS_LOCKED(&link->lock);
    return link->identity;
}

static int note_moment(struct sfs_link *link, const Sfs__Reply *reply, struct sfs_error *err)
{
    SFS_LOCKED(&link->lock);
    struct sfs_moment *seen = &link->identity.seen;
    const Sfs__Moment *now = reply->now;
    if (now->run < seen->run)
        return SFS_FAIL(err, EIO, "an answer came from before the tracker's restart");
    if (now->run > seen->run || now->sequence > seen->sequence)
        *seen = (struct sfs_moment){now->run, now->run_id, now->sequence};
    link->identity.cluster = reply->cluster;
    return 0;
}

/* Nothing that a foreign or forgetful tracker says may be acted on. */
static int check_trust(const Sfs__Request *request, const Sfs__Reply *reply, struct sfs_error *err)
{
    Sfs__RefusalKind kind = reply->refusal ? reply->refusal->kind : 0;
    if (kind == SFS__REFUSAL_KIND__OTHER_CLUSTER || kind == SFS__REFUSAL_KIND__FORGETFUL_TRACKER ||
        kind == SFS__REFUSAL_KIND__DUPLICATE_NODE)
        return SFS_FAIL_FINALLY(err, EIO, "%s", reply->refusal->message);
    if (kind == SFS__REFUSAL_KIND__NOT_JOINED || !reply->now ||
        (request->cluster && reply->cluster != request->cluster))
        return SFS_FAIL(err, EIO, "%s", kind ? reply->refusal->message : "a reply makes no sense");
    return 0;
}

static Sfs__Reply *send_once(struct sfs_link *link, struct sfs_exchange *exchange,
                             const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_identity identity = sfs_link_identity(link);
    Sfs__Moment seen = {SFS_IS(moment), .run = identity.seen.run, .run_id = identity.seen.run_id,
                        .sequence = identity.seen.sequence};
    Sfs__Request request = exchange->request;
    request.cluster = identity.cluster;
    request.node = identity.node;
    request.incarnation = link->incarnation;
    request.seen = &seen;
    request.serial = ++link->last_serial;
    request.members_known = sfs_membership_version(link->membership, seen.run);
    exchange->sent_ms = sfs_now_ms();
    /* Half of the time that is left, so that the answer comes before the caller gives up. */
    request.patience_ms = (uint32_t)MIN(
        MAX((wait->deadline_ms - exchange->sent_ms) / 2, LEAST_PATIENCE_MS), SFS_LONGEST_HOLD_MS);
    SFS_AUTO_BUFFER struct sfs_buffer sent = {0};
    SFS_AUTO_BUFFER struct sfs_buffer received = {0};
    sfs_message_pack(&request.base, &sent);
    sfs_region_free(&exchange->region);
    Sfs__Reply *reply = NULL;
    if (sfs_buffer_check(&sent, err) < 0 ||
        link->tracker->call(link->tracker, sfs_buffer_slice(&sent), &received, wait, err) < 0 ||
        !(reply = sfs_message_unpack(&sfs__reply__descriptor, sfs_buffer_slice(&received),
                                     &exchange->region, err)) ||
        check_trust(&request, reply, err) < 0 || note_moment(link, reply, err) < 0 ||
        (reply->members &&
         sfs_membership_update(link->membership, reply->now->run, reply->members, err) < 0))
        return NULL;
    return reply;
}

/* Whether to send it again after PENDING, which shows that the tracker is alive. */
static bool goes_on(const struct sfs_link *link, struct sfs_exchange *exchange,
                    const Sfs__Refusal *pending, struct sfs_wait *wait, int64_t began_ms)
{
    int64_t timeout_ms = link->runtime->timeout_ms, now = sfs_now_ms();
    if (exchange->request.settle && !exchange->request.settle->ticket)
        exchange->request.settle->ticket = pending->ticket;
    if (wait->patient && now - began_ms < sfs_runtime_longest_wait_ms(link->runtime))
        wait->deadline_ms = now + timeout_ms;
    /* A tracker that is stopping answers at once, and should not be asked in a tight loop. */
    if (now - exchange->sent_ms < LEAST_PATIENCE_MS / 2)
        (void)usleep(LEAST_PATIENCE_MS * 1000);
    return now < wait->deadline_ms && !sfs_wait_cancelled(wait);
}

int sfs_link_ask(struct sfs_link *link, struct sfs_exchange *exchange,
                 const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_wait wait = *caller;
    if (wait.before_waiting)
        wait.before_waiting();
    exchange->reply = NULL;
    exchange->refusal = 0;
    int64_t began_ms = sfs_now_ms();
    for (int delay_ms = 0;; exchange->was_resent = true) {
        Sfs__Reply *reply = send_once(link, exchange, &wait, err);
        const Sfs__Refusal *refusal = reply ? reply->refusal : NULL;
        if (refusal)
            sfs_error_set(err, sfs_refusal_errno(refusal->kind), "%s", refusal->message);
        if (reply && !(refusal && refusal->kind == SFS__REFUSAL_KIND__PENDING)) {
            exchange->reply = reply;
            exchange->refusal = refusal ? refusal->kind : 0;
            return refusal ? -1 : 0;
        }
        if (reply ? !goes_on(link, exchange, refusal, &wait, began_ms)
                  : err->is_final || link->is_local || !sfs_wait_back_off(&wait, &delay_ms)) {
            err->code = sfs_wait_cancelled(&wait) ? EINTR : EIO;
            return -1;
        }
    }
}

static int write_identity(struct sfs_link *link, struct sfs_error *err)
{
    struct sfs_identity identity = sfs_link_identity(link);
    /* The tracker's own store cannot be older than its log. */
    if (link->is_local)
        identity.seen = (struct sfs_moment){0};
    if (link->is_saved && identity.cluster == link->saved.cluster &&
        memcmp(&identity.seen, &link->saved.seen, sizeof identity.seen) == 0)
        return 0;
    SFS_TRY(sfs_store_save_identity(link->runtime->store, identity, err));
    link->saved = identity;
    link->is_saved = link->needs_sync = true;
    return 0;
}

int sfs_link_save_identity(struct sfs_link *link, bool durably, struct sfs_error *err)
{
    pthread_mutex_lock(&link->saving);
    int result = write_identity(link, err);
    bool syncs = result == 0 && durably && link->needs_sync;
    link->needs_sync &= !syncs;
    pthread_mutex_unlock(&link->saving);
    return syncs ? sfs_store_sync_identity(link->runtime->store, err) : result;
}

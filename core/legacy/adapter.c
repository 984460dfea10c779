#include "legacy/adapter.h"

#include "base/pool.h"
#include "legacy/command.h"
#include "legacy/mirror.h"

enum { MOST_HOLDS = 30 };

struct sfs_adapter {
    struct sfs_tracker interface;
    struct sfs_service *service;
    struct sfs_recent_changes recent; /* under the service's lock */
};

/* One request, and the parts of its reply. */
struct exchange {
    struct sfs_adapter *adapter;
    uint64_t cluster, members_known;
    Sfs__Moment seen;
    struct {
        uint64_t shuffle, run, version, totals_version;
        bool wants_totals;
    } known;
    struct sfs_legacy_command command;
    Sfs__Request request;
    struct sfs_region region;

    struct sfs_error refusal;
    Sfs__Moment now;
    const _Atomic uint64_t *durable;
    uint64_t removals, shuffle, totals_version, totals_stamp;
    struct sfs_buffer members, changes, totals;
};

static void free_exchange(struct exchange *exchange)
{
    sfs_region_free(&exchange->region);
    sfs_buffer_free(&exchange->members);
    sfs_buffer_free(&exchange->changes);
    sfs_buffer_free(&exchange->totals);
}

static int decode(struct exchange *exchange, struct sfs_cursor in, struct sfs_error *err)
{
    exchange->seen = (Sfs__Moment){SFS_IS(moment)};
    uint64_t *const numbers[] = {
        &exchange->cluster,       &exchange->seen.run,      &exchange->seen.run_id,
        &exchange->seen.sequence, &exchange->members_known, &exchange->known.shuffle,
        &exchange->known.run,     &exchange->known.version, &exchange->known.totals_version};
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        *numbers[i] = sfs_get_number(&in);
    exchange->known.wants_totals = sfs_get_at_most(&in, 1);
    sfs_legacy_command_decode(&in, &exchange->command);
    SFS_TRY(sfs_cursor_check(&in, "request to the tracker", err));
    Sfs__Request *request = &exchange->request;
    SFS_TRY(sfs_legacy_command_translate(&exchange->command, request, &exchange->region, err));
    request->cluster = exchange->cluster;
    request->seen = &exchange->seen;
    request->members_known = UINT64_MAX; /* they are described below */
    request->patience_ms = exchange->command.operation == SFS_LEGACY_HEARTBEAT ? 0 : UINT32_MAX;
    return 0;
}

/* Protocol 1 cannot take a member away, so one that has left stays silent. */
static void describe_members(struct exchange *exchange, const struct sfs_state *state)
{
    uint64_t since = exchange->seen.run == state->run_count ? exchange->members_known : 0;
    if (since >= state->members_changed_at)
        return;
    for (const struct sfs_member_state *member = state->members; member; member = member->hh.next) {
        if (member->changed_at <= since)
            continue;
        sfs_put_number(&exchange->members, member->id);
        sfs_put_number(&exchange->members, member->changed_at);
        sfs_put_text(&exchange->members, member->address);
        sfs_put_number(&exchange->members,
                       member->presence != SFS__PRESENCE__ALIVE || sfs_is_object_store(member->id));
    }
}

static void list_shuffles(struct exchange *exchange, const struct sfs_state *state)
{
    for (const struct sfs_shuffle_state *each = state->shuffles; each; each = each->hh.next) {
        SFS_AUTO_BUFFER struct sfs_buffer settings = {0};
        if (sfs_mirror_settings(each, &settings)) {
            sfs_put_number(&exchange->changes, each->id);
            sfs_put_number(&exchange->changes, each->changed_at);
            sfs_put_text(&exchange->changes, each->name);
        }
        exchange->changes.failed |= settings.failed;
    }
}

static void describe_shuffle(struct exchange *exchange, const struct sfs_state *state,
                             const struct sfs_shuffle_state *shuffle)
{
    bool is_known =
        exchange->known.shuffle == shuffle->id && exchange->known.run == state->run_count;
    if (!sfs_mirror_encode(&exchange->adapter->recent, shuffle,
                           is_known ? exchange->known.version : 0, &exchange->changes))
        return;
    exchange->shuffle = shuffle->id;
    exchange->totals_stamp = shuffle->stamp;
    if (!exchange->known.wants_totals || !sfs_state_has_totals(shuffle))
        return;
    exchange->totals_version = shuffle->changed_at;
    if (!is_known || exchange->known.totals_version != exchange->totals_version)
        (void)sfs_state_encode_totals(shuffle, &exchange->totals);
}

static uint64_t describe(void *context, const struct sfs_ledger *ledger)
{
    struct exchange *exchange = context;
    const struct sfs_state *state = &ledger->state;
    sfs_recent_changes_start(&exchange->adapter->recent, state->clock);
    describe_members(exchange, state);
    const struct sfs_member_state *member = sfs_state_member(state, exchange->command.node);
    exchange->removals = state->shuffles_removed + (member ? member->copies_released : 0);
    exchange->durable = &ledger->durable;
    if (exchange->command.operation == SFS_LEGACY_HEARTBEAT)
        return 0;
    if (exchange->command.operation == SFS_LEGACY_LIST) {
        list_shuffles(exchange, state);
        return ledger->must_be_durable;
    }
    const struct sfs_shuffle_state *shuffle = sfs_state_subject(state, &exchange->request);
    if (shuffle)
        describe_shuffle(exchange, state, shuffle);
    if (!exchange->shuffle && !exchange->refusal.code &&
        exchange->command.operation != SFS_LEGACY_REMOVE)
        sfs_error_set(&exchange->refusal, ENOENT,
                      shuffle ? "the shuffle has settings that need a newer shufflefs on this node"
                              : "the shuffle has been removed");
    return shuffle ? shuffle->must_be_durable : ledger->removal_must_be_durable;
}

/* Protocol 1 has no way to say "ask again", except to fail, at which the node does. */
static int ask(struct exchange *exchange, Sfs__Reply *reply, const struct sfs_wait *wait,
               struct sfs_error *err)
{
    /* These may take effect and then be held, and must not be judged a second time. */
    uint64_t operation = exchange->command.operation;
    if (operation == SFS_LEGACY_CONFIGURE || operation == SFS_LEGACY_UNSEAL ||
        operation == SFS_LEGACY_REMOVE)
        SFS_TRY(sfs_random_id(&exchange->request.id, err));
    for (int holds = 1;; holds++) {
        SFS_TRY(sfs_service_answer(exchange->adapter->service, &exchange->request, reply,
                                   &exchange->region, wait, err));
        Sfs__RefusalKind kind = reply->refusal ? reply->refusal->kind : 0;
        if (kind == SFS__REFUSAL_KIND__PENDING && exchange->request.patience_ms &&
            holds < MOST_HOLDS)
            continue;
        if (kind == SFS__REFUSAL_KIND__PENDING || kind == SFS__REFUSAL_KIND__NOT_JOINED)
            return SFS_FAIL(err, EIO, "%s", reply->refusal->message);
        if (kind)
            sfs_error_set(&exchange->refusal, sfs_refusal_errno(kind), "%s",
                          reply->refusal->message);
        if (reply->now && kind != SFS__REFUSAL_KIND__DUPLICATE_NODE)
            exchange->now = *reply->now;
        return 0;
    }
}

static void put_part(struct sfs_buffer *out, const struct sfs_buffer *part)
{
    sfs_put_bytes(out, sfs_buffer_slice(part));
    out->failed |= part->failed;
}

static void encode(const struct exchange *exchange, uint64_t cluster, struct sfs_buffer *out)
{
    sfs_put_number(out, (uint64_t)exchange->refusal.code);
    sfs_put_text(out, exchange->refusal.message);
    const uint64_t numbers[] = {cluster,
                                exchange->now.run,
                                exchange->now.run_id,
                                exchange->durable ? *exchange->durable : 0,
                                (uint64_t)sfs_service_heartbeat_ms(exchange->adapter->service),
                                exchange->removals,
                                exchange->shuffle};
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        sfs_put_number(out, numbers[i]);
    put_part(out, &exchange->members);
    put_part(out, &exchange->changes);
    sfs_put_number(out, exchange->totals_version);
    sfs_put_number(out, exchange->totals_stamp);
    put_part(out, &exchange->totals);
}

static int call(struct sfs_tracker *interface, struct sfs_slice message, struct sfs_buffer *out,
                const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_adapter *adapter = SFS_CONTAINER(interface, struct sfs_adapter, interface);
    SFS_AUTO(free_exchange) struct exchange exchange = {.adapter = adapter};
    Sfs__Reply reply;
    SFS_TRY(decode(&exchange, (struct sfs_cursor){message}, err));
    SFS_TRY(ask(&exchange, &reply, wait, err));
    /* Run 0 tells the node to act on nothing in the reply. */
    if (exchange.now.run)
        SFS_TRY(sfs_service_inspect(adapter->service, describe, &exchange, err));
    encode(&exchange, reply.cluster, out);
    return sfs_buffer_check(out, err);
}

struct sfs_adapter *sfs_adapter_new(struct sfs_service *service, struct sfs_error *err)
{
    struct sfs_adapter *adapter = sfs_calloc(1, sizeof *adapter, err);
    if (!adapter)
        return NULL;
    *adapter = (struct sfs_adapter){.interface.call = call, .service = service};
    sfs_service_follow(service, sfs_recent_changes_add, &adapter->recent);
    return adapter;
}

void sfs_adapter_free(struct sfs_adapter *adapter)
{
    if (!adapter)
        return;
    sfs_service_follow(adapter->service, NULL, NULL);
    sfs_recent_changes_clear(&adapter->recent);
    free(adapter);
}

struct sfs_tracker *sfs_adapter_interface(struct sfs_adapter *adapter)
{
    return &adapter->interface;
}

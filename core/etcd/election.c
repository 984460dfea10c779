#include "etcd/election.h"

#include "base/pool.h"
#include "base/text.h"
#include "net/address.h"

#include <inttypes.h>
#include <stdio.h>

#define LEADER_KEY "tracker"
enum { RENEWALS_PER_LEASE = 8, RESIGNING_MS = 1500 };
/* The tracker stops this share of a lease early, for clocks that run at different rates. */
enum { MARGINS_PER_LEASE = 16 };

struct sfs_term {
    struct sfs_etcd *etcd;
    int64_t lease, lease_ms;
    int64_t fence; /* the revision at which it made the key */
    pthread_t renewer;

    pthread_mutex_t lock;
    pthread_cond_t ended;
    int64_t safe_until_ms;
    bool has_ended;
    struct sfs_error cause; /* of the end, or of a renewal's failure; its code is 0 otherwise */
};

static int parse_leader(const struct sfs_etcd *etcd, const json_t *pair, struct sfs_leader *leader,
                        struct sfs_error *err)
{
    *leader = (struct sfs_leader){0};
    if (!pair)
        return 0;
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_etcd_bytes_in(pair, "value", &text, err));
    json_auto_t *value = json_loadb(text.bytes, text.length, 0, NULL);
    const char *node, *address;
    if (json_unpack(value, "{ss ss}", "node", &node, "address", &address) < 0 ||
        strlen(address) >= SFS_ADDRESS_SIZE || sfs_address_check(address, err) < 0)
        return SFS_FAIL_FINALLY(err, EIO, "the key '%s' of %s is not shufflefs's; check --cluster",
                                LEADER_KEY, sfs_etcd_title(etcd));
    leader->node = strtoull(node, NULL, 16);
    memcpy(leader->address, address, strlen(address) + 1);
    leader->term = sfs_etcd_number_in(pair, "create_revision");
    return 0;
}

static json_t *range_of(const struct sfs_etcd *etcd, const char *key)
{
    return json_pack("{so}", "key", sfs_etcd_key(etcd, key));
}

int sfs_leader_find(struct sfs_etcd *etcd, struct sfs_leader *leader, const struct sfs_wait *wait,
                    struct sfs_error *err)
{
    json_auto_t *reply = sfs_etcd_call(etcd, "/v3/kv/range", range_of(etcd, LEADER_KEY), wait, err);
    return reply ? parse_leader(etcd, sfs_etcd_first_pair(reply), leader, err) : -1;
}

/* The end of a term */

static void end_term(struct sfs_term *term, const struct sfs_error *cause)
{
    SFS_LOCKED(&term->lock);
    if (!term->has_ended)
        term->cause = *cause;
    term->has_ended = true;
    pthread_cond_broadcast(&term->ended);
}

/* Needs the lock. */
static bool lasts(struct sfs_term *term)
{
    if (!term->has_ended && sfs_now_ms() >= term->safe_until_ms) {
        term->has_ended = true;
        if (!term->cause.code)
            sfs_error_set(&term->cause, EIO, "etcd has not renewed its lease in time");
    }
    return !term->has_ended;
}

int sfs_term_check(struct sfs_term *term, struct sfs_error *err)
{
    SFS_LOCKED(&term->lock);
    return lasts(term) ? 0
                       : SFS_FAIL(err, EIO, "the tracker's term is over: %s", term->cause.message);
}

static bool is_over(void *context)
{
    struct sfs_term *term = context;
    SFS_LOCKED(&term->lock);
    return !lasts(term);
}

struct sfs_wait sfs_term_wait(struct sfs_term *term)
{
    return (struct sfs_wait){sfs_now_ms() + term->lease_ms, is_over, term, .patient = true};
}

static int fail_as_deposed(struct sfs_term *term, struct sfs_error *err)
{
    sfs_error_set(err, EIO, "its key in etcd has expired or been removed");
    end_term(term, err);
    return -1;
}

/* The lease */

static json_t *call_about_lease(struct sfs_term *term, const char *path,
                                const struct sfs_wait *wait, struct sfs_error *err)
{
    json_t *request = json_pack("{so}", "ID", sfs_etcd_number(term->lease));
    return sfs_etcd_call(term->etcd, path, request, wait, err);
}

/* etcd counts from when it gets a request, which is never before it was sent. */
static int64_t safe_until(const struct sfs_term *term, int64_t sent_ms)
{
    return sent_ms + term->lease_ms - term->lease_ms / MARGINS_PER_LEASE;
}

/* A member that has lost its quorum may still renew a lease, but it cannot answer a read. */
static int renew(struct sfs_term *term, struct sfs_error *err)
{
    struct sfs_wait wait = sfs_term_wait(term);
    int64_t sent_ms = sfs_now_ms();
    json_auto_t *reply = call_about_lease(term, "/v3/lease/keepalive", &wait, err);
    struct sfs_leader leader;
    if (!reply || sfs_leader_find(term->etcd, &leader, &wait, err) < 0)
        return -1;
    if (sfs_etcd_number_in(reply, "TTL") <= 0 || leader.term != term->fence)
        return fail_as_deposed(term, err);
    SFS_LOCKED(&term->lock);
    if (lasts(term)) {
        term->safe_until_ms = safe_until(term, sent_ms);
        term->cause.code = 0;
    }
    return 0;
}

static void *keep_renewing(void *context)
{
    struct sfs_term *term = context;
    for (struct sfs_error err; !is_over(term);) {
        int64_t due_ms = sfs_now_ms() + term->lease_ms / RENEWALS_PER_LEASE;
        bool failed = renew(term, &err) < 0;
        SFS_LOCKED(&term->lock);
        if (failed && !term->has_ended)
            term->cause = err;
        if (!term->has_ended)
            sfs_cond_wait_ms(&term->ended, &term->lock, due_ms - sfs_now_ms());
    }
    return NULL;
}

static int take_lease(struct sfs_term *term, int64_t seconds, const struct sfs_wait *wait,
                      struct sfs_error *err)
{
    int64_t sent_ms = sfs_now_ms();
    json_auto_t *reply =
        sfs_etcd_call(term->etcd, "/v3/lease/grant",
                      json_pack("{so}", "TTL", sfs_etcd_number(seconds)), wait, err);
    if (!reply)
        return -1;
    term->lease = sfs_etcd_number_in(reply, "ID");
    int64_t granted = sfs_etcd_number_in(reply, "TTL");
    if (!term->lease || granted <= 0 || granted > INT32_MAX)
        return SFS_FAIL(err, EIO, "etcd has granted no lease");
    term->lease_ms = granted * 1000;
    term->safe_until_ms = safe_until(term, sent_ms);
    return 0;
}

static void revoke_lease(struct sfs_term *term)
{
    struct sfs_error ignored; /* then it runs out */
    json_decref(call_about_lease(term, "/v3/lease/revoke",
                                 &(struct sfs_wait){sfs_now_ms() + RESIGNING_MS}, &ignored));
}

/* Transactions */

static json_t *leader_key_was_made_at(const struct sfs_etcd *etcd, int64_t revision)
{
    return json_pack("{so ss ss so}", "key", sfs_etcd_key(etcd, LEADER_KEY), "target", "CREATE",
                     "result", "EQUAL", "create_revision", sfs_etcd_number(revision));
}

static json_t *reading(const struct sfs_etcd *etcd, const char *key)
{
    return json_pack("{so}", "request_range", range_of(etcd, key));
}

/* What the transaction's operation of that number has read, or NULL. */
static const json_t *pair_read(const json_t *reply, size_t operation)
{
    const json_t *response = json_array_get(json_object_get(reply, "responses"), operation);
    return sfs_etcd_first_pair(json_object_get(response, "response_range"));
}

/* Sets the fence if the key is this term's, which an earlier try may have made. */
static int claim_key(struct sfs_term *term, struct sfs_leader *leader, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    struct sfs_etcd *etcd = term->etcd;
    SFS_AUTO_BUFFER struct sfs_buffer value = {0};
    SFS_TRY(sfs_json_dump(json_pack("{so so}", "node", json_sprintf("%016" PRIx64, leader->node),
                                    "address", sfs_json_text(leader->address)),
                          &value, err));
    json_t *put =
        json_pack("{s{so so so}}", "request_put", "key", sfs_etcd_key(etcd, LEADER_KEY), "value",
                  sfs_etcd_bytes(sfs_buffer_slice(&value)), "lease", sfs_etcd_number(term->lease));
    json_t *request =
        json_pack("{s[o] s[oo] s[o]}", "compare", leader_key_was_made_at(etcd, 0), "success", put,
                  reading(etcd, LEADER_KEY), "failure", reading(etcd, LEADER_KEY));
    json_auto_t *reply = sfs_etcd_call(etcd, "/v3/kv/txn", request, wait, err);
    if (!reply)
        return -1;
    const json_t *pair =
        pair_read(reply, json_is_true(json_object_get(reply, "succeeded")) ? 1 : 0);
    SFS_TRY(parse_leader(etcd, pair, leader, err));
    if (sfs_etcd_number_in(pair, "lease") == term->lease)
        term->fence = leader->term;
    return 0;
}

int sfs_term_seek(struct sfs_etcd *etcd, struct sfs_leader *leader, int64_t lease_seconds,
                  struct sfs_term **won, const struct sfs_wait *wait, struct sfs_error *err)
{
    *won = NULL;
    SFS_AUTO_FREE struct sfs_term *term = sfs_calloc(1, sizeof *term, err);
    if (!term)
        return -1;
    *term = (struct sfs_term){etcd, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .ended = PTHREAD_COND_INITIALIZER};
    SFS_TRY(take_lease(term, lease_seconds, wait, err));
    if (claim_key(term, leader, wait, err) < 0 ||
        (term->fence && sfs_thread_start(&term->renewer, keep_renewing, term, err) < 0)) {
        revoke_lease(term);
        return -1;
    }
    if (term->fence)
        *won = SFS_TAKE(term);
    return 0;
}

void sfs_term_resign(struct sfs_term *term)
{
    end_term(term, &(struct sfs_error){EIO, "it has resigned"});
    pthread_join(term->renewer, NULL);
    revoke_lease(term);
}

void sfs_term_free(struct sfs_term *term)
{
    free(term);
}

static json_t *operations_of(const struct sfs_etcd *etcd, const struct sfs_etcd_write *write)
{
    json_auto_t *operations =
        json_pack("[{s{so so}}]", "request_put", "key", sfs_etcd_key(etcd, write->key), "value",
                  sfs_etcd_bytes(write->value));
    for (size_t i = 0; i < SFS_COUNT(write->deleted) && write->deleted[i].from; i++)
        if (json_array_append_new(operations,
                                  json_pack("{s{so so}}", "request_delete_range", "key",
                                            sfs_etcd_key(etcd, write->deleted[i].from), "range_end",
                                            sfs_etcd_key(etcd, write->deleted[i].before))) < 0)
            return NULL;
    return SFS_TAKE(operations);
}

static int write_fenced(struct sfs_term *term, struct sfs_etcd_write *write, struct sfs_error *err)
{
    struct sfs_etcd *etcd = term->etcd;
    json_t *is_unwritten =
        json_pack("{so ss ss so}", "key", sfs_etcd_key(etcd, write->key), "target", "MOD", "result",
                  "LESS", "mod_revision", sfs_etcd_number(MAX(write->revision, term->fence) + 1));
    json_t *request =
        json_pack("{s[oo] so s[oo]}", "compare", leader_key_was_made_at(etcd, term->fence),
                  is_unwritten, "success", operations_of(etcd, write), "failure",
                  reading(etcd, LEADER_KEY), reading(etcd, write->key));
    struct sfs_wait wait = sfs_term_wait(term);
    json_auto_t *reply = sfs_etcd_call(etcd, "/v3/kv/txn", request, &wait, err);
    if (!reply)
        return -1;
    if (json_is_true(json_object_get(reply, "succeeded"))) {
        write->revision = sfs_etcd_number_in(json_object_get(reply, "header"), "revision");
        return 0;
    }
    if (sfs_etcd_number_in(pair_read(reply, 0), "create_revision") != term->fence)
        return fail_as_deposed(term, err);
    /* A try whose answer was lost has written it. */
    SFS_AUTO_BUFFER struct sfs_buffer found = {0};
    SFS_TRY(sfs_etcd_bytes_in(pair_read(reply, 1), "value", &found, err));
    if (!sfs_slice_equal(sfs_buffer_slice(&found), write->value))
        return SFS_FAIL(err, EIO, "something else has written its key '%s' in etcd", write->key);
    write->revision = sfs_etcd_number_in(pair_read(reply, 1), "mod_revision");
    return 0;
}

int sfs_term_write(struct sfs_term *term, struct sfs_etcd_write *write, struct sfs_error *err)
{
    SFS_TRY(sfs_term_check(term, err));
    if (write_fenced(term, write, err) == 0)
        return 0;
    end_term(term, err);
    return sfs_term_check(term, err);
}

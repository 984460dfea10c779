#include "node/registration.h"

static int ask(struct sfs_shuffle *shuffle, struct sfs_exchange *exchange,
               struct sfs_verdict *verdict, const struct sfs_wait *wait, struct sfs_error *err)
{
    int result = sfs_shuffle_ask(shuffle, exchange, wait, err);
    const Sfs__Reply *reply = exchange->reply;
    *verdict = (struct sfs_verdict){reply != NULL, exchange->was_resent, exchange->refusal,
                                    reply && reply->answer_case == SFS__REPLY__ANSWER_COMMITTED &&
                                        reply->committed->counts};
    return result;
}

int sfs_register_attempt(struct sfs_shuffle *shuffle, Sfs__Begin begin, struct sfs_verdict *verdict,
                         const struct sfs_wait *wait, struct sfs_error *err)
{
    Sfs__Settle settle = {SFS_IS(settle), .map = begin.map};
    SFS_ASKING(exchange, BEGIN, begin, &begin);
    exchange.request.settle = &settle;
    return ask(shuffle, &exchange, verdict, wait, err);
}

int sfs_register_closing(struct sfs_shuffle *shuffle, Sfs__Closing closing,
                         const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_ASKING(exchange, CLOSING, closing, &closing);
    return sfs_shuffle_ask(shuffle, &exchange, wait, err);
}

int sfs_register_commit(struct sfs_shuffle *shuffle, struct sfs_commit commit,
                        struct sfs_verdict *verdict, const struct sfs_wait *wait,
                        struct sfs_error *err)
{
    const struct sfs_written *written = commit.written;
    SFS_AUTO_FREE char *warnings =
        sfs_slice_copy(written->warnings.length ? written->warnings : sfs_slice_of(""), err);
    *verdict = (struct sfs_verdict){0};
    if (!warnings)
        return -1;
    Sfs__Digest digest = {SFS_IS(digest), .lane0 = written->digest.lanes[0],
                          .lane1 = written->digest.lanes[1]};
    Sfs__Header header = {SFS_IS(header), .line = sfs_field_of(written->header),
                          .fingerprint = written->header_fingerprint};
    Sfs__Commit message = {SFS_IS(commit),
                           .map = (char *)commit.map,
                           .attempt = commit.attempt,
                           .digest = &digest,
                           .sizes = sfs_field_of(sfs_buffer_slice(&written->sizes)),
                           .header = &header,
                           .spills = commit.spills,
                           .absent_keys = written->absent_keys,
                           .warnings = warnings,
                           .object = commit.object};
    Sfs__Settle settle = {SFS_IS(settle), .map = message.map};
    SFS_ASKING(exchange, COMMIT, commit, &message);
    exchange.request.settle = commit.settles ? &settle : NULL;
    return ask(shuffle, &exchange, verdict, wait, err);
}

int sfs_register_end(struct sfs_shuffle *shuffle, Sfs__End end, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    SFS_ASKING(exchange, END, end, &end);
    return sfs_shuffle_ask(shuffle, &exchange, wait, err);
}

int sfs_register_failure(struct sfs_shuffle *shuffle, const char *map, const char *failure,
                         const struct sfs_wait *wait, struct sfs_error *err)
{
    Sfs__FailMap message = {SFS_IS(fail_map), .map = (char *)map, .failure = (char *)failure};
    SFS_ASKING(exchange, FAIL_MAP, fail_map, &message);
    return sfs_exchange_identify(&exchange, err) ?: sfs_shuffle_ask(shuffle, &exchange, wait, err);
}

int sfs_register_settings_fixed(struct sfs_shuffle *shuffle, uint64_t version,
                                struct sfs_verdict *verdict, const struct sfs_wait *wait,
                                struct sfs_error *err)
{
    Sfs__FixSettings message = {SFS_IS(fix_settings), .settings_version = version};
    SFS_ASKING(exchange, FIX_SETTINGS, fix_settings, &message);
    return ask(shuffle, &exchange, verdict, wait, err);
}

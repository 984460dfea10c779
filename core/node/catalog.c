#include "node/catalog.h"

#include "base/log.h"
#include "model/settings.h"

enum { MOST_IDLE_SHUFFLES = 1024 };

/* When a reply was made. */
struct instant {
    uint64_t run, clock;
};

struct sfs_shuffle {
    struct sfs_catalog *catalog;
    uint64_t id;
    struct sfs_usage usage;

    /* Under the catalog's lock. */
    unsigned references;
    struct sfs_summary summary;
    struct instant heard;
    int64_t leased_until_ms;
    bool gone;                       /* it is then in neither table */
    struct sfs_shuffle *prev, *next; /* among the idle ones, which nobody references */
    UT_hash_handle hh, by_name;
    char name[];
};

struct sfs_catalog {
    struct sfs_runtime *runtime;
    struct sfs_membership *membership;
    struct sfs_link *link;

    pthread_mutex_t lock;
    struct sfs_shuffle *by_id, *by_name, *idle;
    size_t idle_count;
    uint64_t lease_run; /* leases count only in this run of the tracker, and until this time */
    int64_t leased_until_ms;
    struct instant last_revocation;
};

/* Settings or a header line, in a cache. */
struct text {
    struct sfs_cached cached;
    size_t length;
    char bytes[];
};

static bool is_before(struct instant a, struct instant b)
{
    return a.run != b.run ? a.run < b.run : a.clock < b.clock;
}

static struct instant instant_of(const Sfs__Reply *reply)
{
    return (struct instant){reply->now->run, reply->clock};
}

struct sfs_catalog *sfs_catalog_new(struct sfs_runtime *runtime, struct sfs_membership *membership,
                                    struct sfs_link *link, struct sfs_error *err)
{
    struct sfs_catalog *catalog = sfs_calloc(1, sizeof *catalog, err);
    if (catalog)
        *catalog = (struct sfs_catalog){runtime, membership, link, PTHREAD_MUTEX_INITIALIZER};
    return catalog;
}

/* The functions from here to sfs_catalog_free need the lock. */

static void unlist(struct sfs_shuffle *shuffle)
{
    HASH_DELETE(hh, shuffle->catalog->by_id, shuffle);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a shuffle is in both tables
    HASH_DELETE(by_name, shuffle->catalog->by_name, shuffle);
}

static void destroy(struct sfs_shuffle *shuffle)
{
    sfs_usage_clear(&shuffle->usage);
    free(shuffle);
}

static struct sfs_shuffle *retain(struct sfs_shuffle *shuffle)
{
    if (shuffle->references++ == 0) {
        DL_DELETE(shuffle->catalog->idle, shuffle);
        shuffle->catalog->idle_count--;
    }
    return shuffle;
}

/* What the caches hold of it gives way in its turn. */
static void forget_idle(struct sfs_shuffle *shuffle)
{
    unlist(retain(shuffle));
    destroy(shuffle);
}

static void mark_gone(struct sfs_shuffle *shuffle)
{
    if (shuffle->gone)
        return;
    shuffle->gone = true;
    sfs_runtime_request_retiring(shuffle->catalog->runtime, shuffle->id);
    if (shuffle->references == 0)
        forget_idle(shuffle);
    else
        unlist(shuffle);
}

static struct sfs_shuffle *find_by_id(const struct sfs_catalog *catalog, uint64_t id)
{
    struct sfs_shuffle *shuffle;
    HASH_FIND(hh, catalog->by_id, &id, sizeof id, shuffle);
    return shuffle;
}

static struct sfs_shuffle *find_by_name(const struct sfs_catalog *catalog, const char *name)
{
    struct sfs_shuffle *shuffle;
    HASH_FIND(by_name, catalog->by_name, name, strlen(name), shuffle);
    return shuffle;
}

static bool is_leased(const struct sfs_shuffle *shuffle)
{
    const struct sfs_catalog *catalog = shuffle->catalog;
    return !shuffle->gone && shuffle->heard.run == catalog->lease_run &&
           sfs_now_ms() < MIN(shuffle->leased_until_ms, catalog->leased_until_ms);
}

/* A reply that was overtaken by one about a successor of that name gives a shuffle that is gone. */
static struct sfs_shuffle *add(struct sfs_catalog *catalog, const Sfs__Reply *reply,
                               struct sfs_error *err)
{
    const char *name = reply->summary->shuffle->name;
    size_t length = strlen(name);
    struct sfs_shuffle *shuffle = sfs_calloc(1, sizeof *shuffle + length + 1, err);
    if (!shuffle)
        return NULL;
    struct sfs_shuffle *namesake = find_by_name(catalog, name);
    *shuffle = (struct sfs_shuffle){
        catalog, reply->summary->id, .usage.lock = PTHREAD_MUTEX_INITIALIZER, .references = 1,
        .gone = namesake && is_before(instant_of(reply), namesake->heard)};
    memcpy(shuffle->name, name, length + 1);
    if (shuffle->gone)
        return shuffle;
    if (namesake)
        mark_gone(namesake);
    HASH_ADD(hh, catalog->by_id, id, sizeof shuffle->id, shuffle);
    if (SFS_HASH_ADDED(shuffle)) {
        HASH_ADD_KEYPTR(by_name, catalog->by_name, shuffle->name, length, shuffle);
        if (shuffle->by_name.tbl)
            return shuffle;
        HASH_DELETE(hh, catalog->by_id, shuffle);
    }
    destroy(shuffle);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

static void take_summary(struct sfs_shuffle *shuffle, const struct sfs_exchange *exchange)
{
    struct instant instant = instant_of(exchange->reply);
    if (is_before(instant, shuffle->heard))
        return;
    shuffle->heard = instant;
    shuffle->summary = sfs_summary_of(exchange->reply);
    /* A revocation may have overtaken the reply, and found no lease to end. */
    shuffle->leased_until_ms = is_before(instant, shuffle->catalog->last_revocation)
                                   ? 0
                                   : exchange->sent_ms + SFS_SHUFFLE_LEASE_MS;
}

void sfs_catalog_free(struct sfs_catalog *catalog)
{
    while (catalog && catalog->idle)
        forget_idle(catalog->idle);
    free(catalog);
}

struct sfs_shuffle *sfs_shuffle_retain(struct sfs_shuffle *shuffle)
{
    SFS_LOCKED(&shuffle->catalog->lock);
    return retain(shuffle);
}

void sfs_shuffle_release(struct sfs_shuffle *shuffle)
{
    struct sfs_catalog *catalog = shuffle->catalog;
    SFS_LOCKED(&catalog->lock);
    if (--shuffle->references > 0)
        return;
    if (shuffle->gone) {
        destroy(shuffle);
        return;
    }
    DL_APPEND(catalog->idle, shuffle);
    if (++catalog->idle_count > MOST_IDLE_SHUFFLES)
        forget_idle(catalog->idle);
}

struct sfs_summary sfs_summary_of(const Sfs__Reply *reply)
{
    const Sfs__Summary *given = reply->summary;
    const Sfs__Settings *settings = given->settings;
    const Sfs__Progress *progress = given->progress;
    uint64_t run = reply->now->run;
    return (struct sfs_summary){
        .created_ns = given->shuffle->created_ns,
        .last_commit_ns = progress->last_commit_ns,
        .owner = {given->shuffle->user, given->shuffle->group},
        .partitions = settings->partitions,
        .maps_expected = settings->maps_expected,
        .format = settings->format,
        .replicas = MIN(settings->replicas ?: 1, (uint32_t)SFS_MOST_REPLICAS),
        .committed = given->committed,
        .lost = given->lost,
        .under_replicated = given->under_replicated,
        .absent_keys = given->absent_keys,
        .is_private = given->shuffle->is_private,
        .list_empty = settings->list_empty,
        .settings_fixed = progress->settings_fixed,
        .sealed = progress->sealed,
        .complete = progress->sealed ||
                    (settings->maps_expected && given->committed >= settings->maps_expected),
        .stamp = given->stamp,
        .generation = progress->generation,
        .spills = progress->spills,
        .header_fingerprint = given->header->fingerprint,
        .run = run,
        .settings_version = settings->version,
        .header_version = given->header_version,
        .maps_version = sfs_mix(sfs_mix(sfs_mix(run) + progress->generation) + given->placement)};
}

static int check_summary(const Sfs__Summary *summary, struct sfs_error *err)
{
    if (!summary->shuffle || !summary->progress || !summary->settings || !summary->header ||
        summary->settings->partitions - 1 >= SFS_MAX_PARTITIONS ||
        summary->settings->format > SFS_FILES || summary->committed > SFS_MAX_MAPS)
        return SFS_FAIL(err, EPROTO, "malformed summary of a shuffle");
    return sfs_check_shuffle_name(summary->shuffle->name, err);
}

static struct sfs_cache_key text_key(uint64_t shuffle, const struct sfs_summary *summary,
                                     enum sfs_fact kind)
{
    uint64_t version =
        kind == SFS_FACT_HEADER ? summary->header_version : summary->settings_version;
    return (struct sfs_cache_key){shuffle, kind, sfs_mix(summary->run) + version};
}

static void destroy_text(struct sfs_cached *cached)
{
    free(SFS_CONTAINER(cached, struct text, cached));
}

static struct sfs_slice text_in(const Sfs__Summary *summary, enum sfs_fact kind)
{
    return sfs_slice_of_field(kind == SFS_FACT_HEADER ? summary->header->line
                                                      : summary->settings->text);
}

static bool has_text(const Sfs__Summary *summary, enum sfs_fact kind)
{
    return kind == SFS_FACT_HEADER ? summary->has_header_line : summary->has_settings_text;
}

/* Without memory it is just asked for again. */
static void remember_text(struct sfs_runtime *runtime, const Sfs__Reply *reply, enum sfs_fact kind)
{
    struct sfs_slice bytes = text_in(reply->summary, kind);
    size_t size = sizeof(struct text) + bytes.length;
    struct text *text = has_text(reply->summary, kind) ? malloc(size) : NULL;
    if (!text)
        return;
    struct sfs_summary summary = sfs_summary_of(reply);
    text->cached = (struct sfs_cached){
        .key = text_key(reply->summary->id, &summary, kind), .cost = size, .destroy = destroy_text};
    memcpy(text->bytes, bytes.bytes, text->length = bytes.length);
    sfs_cache_release(sfs_cache_insert(sfs_runtime_cache_for(runtime, size), &text->cached));
}

/* Returns -1 only if there is no reply to go by; a refusal is left in `err` and the exchange. */
static int ask(struct sfs_catalog *catalog, struct sfs_exchange *exchange,
               const struct sfs_wait *wait, struct sfs_error *err)
{
    (void)sfs_link_ask(catalog->link, exchange, wait, err);
    if (!exchange->reply)
        return -1;
    if (!exchange->reply->summary)
        return 0;
    if (check_summary(exchange->reply->summary, err) < 0) {
        exchange->reply = NULL;
        return -1;
    }
    remember_text(catalog->runtime, exchange->reply, SFS_FACT_SETTINGS);
    remember_text(catalog->runtime, exchange->reply, SFS_FACT_HEADER);
    return 0;
}

static void say_what_is_known(Sfs__Request *request, const struct sfs_summary *summary,
                              struct sfs_link *link)
{
    if (summary->run != sfs_link_identity(link).seen.run)
        return;
    request->settings_known = summary->settings_version;
    request->header_known = summary->header_version;
}

static int ask_about(struct sfs_shuffle *shuffle, struct sfs_exchange *exchange,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    exchange->request.shuffle = shuffle->id;
    SFS_TRY(ask(shuffle->catalog, exchange, wait, err));
    const Sfs__Summary *summary = exchange->reply->summary;
    SFS_LOCKED(&shuffle->catalog->lock);
    if (summary && summary->id == shuffle->id) {
        take_summary(shuffle, exchange);
        return exchange->reply->refusal ? -1 : 0;
    }
    if (exchange->reply->refusal && exchange->refusal != SFS__REFUSAL_KIND__NO_SHUFFLE)
        return -1;
    mark_gone(shuffle);
    return SFS_FAIL(err, ENOENT, "the shuffle has been removed");
}

int sfs_shuffle_ask(struct sfs_shuffle *shuffle, struct sfs_exchange *exchange,
                    const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    say_what_is_known(&exchange->request, &summary, shuffle->catalog->link);
    return ask_about(shuffle, exchange, wait, err);
}

int sfs_shuffle_refresh(struct sfs_shuffle *shuffle, const struct sfs_wait *wait,
                        struct sfs_error *err)
{
    SFS_ASKING(exchange, LOOK, look, &(Sfs__Look){SFS_IS(look)});
    return sfs_shuffle_ask(shuffle, &exchange, wait, err);
}

int sfs_catalog_ask(struct sfs_catalog *catalog, struct sfs_exchange *exchange,
                    struct sfs_shuffle **found, const struct sfs_wait *wait, struct sfs_error *err)
{
    *found = NULL;
    SFS_TRY(ask(catalog, exchange, wait, err));
    const Sfs__Reply *reply = exchange->reply;
    SFS_LOCKED(&catalog->lock);
    if (reply->summary) {
        struct sfs_shuffle *known = find_by_id(catalog, reply->summary->id);
        if (!(*found = known ? retain(known) : add(catalog, reply, err)))
            return -1;
        take_summary(*found, exchange);
    } else if (!reply->refusal) {
        return SFS_FAIL(err, ENOENT, "the shuffle has been removed");
    }
    return reply->refusal ? -1 : 0;
}

struct sfs_shuffle *sfs_shuffle_open(struct sfs_catalog *catalog, const char *name,
                                     const struct sfs_wait *wait, struct sfs_error *err)
{
    if (sfs_check_shuffle_name(name, err) < 0)
        return NULL;
    struct sfs_summary summary = {0};
    {
        SFS_LOCKED(&catalog->lock);
        struct sfs_shuffle *known = find_by_name(catalog, name);
        if (known && is_leased(known))
            return retain(known);
        if (known)
            summary = known->summary;
    }
    SFS_ASKING(exchange, LOOK, look, (&(Sfs__Look){SFS_IS(look), .name = (char *)name}));
    say_what_is_known(&exchange.request, &summary, catalog->link);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle = NULL;
    if (sfs_catalog_ask(catalog, &exchange, &shuffle, wait, err) == 0)
        return SFS_TAKE(shuffle);
    if (err->code == ENOENT)
        sfs_error_set(err, ENOENT, "there is no shuffle '%s'", name);
    return NULL;
}

int sfs_catalog_list(struct sfs_catalog *catalog, sfs_name_fn *visit, void *context,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_ASKING(exchange, LIST_SHUFFLES, list_shuffles, SFS_NOTHING);
    SFS_TRY(sfs_link_ask(catalog->link, &exchange, wait, err));
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_SHUFFLES, err));
    const Sfs__Shuffles *shuffles = exchange.reply->shuffles;
    for (size_t i = 0; i < shuffles->n_entries; i++) {
        SFS_TRY(sfs_check_shuffle_name(shuffles->entries[i]->name, err));
        SFS_TRY(visit(context, shuffles->entries[i]->name, shuffles->entries[i]->id, err));
    }
    return 0;
}

static int get_text(struct sfs_shuffle *shuffle, enum sfs_fact kind, struct sfs_summary *summary,
                    struct sfs_buffer *out, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_cached *cached =
        sfs_runtime_recall(shuffle->catalog->runtime, text_key(shuffle->id, summary, kind));
    if (cached) {
        const struct text *text = SFS_CONTAINER(cached, struct text, cached);
        sfs_buffer_append(out, text->bytes, text->length);
        sfs_cache_release(cached);
        return sfs_buffer_check(out, err);
    }
    SFS_ASKING(exchange, LOOK, look, &(Sfs__Look){SFS_IS(look)});
    SFS_TRY(ask_about(shuffle, &exchange, wait, err));
    if (!has_text(exchange.reply->summary, kind))
        return SFS_FAIL(err, EPROTO, "malformed summary of a shuffle");
    *summary = sfs_summary_of(exchange.reply);
    sfs_buffer_add(out, text_in(exchange.reply->summary, kind));
    return sfs_buffer_check(out, err);
}

int sfs_shuffle_settings_text(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                              struct sfs_buffer *out, const struct sfs_wait *wait,
                              struct sfs_error *err)
{
    return get_text(shuffle, SFS_FACT_SETTINGS, summary, out, wait, err);
}

int sfs_shuffle_header_line(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                            struct sfs_buffer *out, const struct sfs_wait *wait,
                            struct sfs_error *err)
{
    return summary->header_fingerprint ? get_text(shuffle, SFS_FACT_HEADER, summary, out, wait, err)
                                       : 0;
}

uint64_t sfs_shuffle_id(const struct sfs_shuffle *shuffle)
{
    return shuffle->id;
}

struct sfs_catalog *sfs_shuffle_catalog(const struct sfs_shuffle *shuffle)
{
    return shuffle->catalog;
}

struct sfs_membership *sfs_catalog_membership(const struct sfs_catalog *catalog)
{
    return catalog->membership;
}

struct sfs_runtime *sfs_catalog_runtime(const struct sfs_catalog *catalog)
{
    return catalog->runtime;
}

struct sfs_runtime *sfs_shuffle_runtime(const struct sfs_shuffle *shuffle)
{
    return shuffle->catalog->runtime;
}

struct sfs_summary sfs_shuffle_summary(struct sfs_shuffle *shuffle)
{
    SFS_LOCKED(&shuffle->catalog->lock);
    return shuffle->summary;
}

bool sfs_shuffle_is_leased(struct sfs_shuffle *shuffle)
{
    SFS_LOCKED(&shuffle->catalog->lock);
    return is_leased(shuffle);
}

bool sfs_shuffle_is_gone(struct sfs_shuffle *shuffle)
{
    SFS_LOCKED(&shuffle->catalog->lock);
    return shuffle->gone;
}

struct sfs_usage *sfs_shuffle_usage(struct sfs_shuffle *shuffle)
{
    return &shuffle->usage;
}

void sfs_shuffle_note_error(struct sfs_shuffle *shuffle, uint64_t topic,
                            const struct sfs_error *err)
{
    if (sfs_usage_set_error(&shuffle->usage, topic, sfs_shuffle_summary(shuffle).maps_version, err))
        sfs_log("shuffle '%s': %s", shuffle->name, err->message);
}

void sfs_shuffle_withdraw_error(struct sfs_shuffle *shuffle, uint64_t topic)
{
    sfs_usage_withdraw_error(&shuffle->usage, topic);
}

void sfs_catalog_describe(struct sfs_catalog *catalog, bool with_known, Sfs__Heartbeat *heartbeat,
                          struct sfs_region *region)
{
    SFS_LOCKED(&catalog->lock);
    for (struct sfs_shuffle *shuffle = catalog->by_id; shuffle; shuffle = shuffle->hh.next) {
        if (sfs_usage_take(&shuffle->usage))
            SFS_PUSH(region, heartbeat->used, heartbeat->n_used, shuffle->id);
        if (with_known)
            SFS_PUSH(region, heartbeat->known, heartbeat->n_known, shuffle->id);
    }
}

void sfs_catalog_take_news(struct sfs_catalog *catalog, const struct sfs_exchange *heartbeat)
{
    const Sfs__News *news = heartbeat->reply->news;
    uint64_t run = heartbeat->reply->now->run;
    SFS_LOCKED(&catalog->lock);
    struct sfs_shuffle *shuffle;
    for (size_t i = 0; i < news->n_revocations; i++) {
        struct instant revoked = {run, news->revocations[i]->clock};
        if (is_before(catalog->last_revocation, revoked))
            catalog->last_revocation = revoked;
        if ((shuffle = find_by_id(catalog, news->revocations[i]->shuffle)) &&
            is_before(shuffle->heard, revoked))
            shuffle->leased_until_ms = 0;
    }
    for (size_t i = 0; i < news->n_gone; i++)
        if ((shuffle = find_by_id(catalog, news->gone[i])))
            mark_gone(shuffle);
    catalog->lease_run = run;
    /* A little short of it, for clocks that run at slightly different rates. */
    catalog->leased_until_ms = heartbeat->sent_ms + news->lease_ms - news->lease_ms / 16;
}

#include "node/shuffles.h"

#include "model/plugins.h"
#include "store/holdings.h"
#include "write/writer.h"

static int check_may_see(const struct sfs_summary *summary, uid_t user, struct sfs_error *err)
{
    if (summary->is_private && user != 0 && user != summary->owner.user)
        return SFS_FAIL(err, EACCES, "the shuffle is private to user %u", summary->owner.user);
    return 0;
}

static int get_settings(struct sfs_shuffle *shuffle, struct sfs_settings *settings,
                        const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    SFS_TRY(sfs_shuffle_settings_text(shuffle, &summary, &text, wait, err));
    SFS_TRY(sfs_settings_apply(settings, sfs_buffer_slice(&text), err));
    sfs_settings_show_privacy(settings, summary.is_private);
    return 0;
}

int sfs_shuffle_print_settings(struct sfs_shuffle *shuffle, struct sfs_buffer *out,
                               const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_TRY(get_settings(shuffle, &settings, wait, err));
    sfs_settings_print(&settings, false, out);
    return sfs_buffer_check(out, err);
}

/* With a NULL `is_private`, either will do. */
static int check_same_shuffle(struct sfs_shuffle *shuffle, const struct sfs_settings *wanted,
                              const bool *is_private, struct sfs_owner caller,
                              const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    SFS_TRY(check_may_see(&summary, caller.user, err));
    if (is_private && *is_private != summary.is_private)
        return SFS_FAIL(err, EEXIST, "the shuffle exists, and is %s; chmod changes that",
                        *is_private ? "not private" : "private");
    SFS_AUTO_SETTINGS struct sfs_settings present;
    sfs_settings_init(&present);
    SFS_TRY(get_settings(shuffle, &present, wait, err));
    if (sfs_settings_compare(&present, wanted, err) < 0)
        return SFS_FAIL_WITHIN(err, "the shuffle exists with other settings");
    return 0;
}

/* While a cluster is being upgraded, settings that its older nodes can read keep their older
 * meaning, so that every node can work on the shuffle. So do those for a plug-in named "random". */
static bool needs_first_edition(struct sfs_catalog *catalog, const struct sfs_settings *settings)
{
    if (strcmp(settings->partitioner, "random") == 0)
        return sfs_plugins_find(SFS_PLUGIN_PARTITIONER, settings->partitioner) != NULL;
    return !sfs_membership_is_upgraded(sfs_catalog_membership(catalog));
}

static int print_new_settings(struct sfs_catalog *catalog, struct sfs_settings *settings,
                              struct sfs_buffer *text, struct sfs_error *err)
{
    if (!needs_first_edition(catalog, settings) || sfs_settings_have_field_options(settings) ||
        !sfs_settings_print_first_edition(settings, text)) {
        text->length = 0;
        sfs_settings_renew(settings);
        sfs_settings_print(settings, true, text);
    }
    SFS_TRY(sfs_buffer_check(text, err));
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_recipe_new(sfs_buffer_slice(text), err);
    return recipe ? sfs_writer_check_settings(&recipe->settings, err) : -1;
}

struct sfs_shuffle *sfs_shuffle_create(struct sfs_catalog *catalog, const char *name,
                                       struct sfs_slice given, struct sfs_owner owner, bool or_same,
                                       const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    if (sfs_settings_apply(&settings, given, err) < 0)
        return NULL;
    bool is_private = sfs_catalog_runtime(catalog)->makes_private;
    bool has_privacy = sfs_settings_take_privacy(&settings, &is_private);
    if (print_new_settings(catalog, &settings, &text, err) < 0 ||
        sfs_check_shuffle_name(name, err) < 0)
        return NULL;
    Sfs__Create create = {
        SFS_IS(create),     .name = (char *)name, .settings = sfs_field_of(sfs_buffer_slice(&text)),
        .user = owner.user, .group = owner.group, .is_private = is_private};
    SFS_ASKING(exchange, CREATE, create, &create);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle = NULL;
    if (sfs_exchange_identify(&exchange, err) < 0)
        return NULL;
    if (sfs_catalog_ask(catalog, &exchange, &shuffle, wait, err) == 0 ||
        (shuffle && or_same && exchange.refusal == SFS__REFUSAL_KIND__EXISTS &&
         check_same_shuffle(shuffle, &settings, has_privacy ? &is_private : NULL, owner, wait,
                            err) == 0))
        return SFS_TAKE(shuffle);
    return NULL;
}

int sfs_check_setting_lines(struct sfs_slice lines, struct sfs_error *err)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_TRY(sfs_settings_apply(&settings, lines, err));
    SFS_TRY(sfs_recipe_check_values(&settings, err));
    settings.map_side_combine = false;
    return sfs_writer_check_settings(&settings, err);
}

/* `text` holds the present settings, and gets the new ones. Returns whether `private` was set. */
static int merge_settings(struct sfs_buffer *text, struct sfs_slice lines, bool append_bounds,
                          bool *is_private, struct sfs_error *err)
{
    if (append_bounds)
        sfs_buffer_add(text, lines);
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_TRY(sfs_settings_apply(&settings, sfs_buffer_slice(text), err));
    if (!append_bounds)
        SFS_TRY(sfs_settings_apply(&settings, lines, err));
    bool has_privacy = sfs_settings_take_privacy(&settings, is_private);
    text->length = 0;
    sfs_settings_print(&settings, true, text);
    SFS_TRY(sfs_buffer_check(text, err));
    if (text->length > SFS_MAX_SETTINGS_TEXT)
        return SFS_FAIL(err, EFBIG, "the settings are longer than 32 MiB");
    return has_privacy;
}

int sfs_shuffle_configure(struct sfs_shuffle *shuffle, struct sfs_slice lines, bool append_bounds,
                          const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_TRY(sfs_check_setting_lines(lines, err));
    for (;;) {
        SFS_AUTO_BUFFER struct sfs_buffer text = {0};
        struct sfs_summary summary = sfs_shuffle_summary(shuffle);
        SFS_TRY(sfs_shuffle_settings_text(shuffle, &summary, &text, wait, err));
        bool is_private = false;
        int has_privacy = merge_settings(&text, lines, append_bounds, &is_private, err);
        SFS_TRY(has_privacy);
        Sfs__Privacy privacy = {SFS_IS(privacy), .is_private = is_private};
        Sfs__Configure configure = {
            SFS_IS(configure), .settings = sfs_field_of(sfs_buffer_slice(&text)),
            .replaces_version = summary.settings_version, .privacy = has_privacy ? &privacy : NULL};
        SFS_ASKING(exchange, CONFIGURE, configure, &configure);
        SFS_TRY(sfs_exchange_identify(&exchange, err));
        int result = sfs_shuffle_ask(shuffle, &exchange, wait, err);
        if (exchange.refusal != SFS__REFUSAL_KIND__SETTINGS_CHANGED)
            return result;
        SFS_TRY(sfs_wait_check(wait, "the settings to stop changing", err));
    }
}

int sfs_shuffle_set_privacy(struct sfs_shuffle *shuffle, bool is_private,
                            const struct sfs_wait *wait, struct sfs_error *err)
{
    Sfs__Privacy privacy = {SFS_IS(privacy), .is_private = is_private};
    SFS_ASKING(exchange, SET_PRIVACY, set_privacy, &privacy);
    return sfs_exchange_identify(&exchange, err) ?: sfs_shuffle_ask(shuffle, &exchange, wait, err);
}

int sfs_shuffle_check_may_see(struct sfs_shuffle *shuffle, uid_t user, const struct sfs_wait *wait,
                              struct sfs_error *err)
{
    if (user == 0 || user == sfs_shuffle_summary(shuffle).owner.user)
        return 0;
    /* Without a lease, it may have been made private on another node. */
    if (!sfs_shuffle_is_leased(shuffle))
        SFS_TRY(sfs_shuffle_refresh(shuffle, wait, err));
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    return check_may_see(&summary, user, err);
}

int sfs_shuffle_settle(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                       struct sfs_exchange *exchange, const struct sfs_wait *caller,
                       struct sfs_error *err)
{
    struct sfs_close_filter own = {sfs_shuffle_id(shuffle)};
    int64_t began_ms = sfs_now_ms();
    SFS_TRY(sfs_attempts_settle(attempts, own, caller, err));
    struct sfs_wait wait = *caller;
    wait.deadline_ms += sfs_now_ms() - began_ms;
    Sfs__Settle settle = {SFS_IS(settle)};
    SFS_ASKING(look, LOOK, look, &(Sfs__Look){SFS_IS(look)});
    exchange = exchange ?: &look;
    exchange->request.settle = &settle;
    int result = sfs_shuffle_ask(shuffle, exchange, &wait, err);
    exchange->request.settle = NULL;
    return result;
}

static bool is_ready(struct sfs_summary summary)
{
    return summary.complete && summary.lost == 0;
}

int sfs_shuffle_settle_partitions(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                                  const struct sfs_wait *wait, struct sfs_error *err)
{
    if (sfs_shuffle_is_leased(shuffle) && is_ready(sfs_shuffle_summary(shuffle)))
        return 0;
    return sfs_shuffle_settle(attempts, shuffle, NULL, wait, err);
}

int sfs_map_settle(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle, const char *name,
                   struct sfs_map_facts *facts, const struct sfs_wait *caller,
                   struct sfs_error *err)
{
    struct sfs_close_filter own = {sfs_shuffle_id(shuffle), name};
    int64_t began_ms = sfs_now_ms();
    SFS_TRY(sfs_attempts_settle(attempts, own, caller, err));
    struct sfs_wait wait = *caller;
    wait.deadline_ms += sfs_now_ms() - began_ms;
    return sfs_map_ask(shuffle, name, true, facts, &wait, err);
}

int sfs_map_look_up(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle, const char *name,
                    struct sfs_map_facts *facts, const struct sfs_wait *wait, struct sfs_error *err)
{
    return sfs_map_recall_leased(shuffle, name, facts)
               ? 0
               : sfs_map_settle(attempts, shuffle, name, facts, wait, err);
}

static bool is_past(void *limit)
{
    const struct sfs_wait *wait = limit;
    return sfs_now_ms() >= wait->deadline_ms || sfs_wait_cancelled(wait);
}

int sfs_shuffle_await(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                      int64_t deadline_ms, const struct sfs_wait *caller, struct sfs_error *err)
{
    /* Even with no time to wait, the first look is allowed to finish. */
    struct sfs_wait limit = *caller;
    limit.deadline_ms = MAX(deadline_ms, sfs_now_ms() + SFS_BRIEF_WAIT_MS);
    for (bool is_first = true;; is_first = false, limit.deadline_ms = deadline_ms) {
        struct sfs_wait wait = {sfs_now_ms() + attempts->runtime->timeout_ms, is_past, &limit,
                                true};
        sfs_usage_touch(sfs_shuffle_usage(shuffle));
        Sfs__Look look = {SFS_IS(look), .until_ready = !is_first};
        SFS_ASKING(exchange, LOOK, look, &look);
        int result = is_first ? sfs_shuffle_settle(attempts, shuffle, &exchange, &wait, err)
                              : sfs_shuffle_ask(shuffle, &exchange, &wait, err);
        if (result == 0 && is_ready(sfs_summary_of(exchange.reply)))
            return 0;
        if (result < 0 && err->code != EINTR)
            return -1;
        if (sfs_wait_cancelled(caller))
            return SFS_FAIL(err, EINTR, "interrupted");
        if (sfs_now_ms() >= deadline_ms)
            return SFS_FAIL(err, ETIMEDOUT, "timed out");
    }
}

/* The tracker knows of every attempt but these. */
static int refuse_draft_with_records(void *context, const struct sfs_entry *entry, const char *name,
                                     const char *failure, struct sfs_error *err)
{
    (void)context, (void)failure;
    if (entry->kind == SFS_DRAFT && entry->size > 0)
        return SFS_FAIL(err, EBUSY, "this node holds the draft '%s'; commit or remove it", name);
    return 0;
}

int sfs_shuffle_seal(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_error held;
    if (sfs_registry_list(&attempts->registry, sfs_shuffle_id(shuffle), refuse_draft_with_records,
                          NULL, &held) < 0) {
        SFS_TRY(sfs_shuffle_refresh(shuffle, wait, err));
        if (sfs_shuffle_summary(shuffle).sealed)
            return 0;
        *err = held;
        return -1;
    }
    SFS_ASKING(exchange, SEAL, seal, SFS_NOTHING);
    SFS_TRY(sfs_exchange_identify(&exchange, err));
    SFS_TRY(sfs_shuffle_settle(attempts, shuffle, &exchange, wait, err));
    sfs_shuffle_withdraw_error(shuffle, sfs_topic(SFS_TOPIC_SEAL));
    return 0;
}

int sfs_shuffle_unseal(struct sfs_shuffle *shuffle, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    SFS_ASKING(exchange, UNSEAL, unseal, SFS_NOTHING);
    return sfs_exchange_identify(&exchange, err) ?: sfs_shuffle_ask(shuffle, &exchange, wait, err);
}

/* The reconciler would too, but the space should be free when `rm` returns. */
static void delete_if_idle(struct sfs_store *store, uint64_t attempt)
{
    struct sfs_holding holding;
    if (sfs_holding_find(store, attempt, &holding) && !holding.pending)
        sfs_holding_drop(store, attempt, NULL);
}

int sfs_shuffle_remove_map(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                           const char *name, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_entry_filter begun_so_far = {sfs_shuffle_id(shuffle), name,
                                            attempts->registry.last_serial};
    struct sfs_map_facts before = {0};
    if (!sfs_is_draft_name(name)) {
        (void)sfs_map_recall(shuffle, name, &before);
        Sfs__RemoveMap remove = {SFS_IS(remove_map), .map = (char *)name};
        SFS_ASKING(exchange, REMOVE_MAP, remove_map, &remove);
        SFS_TRY(sfs_exchange_identify(&exchange, err));
        /* If it is gone already, another node has removed it, perhaps from under a writer here. */
        if (sfs_shuffle_ask(shuffle, &exchange, wait, err) < 0 && err->code != ENOENT)
            return -1;
    }
    sfs_attempts_abort(attempts, begun_so_far);
    sfs_shuffle_withdraw_error(shuffle, sfs_topic(name));
    for (size_t i = 0; before.committed && i < before.map.copy_count; i++)
        if (before.map.copies[i].node == attempts->runtime->self)
            delete_if_idle(attempts->runtime->store, before.map.copies[i].attempt);
    return 0;
}

static int refuse_any(void *context, const struct sfs_entry *entry, const char *name,
                      const char *failure, struct sfs_error *err)
{
    (void)context, (void)failure;
    return SFS_FAIL(err, ENOTEMPTY, "this node holds the %s '%s'; commit or remove it",
                    sfs_entry_is_draft(entry) ? "draft" : "unfinished map", name);
}

void sfs_shuffle_retire(struct sfs_attempts *attempts, uint64_t shuffle)
{
    const struct sfs_runtime *runtime = attempts->runtime;
    sfs_attempts_abort(attempts, (struct sfs_entry_filter){shuffle});
    sfs_cache_drop_all(runtime->memory, shuffle, 0);
    sfs_cache_drop_all(runtime->disk, shuffle, 0);
}

int sfs_shuffle_remove(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                       bool only_if_empty, const struct sfs_wait *wait, struct sfs_error *err)
{
    uint64_t id = sfs_shuffle_id(shuffle);
    if (only_if_empty) {
        SFS_TRY(sfs_shuffle_settle(attempts, shuffle, NULL, wait, err));
        SFS_TRY(sfs_registry_list(&attempts->registry, id, refuse_any, NULL, err));
    }
    Sfs__Remove remove = {SFS_IS(remove), .only_if_empty = only_if_empty};
    SFS_ASKING(exchange, REMOVE, remove, &remove);
    struct sfs_wait renewed = sfs_runtime_wait(attempts->runtime, wait);
    /* The reply to a removal has no summary, so success too says that the shuffle is gone. */
    if (sfs_shuffle_ask(shuffle, &exchange, &renewed, err) < 0 && !sfs_shuffle_is_gone(shuffle))
        return -1;
    sfs_shuffle_retire(attempts, id);
    size_t count;
    struct sfs_error ignored; /* the reconciler does it then */
    SFS_AUTO_FREE struct sfs_holding *held =
        sfs_holdings_copy(attempts->runtime->store, id, &count, &ignored);
    for (size_t i = 0; held && i < count; i++)
        delete_if_idle(attempts->runtime->store, held[i].attempt);
    return 0;
}

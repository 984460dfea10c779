#include "node/attempt/begin.h"

#include "node/facts.h"

int sfs_attempt_register(struct sfs_attempt *attempt, struct sfs_verdict *verdict,
                         const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_entry *entry = &attempt->entry;
    Sfs__Begin begin = {SFS_IS(begin),
                        .map = attempt->map,
                        .attempt = entry->id,
                        .settings_version = attempt->settings_version,
                        .even_if_committed = entry->kind != SFS_ON_CLOSE,
                        .commits_on_close = entry->kind == SFS_ON_CLOSE};
    /* Before the tracker hears of it, or a heartbeat would take it for abandoned. */
    entry->is_registered = true;
    if (sfs_register_attempt(entry->shuffle, begin, verdict, wait, err) == 0)
        return 0;
    entry->is_registered = !verdict->answered;
    return -1;
}

static int check_may_write(const struct sfs_attempt *attempt, const struct sfs_recipe *recipe,
                           struct sfs_error *err)
{
    if (!attempt->attempts->runtime->can_hold_maps)
        return SFS_FAIL(err, EROFS,
                        "this node can only read: without --listen no peer could fetch its maps");
    if (attempt->attempts->runtime->duty != SFS__DUTY__SERVING)
        return SFS_FAIL(err, EROFS, "this node is being drained, and takes no new maps");
    if (recipe->settings.tier == SFS_TIER_OBJECT && !attempt->attempts->runtime->bucket)
        return SFS_FAIL(err, EINVAL,
                        "tier=object needs a node that is mounted with --object-store");
    if (recipe->settings.format == SFS_FILES && !attempt->folder)
        return SFS_FAIL(err, EPERM,
                        "format=files takes folders, not single files: write "
                        "map/NAME.tmp/ANYNAME=R/FILE, and rename NAME.tmp to NAME");
    if (attempt->entry.kind == SFS_ON_CLOSE && recipe->settings.commit == SFS_COMMIT_RENAME)
        return SFS_FAIL(err, EPERM, "commit=rename: write to '%s.tmp' and rename that",
                        attempt->map);
    return sfs_writer_check_settings(&recipe->settings, err);
}

struct sfs_writer_options sfs_attempt_writer_options(struct sfs_attempt *attempt,
                                                     struct sfs_recipe *recipe)
{
    const struct sfs_runtime *runtime = attempt->attempts->runtime;
    return (struct sfs_writer_options){recipe,
                                       runtime->store,
                                       &attempt->footprint,
                                       runtime->workers,
                                       sfs_shuffle_id(attempt->entry.shuffle),
                                       attempt->entry.id,
                                       attempt->map};
}

static int try_start(struct sfs_attempt *attempt, struct sfs_verdict *verdict,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_shuffle *shuffle = attempt->entry.shuffle;
    *verdict = (struct sfs_verdict){0};
    if (!sfs_shuffle_is_leased(shuffle) && !sfs_shuffle_summary(shuffle).settings_fixed)
        SFS_TRY(sfs_shuffle_refresh(shuffle, wait, err));
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_shuffle_recipe(shuffle, &summary, wait, err);
    if (!recipe || check_may_write(attempt, recipe, err) < 0)
        return -1;
    attempt->settings_version = summary.settings_version;
    attempt->sync = recipe->settings.sync;
    attempt->needs_object = recipe->settings.tier == SFS_TIER_OBJECT;
    attempt->footprint.payer.quota = recipe->settings.quota;
    attempt->replicas = recipe->settings.replicas;
    if (attempt->map[0])
        SFS_TRY(sfs_attempt_register(attempt, verdict, wait, err));
    else if (!summary.settings_fixed)
        SFS_TRY(sfs_register_settings_fixed(shuffle, summary.settings_version, verdict, wait, err));
    if (sfs_shuffle_is_gone(shuffle))
        return SFS_FAIL(err, ENOENT, "the shuffle has been removed");
    struct sfs_writer_options options = sfs_attempt_writer_options(attempt, recipe);
    if (!attempt->folder && !(attempt->writer = sfs_writer_new(&options, err)))
        return -1;
    sfs_usage_begin(sfs_shuffle_usage(shuffle));
    attempt->uses_shuffle = true;
    return 0;
}

static int start(struct sfs_attempt *attempt, const char *name, const struct sfs_wait *wait,
                 struct sfs_error *err)
{
    struct sfs_attempts *attempts = attempt->attempts;
    SFS_TRY(sfs_registry_add(&attempts->registry, &attempt->entry, name, err));
    if (attempt->entry.kind == SFS_ON_CLOSE)
        SFS_TRY(sfs_closes_add(&attempts->closes, &attempt->closable, err));
    for (struct sfs_verdict verdict; try_start(attempt, &verdict, wait, err) < 0;)
        if (verdict.refusal != SFS__REFUSAL_KIND__SETTINGS_CHANGED ||
            sfs_wait_check(wait, "the settings to stop changing", err) < 0)
            return -1;
    sfs_closes_note_announced(&attempts->closes, &attempt->closable, 0);
    return 0;
}

static struct sfs_attempt *new_attempt(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                                       enum sfs_attempt_kind kind, uint64_t id,
                                       struct sfs_error *err)
{
    struct sfs_attempt *attempt = sfs_calloc(1, sizeof *attempt, err);
    if (!attempt)
        return NULL;
    *attempt = (struct sfs_attempt){{sfs_shuffle_retain(shuffle), id, id, kind, 1},
                                    attempts,
                                    {id, sfs_shuffle_id(shuffle), attempt->map},
                                    sfs_wall_ns(),
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER,
                                    .state = SFS_STARTING};
    struct sfs_store *store = attempts->runtime->store;
    struct sfs_payer payer = {sfs_shuffle_id(shuffle), sfs_shuffle_summary(shuffle).owner.user};
    if (store)
        sfs_footprint_init(&attempt->footprint, store->quotas, &store->disks, payer);
    return attempt;
}

static int make_folder(struct sfs_attempt *draft, struct sfs_error *err)
{
    draft->entry.is_folder = true;
    draft->folder = sfs_draft_folder_new(draft->attempts->runtime->store, draft->entry.id,
                                         &draft->footprint.scratch, err);
    return draft->folder ? 0 : -1;
}

struct sfs_attempt *sfs_attempt_begin(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                                      struct sfs_attempt_options options,
                                      const struct sfs_wait *caller, struct sfs_error *err)
{
    const char *map = options.kind == SFS_NAMED_DRAFT ? options.map
                      : options.kind == SFS_DRAFT     ? NULL
                                                      : options.name;
    if (map && sfs_check_map_name(map, err) < 0)
        return NULL;
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt =
        new_attempt(attempts, shuffle, options.kind, ++attempts->last_id, err);
    if (!attempt || (options.is_folder && make_folder(attempt, err) < 0))
        return NULL;
    struct sfs_entry *entry = &attempt->entry;
    struct sfs_entry_filter namesakes = {sfs_shuffle_id(shuffle), options.name, .except = entry};
    SFS_AUTO_ATTEMPT struct sfs_attempt *replaced =
        sfs_entry_is_draft(entry) ? sfs_attempts_find(attempts, namesakes) : NULL;
    if (replaced && (replaced->folder || attempt->folder) && !replaced->entry.is_hidden) {
        sfs_error_set(err, EEXIST, "there is a draft '%s'", options.name);
        return NULL;
    }
    if (replaced && !attempt->folder)
        entry->file_id = replaced->entry.file_id;
    sfs_name_copy(attempt->map, map ?: "");
    struct sfs_wait wait = sfs_runtime_wait(attempts->runtime, caller);
    if (start(attempt, options.name, &wait, err) < 0) {
        (void)sfs_attempt_give_up(attempt, err->message, &wait);
        sfs_attempt_unlist(attempt);
        sfs_attempt_hand_back(attempt, SFS_FAILED, err);
        return NULL;
    }
    sfs_attempt_hand_back(attempt, SFS_WRITING, NULL);
    namesakes.newest = entry->serial;
    if (sfs_entry_is_draft(entry))
        sfs_attempts_abort(attempts, namesakes);
    return SFS_TAKE(attempt);
}

int sfs_attempt_recover(struct sfs_attempts *attempts, struct sfs_shuffle *shuffle,
                        struct sfs_draft_mark mark, struct sfs_error *err)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft =
        new_attempt(attempts, shuffle, SFS_DRAFT, mark.attempt, err);
    if (!draft || (mark.is_folder && make_folder(draft, err) < 0))
        return -1;
    draft->state = SFS_FAILED;
    draft->is_marked = true;
    draft->entry.is_hidden = !mark.is_folder;
    sfs_error_set(&draft->ending, EIO,
                  "the daemon restarted, and the draft's %s, and write it from its beginning",
                  mark.is_folder ? "files were lost; remove it"
                                 : "records were lost; truncate or remove it");
    SFS_TRY(sfs_registry_add(&attempts->registry, &draft->entry, mark.name, err));
    sfs_registry_note_failure(&attempts->registry, &draft->entry, draft->ending.message);
    return 0;
}

void sfs_attempt_reveal(struct sfs_attempt *draft)
{
    draft->entry.is_hidden = false;
}

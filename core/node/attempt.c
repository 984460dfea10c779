/* STARTING -> WRITING -> COMMITTING -> COMMITTED, and from any but the last to FAILED or ABORTED. A
 * draft also goes back from COMMITTING: to WRITING if its files were not finished yet, else to
 * FINISHED.
 *
 * The thread that starts it, or takes it out of WRITING or FINISHED, owns the writer and the
 * registration from then on, so it needs no lock while it uses the disk or asks the tracker. */
#include "node/attempt.h"

#include "base/log.h"
#include "node/facts.h"
#include "node/registration.h"
#include "write/folder_input.h"

#include <inttypes.h>

enum { MOST_COMMIT_TRIES = 5 };

struct sfs_attempt {
    struct sfs_entry entry;
    struct sfs_attempts *attempts;
    struct sfs_closable closable;
    _Atomic uint64_t modified_ns;
    atomic_bool likely_to_fail;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic enum sfs_attempt_state state;
    struct sfs_error ending; /* why it takes no more bytes */
    bool missed_bytes;       /* that came while it was committing */
    bool header_checked, is_marked;
    struct sfs_draft_folder *folder; /* NULL unless it is one; never changed while COMMITTING */

    struct sfs_writer *writer; /* a folder has none until it commits */
    bool uses_shuffle;
    uint64_t settings_version;
    char map[SFS_NAME_SIZE]; /* empty while a plain draft has none */
    bool in_doubt;           /* it may have committed */
    bool sync;
    size_t replicas;
    char *warnings;
};

static struct sfs_attempt *attempt_of(struct sfs_entry *entry)
{
    return entry ? SFS_CONTAINER(entry, struct sfs_attempt, entry) : NULL;
}

struct sfs_attempt *sfs_attempt_retain(struct sfs_attempt *attempt)
{
    attempt->entry.references++;
    return attempt;
}

void sfs_attempt_release(struct sfs_attempt *attempt)
{
    if (--attempt->entry.references > 0)
        return;
    sfs_shuffle_release(attempt->entry.shuffle);
    sfs_draft_folder_free(attempt->folder);
    free(attempt->warnings);
    free(attempt);
}

struct sfs_attempt *sfs_attempts_find(struct sfs_attempts *attempts, struct sfs_entry_filter filter)
{
    return attempt_of(sfs_registry_find(&attempts->registry, filter));
}

const struct sfs_entry *sfs_attempt_entry(const struct sfs_attempt *attempt)
{
    return &attempt->entry;
}

enum sfs_attempt_state sfs_attempt_state(const struct sfs_attempt *attempt)
{
    return attempt->state;
}

uint64_t sfs_attempt_size(const struct sfs_attempt *attempt)
{
    return attempt->entry.size;
}

uint64_t sfs_attempt_modified_ns(const struct sfs_attempt *attempt)
{
    return attempt->modified_ns;
}

bool sfs_attempt_is_likely_to_fail(const struct sfs_attempt *attempt)
{
    return attempt->likely_to_fail;
}

bool sfs_attempt_name(struct sfs_attempt *attempt, char name[SFS_NAME_SIZE])
{
    return sfs_registry_name(&attempt->attempts->registry, &attempt->entry, name);
}

const char *sfs_attempt_warnings(const struct sfs_attempt *attempt)
{
    return attempt->state == SFS_COMMITTED && attempt->warnings ? attempt->warnings : "";
}

int sfs_attempt_check(struct sfs_attempt *attempt, struct sfs_error *err)
{
    SFS_LOCKED(&attempt->lock);
    if (attempt->state != SFS_FAILED && attempt->state != SFS_ABORTED)
        return 0;
    *err = attempt->ending;
    return -1;
}

/* Changing state */

static bool is_live(enum sfs_attempt_state state)
{
    return state == SFS_WRITING || state == SFS_FINISHED;
}

static bool is_owned(enum sfs_attempt_state state)
{
    return state == SFS_STARTING || state == SFS_COMMITTING;
}

/* Waits out another thread's start or commit. If the attempt is still live then, it goes to `next`,
 * and the caller owns it. Returns the state that it was in. `wait` may be NULL. */
static enum sfs_attempt_state claim(struct sfs_attempt *attempt, enum sfs_attempt_state next,
                                    const struct sfs_error *why, const struct sfs_wait *wait)
{
    SFS_LOCKED(&attempt->lock);
    if (is_owned(attempt->state) && wait && wait->before_waiting)
        wait->before_waiting();
    while (is_owned(attempt->state))
        pthread_cond_wait(&attempt->changed, &attempt->lock);
    enum sfs_attempt_state state = attempt->state;
    if (is_live(state))
        attempt->state = next;
    if (is_live(state) && why)
        attempt->ending = *why;
    return state;
}

/* Ends STARTING or COMMITTING. */
static void hand_back(struct sfs_attempt *attempt, enum sfs_attempt_state next,
                      const struct sfs_error *why)
{
    SFS_LOCKED(&attempt->lock);
    attempt->state = next;
    if (why)
        attempt->ending = *why;
    pthread_cond_broadcast(&attempt->changed);
}

static void close_writer(struct sfs_attempt *attempt, bool keep)
{
    sfs_writer_close(SFS_TAKE(attempt->writer), keep);
    if (attempt->uses_shuffle)
        sfs_usage_end(sfs_shuffle_usage(attempt->entry.shuffle));
    attempt->uses_shuffle = false;
}

/* Returns whether the tracker has heard. If not, a heartbeat tells it that nobody writes this. */
static bool deregister(struct sfs_attempt *attempt, const char *failure,
                       const struct sfs_wait *caller)
{
    struct sfs_entry *entry = &attempt->entry;
    struct sfs_wait wait = sfs_brief_wait(caller);
    wait.cancelled = NULL;
    struct sfs_error ignored;
    bool heard =
        entry->is_registered && !sfs_shuffle_is_gone(entry->shuffle) &&
        sfs_register_end(entry->shuffle,
                         (Sfs__End){SFS_IS(end), .attempt = entry->id, .failure = (char *)failure,
                                    .spills = atomic_exchange(&entry->spills, 0)},
                         &wait, &ignored) == 0;
    entry->is_registered = false;
    return heard;
}

/* Files that may have been committed are left for the reconciler, which asks the tracker. */
static bool give_up(struct sfs_attempt *attempt, const char *failure, const struct sfs_wait *wait)
{
    close_writer(attempt, attempt->in_doubt);
    bool heard = deregister(attempt, failure, wait);
    if (attempt->in_doubt)
        sfs_runtime_request_reconciling(attempt->attempts->runtime);
    return heard;
}

static void unlist(struct sfs_attempt *attempt)
{
    sfs_registry_remove(&attempt->attempts->registry, &attempt->entry);
    sfs_closes_remove(&attempt->attempts->closes, &attempt->closable);
    if (!attempt->folder)
        return;
    SFS_LOCKED(&attempt->lock);
    sfs_draft_folder_clear(attempt->folder);
}

/* For one that has committed or been removed, of which there is nothing more to tell. */
static void unlist_and_unmark(struct sfs_attempt *attempt)
{
    char name[SFS_NAME_SIZE];
    if (sfs_attempt_name(attempt, name) && sfs_entry_is_draft(&attempt->entry))
        sfs_shuffle_withdraw_error(attempt->entry.shuffle, sfs_topic(name));
    unlist(attempt);
    SFS_LOCKED(&attempt->lock);
    if (attempt->is_marked)
        sfs_draft_mark_remove(attempt->attempts->runtime->store->root_fd,
                              sfs_shuffle_id(attempt->entry.shuffle), attempt->entry.id);
    attempt->is_marked = false;
}

/* The caller owns the attempt, and has made it FAILED. */
static int wind_up_failure(struct sfs_attempt *attempt, const struct sfs_error *why,
                           const struct sfs_wait *wait)
{
    struct sfs_entry *entry = &attempt->entry;
    char name[SFS_NAME_SIZE];
    if (attempt->map[0])
        sfs_name_copy(name, attempt->map);
    else
        (void)sfs_attempt_name(attempt, name);
    attempt->attempts->runtime->failed_attempts++;
    sfs_registry_note_failure(&attempt->attempts->registry, entry, why->message);
    struct sfs_error named = *why;
    sfs_error_prefix(&named, "map '%s'", name);
    sfs_shuffle_note_error(entry->shuffle, sfs_topic(name), &named);
    /* The tracker's word of it ends when a retry on any node succeeds, which this one's cannot. */
    if (give_up(attempt, why->message, wait))
        sfs_shuffle_withdraw_error(entry->shuffle, sfs_topic(name));
    if (!sfs_entry_is_draft(entry))
        unlist(attempt);
    return -1;
}

void sfs_attempt_fail(struct sfs_attempt *attempt, const struct sfs_error *why,
                      const struct sfs_wait *wait)
{
    if (is_live(claim(attempt, SFS_FAILED, why, wait)))
        (void)wind_up_failure(attempt, why, wait);
}

static enum sfs_attempt_state claim_to_abort(struct sfs_attempt *attempt,
                                             const struct sfs_wait *wait)
{
    struct sfs_error why;
    sfs_error_set(&why, ESTALE, "the map was removed or replaced while it was being written");
    return claim(attempt, SFS_ABORTED, &why, wait);
}

void sfs_attempt_abort(struct sfs_attempt *attempt, const struct sfs_wait *wait)
{
    enum sfs_attempt_state state = claim_to_abort(attempt, wait);
    if (is_live(state))
        (void)give_up(attempt, "", wait);
    /* Another thread is winding up a failed map, and readers must wait until it has. */
    if (is_live(state) || sfs_entry_is_draft(&attempt->entry))
        unlist_and_unmark(attempt);
    else
        sfs_registry_remove(&attempt->attempts->registry, &attempt->entry);
}

void sfs_attempts_abort(struct sfs_attempts *attempts, struct sfs_entry_filter filter)
{
    for (struct sfs_entry *entry; (entry = sfs_registry_find(&attempts->registry, filter));) {
        SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = attempt_of(entry);
        sfs_attempt_abort(attempt, NULL);
    }
}

void sfs_attempts_abandon(struct sfs_attempts *attempts)
{
    struct sfs_entry_filter all = {0};
    for (struct sfs_entry *entry; (entry = sfs_registry_find(&attempts->registry, all));) {
        SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = attempt_of(entry);
        if (is_live(claim_to_abort(attempt, NULL)))
            close_writer(attempt, attempt->in_doubt);
        unlist(attempt);
    }
}

/* Beginning */

static int register_attempt(struct sfs_attempt *attempt, struct sfs_verdict *verdict,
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
    if (recipe->settings.format == SFS_FILES && !attempt->folder)
        return SFS_FAIL(err, EPERM,
                        "format=files takes folders, not single files: write "
                        "map/NAME.tmp/ANYNAME=R/FILE, and rename NAME.tmp to NAME");
    if (attempt->entry.kind == SFS_ON_CLOSE && recipe->settings.commit == SFS_COMMIT_RENAME)
        return SFS_FAIL(err, EPERM, "commit=rename: write to '%s.tmp' and rename that",
                        attempt->map);
    return sfs_writer_check_settings(&recipe->settings, err);
}

static struct sfs_writer_options writer_options(const struct sfs_attempt *attempt,
                                                struct sfs_recipe *recipe)
{
    const struct sfs_runtime *runtime = attempt->attempts->runtime;
    return (struct sfs_writer_options){recipe,
                                       runtime->store,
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
    attempt->replicas = recipe->settings.replicas;
    if (attempt->map[0])
        SFS_TRY(register_attempt(attempt, verdict, wait, err));
    else if (!summary.settings_fixed)
        SFS_TRY(sfs_register_settings_fixed(shuffle, summary.settings_version, verdict, wait, err));
    if (sfs_shuffle_is_gone(shuffle))
        return SFS_FAIL(err, ENOENT, "the shuffle has been removed");
    struct sfs_writer_options options = writer_options(attempt, recipe);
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
    if (attempt)
        *attempt = (struct sfs_attempt){{sfs_shuffle_retain(shuffle), id, id, kind, 1},
                                        attempts,
                                        {id, sfs_shuffle_id(shuffle), attempt->map},
                                        sfs_wall_ns(),
                                        .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .changed = PTHREAD_COND_INITIALIZER,
                                        .state = SFS_STARTING};
    return attempt;
}

static int make_folder(struct sfs_attempt *draft, struct sfs_error *err)
{
    draft->entry.is_folder = true;
    draft->folder = sfs_draft_folder_new(draft->attempts->runtime->store, draft->entry.id, err);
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
        (void)give_up(attempt, err->message, &wait);
        unlist(attempt);
        hand_back(attempt, SFS_FAILED, err);
        return NULL;
    }
    hand_back(attempt, SFS_WRITING, NULL);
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

/* Writing */

/* Needs the lock. */
static int mark(struct sfs_attempt *attempt, const char *name, struct sfs_error *err)
{
    struct sfs_draft_mark mark = {sfs_shuffle_id(attempt->entry.shuffle), attempt->entry.id, name,
                                  attempt->entry.is_folder};
    SFS_TRY(sfs_draft_mark_set(attempt->attempts->runtime->store->root_fd, mark, err));
    attempt->attempts->has_new_marks = attempt->is_marked = true;
    return 0;
}

int sfs_attempt_rename(struct sfs_attempt *attempt, const char *name, struct sfs_error *err)
{
    struct sfs_entry *entry = &attempt->entry;
    sfs_attempts_abort(attempt->attempts,
                       (struct sfs_entry_filter){sfs_shuffle_id(entry->shuffle), name, 0, entry});
    SFS_LOCKED(&attempt->lock);
    if (attempt->is_marked)
        SFS_TRY(mark(attempt, name, err));
    sfs_registry_rename(&attempt->attempts->registry, entry, name);
    return 0;
}

/* The tracker has the last word, but by then the writer's `close` has returned. */
static int check_header(struct sfs_shuffle *shuffle, uint64_t fingerprint,
                        const struct sfs_wait *caller, struct sfs_error *err)
{
    bool is_leased = sfs_shuffle_is_leased(shuffle);
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    if (summary.header_fingerprint == fingerprint || (is_leased && !summary.header_fingerprint))
        return 0;
    struct sfs_wait wait = sfs_brief_wait(caller);
    struct sfs_error unknown;
    SFS_AUTO_BUFFER struct sfs_buffer line = {0};
    if (sfs_shuffle_refresh(shuffle, &wait, &unknown) < 0)
        return 0;
    summary = sfs_shuffle_summary(shuffle);
    if (sfs_shuffle_header_line(shuffle, &summary, &line, &wait, &unknown) < 0)
        return 0;
    Sfs__Header header = {.line = sfs_field_of(sfs_buffer_slice(&line)),
                          .fingerprint = summary.header_fingerprint};
    return sfs_check_header_fits(&header, fingerprint, err);
}

int sfs_attempt_count_bytes(struct sfs_attempt *attempt, uint64_t count, struct sfs_error *err)
{
    /* Even bytes that are refused make it a draft with something to lose. */
    attempt->entry.size += count;
    attempt->modified_ns = sfs_wall_ns();
    attempt->attempts->runtime->written_bytes += count;
    char name[SFS_NAME_SIZE];
    if (attempt->entry.kind == SFS_DRAFT && !attempt->is_marked && sfs_attempt_name(attempt, name))
        return mark(attempt, name, err);
    return 0;
}

/* Needs the lock. */
static int feed_writer(struct sfs_attempt *attempt, uint64_t offset, struct sfs_slice bytes,
                       struct sfs_error *err)
{
    struct sfs_entry *entry = &attempt->entry;
    if (offset != SFS_APPEND && offset != entry->size)
        return SFS_FAIL(err, EINVAL,
                        "a write at byte %" PRIu64 " follows %" PRIu64
                        " bytes; maps are written in sequence",
                        offset, (uint64_t)entry->size);
    SFS_TRY(sfs_attempt_count_bytes(attempt, bytes.length, err));
    int result = sfs_writer_write(attempt->writer, bytes, err);
    entry->spills = sfs_writer_spills(attempt->writer);
    return result;
}

int sfs_attempt_write(struct sfs_attempt *attempt, uint64_t offset, struct sfs_slice bytes,
                      const struct sfs_wait *wait, struct sfs_error *err)
{
    if (attempt->folder)
        return SFS_FAIL(err, EISDIR, "the draft is a folder");
    uint64_t fingerprint = 0;
    {
        SFS_LOCKED(&attempt->lock);
        /* Another process can find a draft while its maker still waits to fix the settings. */
        while (attempt->state == SFS_STARTING)
            pthread_cond_wait(&attempt->changed, &attempt->lock);
        if (attempt->state == SFS_COMMITTING) {
            attempt->missed_bytes = true;
            return SFS_FAIL(err, EEXIST, "the draft is being committed");
        }
        if (!is_live(attempt->state)) {
            *err = attempt->ending;
            return -1;
        }
        if (feed_writer(attempt, offset, bytes, err) == 0) {
            fingerprint =
                attempt->header_checked ? 0 : sfs_writer_header_fingerprint(attempt->writer);
            attempt->header_checked |= fingerprint != 0;
            if (!fingerprint)
                return 0;
        } else {
            attempt->state = SFS_FAILED;
            attempt->ending = *err;
        }
    }
    if (!fingerprint)
        return wind_up_failure(attempt, err, wait);
    if (check_header(attempt->entry.shuffle, fingerprint, wait, err) == 0)
        return 0;
    sfs_attempt_fail(attempt, err, wait);
    return -1;
}

/* Needs the lock, and may drop it meanwhile. */
static int check_may_change(struct sfs_attempt *attempt, enum sfs_folder_use use,
                            const struct sfs_wait *wait, struct sfs_error *err)
{
    while (attempt->state == SFS_STARTING)
        pthread_cond_wait(&attempt->changed, &attempt->lock);
    /* Its map has been made, and another rename would commit that and not what is here by then. */
    while (attempt->state == SFS_FINISHED) {
        struct sfs_error why;
        sfs_error_set(&why, EBUSY,
                      "it was changed after a rename that did not go through; remove it");
        pthread_mutex_unlock(&attempt->lock);
        sfs_attempt_fail(attempt, &why, wait);
        pthread_mutex_lock(&attempt->lock);
    }
    if (attempt->state == SFS_COMMITTING) {
        attempt->missed_bytes |= use == SFS_TO_CHANGE;
        return SFS_FAIL(err, EBUSY, "the draft is being committed");
    }
    if (attempt->state == SFS_WRITING || (attempt->state == SFS_FAILED && use == SFS_TO_REMOVE))
        return 0;
    *err = attempt->ending;
    return -1;
}

struct sfs_draft_folder *sfs_attempt_lock_folder(struct sfs_attempt *attempt,
                                                 enum sfs_folder_use use,
                                                 const struct sfs_wait *wait, struct sfs_error *err)
{
    pthread_mutex_lock(&attempt->lock);
    if (use == SFS_TO_READ || check_may_change(attempt, use, wait, err) == 0)
        return attempt->folder;
    pthread_mutex_unlock(&attempt->lock);
    return NULL;
}

void sfs_attempt_unlock_folder(struct sfs_attempt *attempt)
{
    pthread_mutex_unlock(&attempt->lock);
}

/* Closing */

int sfs_attempt_close(struct sfs_attempt *attempt, bool likely_to_fail, uint64_t *close,
                      const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_closes *closes = &attempt->attempts->closes;
    SFS_TRY(sfs_attempt_check(attempt, err));
    attempt->likely_to_fail = likely_to_fail;
    if (!sfs_shuffle_is_leased(attempt->entry.shuffle))
        sfs_closes_doubt(closes, &attempt->closable);
    Sfs__Closing news;
    *close = sfs_closes_note(closes, &attempt->closable, attempt->entry.size == 0, &news);
    if (!news.sequence)
        return 0;
    if (sfs_register_closing(attempt->entry.shuffle, news, wait, err) < 0) {
        sfs_attempt_fail(attempt, err, wait);
        return -1;
    }
    sfs_closes_note_announced(closes, &attempt->closable, news.sequence);
    return 0;
}

void sfs_attempt_stay_open(struct sfs_attempt *attempt, uint64_t close,
                           const struct sfs_wait *caller)
{
    Sfs__Closing news;
    sfs_closes_note_open(&attempt->attempts->closes, &attempt->closable, close, &news);
    struct sfs_wait wait = sfs_brief_wait(caller);
    struct sfs_error ignored; /* a heartbeat says it again */
    if (news.sequence)
        (void)sfs_register_closing(attempt->entry.shuffle, news, &wait, &ignored);
}

/* Committing */

static int fail_committing(struct sfs_attempt *attempt, const struct sfs_error *why,
                           const struct sfs_wait *wait)
{
    hand_back(attempt, SFS_FAILED, why);
    return wind_up_failure(attempt, why, wait);
}

/* Returns -1, and leaves the draft for another try unless that could lose records. */
static int keep_draft(struct sfs_attempt *attempt, enum sfs_attempt_state state,
                      const struct sfs_wait *wait)
{
    if (attempt->entry.kind == SFS_DRAFT && !attempt->in_doubt)
        attempt->map[0] = '\0';
    pthread_mutex_lock(&attempt->lock);
    bool is_whole = !attempt->missed_bytes;
    if (is_whole)
        attempt->state = state;
    pthread_cond_broadcast(&attempt->changed);
    pthread_mutex_unlock(&attempt->lock);
    struct sfs_error why;
    sfs_error_set(&why, EINVAL, "it was written to while it was being committed");
    return is_whole ? -1 : fail_committing(attempt, &why, wait);
}

static void succeed(struct sfs_attempt *attempt, const struct sfs_written *written, bool counts,
                    uint64_t releases_before)
{
    struct sfs_attempts *attempts = attempt->attempts;
    struct sfs_error err;
    if (written->warnings.length > 0)
        attempt->warnings = sfs_slice_copy(written->warnings, &err); /* `status` has them too */
    /* Or a tracker that has lost this commit would have the node delete the map. */
    if (sfs_link_save_identity(attempts->link, false, &err) < 0)
        sfs_log("%s", err.message);
    close_writer(attempt, counts);
    attempt->entry.is_registered = false;
    attempts->runtime->commits++;
    sfs_shuffle_withdraw_error(attempt->entry.shuffle, sfs_topic(attempt->map));
    /* Reconciling passes over an attempt's files, so a removal just now would be missed. */
    if (counts && attempts->releases != releases_before)
        sfs_runtime_request_reconciling(attempts->runtime);
    sfs_error_set(&err, EEXIST, "the map has committed");
    hand_back(attempt, SFS_COMMITTED, &err);
    unlist_and_unmark(attempt);
}

static int replicate(struct sfs_attempt *attempt, const struct sfs_written *written,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_original original = {sfs_shuffle_id(attempt->entry.shuffle), attempt->entry.id,
                                    attempt->map, written->digest, attempt->sync};
    return attempt->replicas > 1 ? sfs_replicate_for_commit(attempt->attempts->replicator, original,
                                                            attempt->replicas, wait, err)
                                 : 0;
}

static int send_commit(struct sfs_attempt *attempt, const struct sfs_written *written,
                       struct sfs_verdict *verdict, const struct sfs_wait *caller,
                       struct sfs_error *err)
{
    struct sfs_entry *entry = &attempt->entry;
    struct sfs_commit commit = {attempt->map, entry->id, entry->spills, written,
                                entry->kind == SFS_NAMED_DRAFT};
    struct sfs_wait wait = sfs_runtime_wait(attempt->attempts->runtime, caller);
    int result = sfs_register_commit(entry->shuffle, commit, verdict, &wait, err);
    /* A draft is whole however long its node was silent, so it may simply begin again. */
    if (verdict->refusal == SFS__REFUSAL_KIND__NOT_OPEN && !verdict->was_resent &&
        sfs_entry_is_draft(entry)) {
        SFS_TRY(register_attempt(attempt, verdict, &wait, err));
        result = sfs_register_commit(entry->shuffle, commit, verdict, &wait, err);
    }
    attempt->in_doubt = !verdict->answered;
    return result;
}

/* The tracker forgets staged copies when it restarts, and passes over those of a node that has
 * fallen silent meanwhile, so they may have to be made again. */
static int ask_to_commit(struct sfs_attempt *attempt, const struct sfs_written *written,
                         struct sfs_verdict *verdict, const struct sfs_wait *caller,
                         struct sfs_error *err)
{
    for (int tries = 1;; tries++) {
        struct sfs_wait wait = sfs_runtime_wait(attempt->attempts->runtime, caller);
        *verdict = (struct sfs_verdict){.answered = true};
        if (!attempt->in_doubt)
            SFS_TRY(replicate(attempt, written, &wait, err));
        int result = send_commit(attempt, written, verdict, caller, err);
        if (verdict->refusal != SFS__REFUSAL_KIND__TOO_FEW_COPIES || tries == MOST_COMMIT_TRIES)
            return result;
    }
}

static int finish_and_commit(struct sfs_attempt *attempt, const struct sfs_wait *wait,
                             struct sfs_error *err)
{
    const struct sfs_written *written = sfs_writer_finish(attempt->writer, attempt->map, err);
    attempt->entry.spills = sfs_writer_spills(attempt->writer);
    if (!written)
        return fail_committing(attempt, err, wait);
    uint64_t releases = attempt->attempts->releases;
    struct sfs_verdict verdict;
    if (ask_to_commit(attempt, written, &verdict, wait, err) == 0) {
        succeed(attempt, written, verdict.counts, releases);
        return 0;
    }
    if (!sfs_entry_is_draft(&attempt->entry) || verdict.refusal == SFS__REFUSAL_KIND__INVALID)
        return fail_committing(attempt, err, wait);
    if (verdict.answered)
        (void)deregister(attempt,
                         verdict.refusal == SFS__REFUSAL_KIND__COMPLETE ? "" : err->message, wait);
    return keep_draft(attempt, SFS_FINISHED, wait);
}

static int write_folder(struct sfs_attempt *attempt, const struct sfs_wait *wait,
                        struct sfs_error *err)
{
    struct sfs_shuffle *shuffle = attempt->entry.shuffle;
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_shuffle_recipe(shuffle, &summary, wait, err);
    struct sfs_writer_options options = writer_options(attempt, recipe);
    if (!recipe || !(attempt->writer = sfs_writer_new(&options, err)))
        return -1;
    struct sfs_draft_files files = {0};
    pthread_mutex_lock(&attempt->lock);
    int result = sfs_draft_folder_list(attempt->folder, &files, err);
    pthread_mutex_unlock(&attempt->lock);
    if (result == 0)
        result = sfs_write_folder(attempt->writer, &options, &files, wait, err);
    free(files.each);
    const struct sfs_written *written =
        result == 0 ? sfs_writer_finish(attempt->writer, attempt->map, err) : NULL;
    if (!written)
        return -1;
    /* A refusal by the tracker would fail the draft, which could not be mended then. */
    uint64_t fingerprint = written->header_fingerprint;
    return fingerprint ? check_header(shuffle, fingerprint, wait, err) : 0;
}

/* The map is listed as failed, but the folder stays as it was. */
static int refuse_folder(struct sfs_attempt *attempt, const struct sfs_error *why,
                         const struct sfs_wait *wait)
{
    sfs_writer_close(SFS_TAKE(attempt->writer), false);
    attempt->attempts->runtime->failed_attempts++;
    struct sfs_error named = *why;
    sfs_error_prefix(&named, "map '%s'", attempt->map);
    sfs_shuffle_note_error(attempt->entry.shuffle, sfs_topic(attempt->map), &named);
    if (deregister(attempt, why->message, wait))
        sfs_shuffle_withdraw_error(attempt->entry.shuffle, sfs_topic(attempt->map));
    return keep_draft(attempt, SFS_WRITING, wait);
}

/* The map must be known to have failed, or the shuffle could be sealed without it. */
static int pass_on_ending(struct sfs_attempt *attempt, const char *map, const struct sfs_wait *wait,
                          struct sfs_error *err)
{
    pthread_mutex_lock(&attempt->lock);
    *err = attempt->ending;
    /* A named draft that has failed has said so itself; one that was replaced has not. */
    bool is_news = attempt->entry.kind == SFS_DRAFT
                       ? attempt->state == SFS_FAILED
                       : attempt->entry.kind == SFS_NAMED_DRAFT && attempt->state == SFS_ABORTED;
    pthread_mutex_unlock(&attempt->lock);
    struct sfs_error ignored;
    char name[SFS_NAME_SIZE];
    if (is_news &&
        sfs_register_failure(attempt->entry.shuffle, map, err->message, wait, &ignored) == 0 &&
        sfs_attempt_name(attempt, name))
        sfs_shuffle_withdraw_error(attempt->entry.shuffle, sfs_topic(name));
    return -1;
}

int sfs_attempt_commit(struct sfs_attempt *attempt, const char *map, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    bool needs_name = attempt->entry.kind == SFS_DRAFT;
    if (needs_name)
        SFS_TRY(sfs_check_map_name(map, err));
    enum sfs_attempt_state state = claim(attempt, SFS_COMMITTING, NULL, wait);
    if (!is_live(state))
        return pass_on_ending(attempt, needs_name ? map : attempt->map, wait, err);
    if (!needs_name)
        return finish_and_commit(attempt, wait, err);
    if (attempt->in_doubt && strcmp(attempt->map, map) != 0) {
        sfs_error_set(err, EBUSY, "the draft may have committed as '%s'; rename it to that again",
                      attempt->map);
        return keep_draft(attempt, state, wait);
    }
    sfs_name_copy(attempt->map, map);
    struct sfs_verdict verdict;
    if (register_attempt(attempt, &verdict, wait, err) < 0)
        return keep_draft(attempt, state, wait);
    if (attempt->folder && !attempt->writer && write_folder(attempt, wait, err) < 0)
        return refuse_folder(attempt, err, wait);
    return finish_and_commit(attempt, wait, err);
}

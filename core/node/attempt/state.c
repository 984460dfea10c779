#include "node/attempt/state.h"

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

bool sfs_attempt_is_live(enum sfs_attempt_state state)
{
    return state == SFS_WRITING || state == SFS_FINISHED;
}

static bool is_owned(enum sfs_attempt_state state)
{
    return state == SFS_STARTING || state == SFS_COMMITTING;
}

enum sfs_attempt_state sfs_attempt_claim(struct sfs_attempt *attempt, enum sfs_attempt_state next,
                                         const struct sfs_error *why, const struct sfs_wait *wait)
{
    SFS_LOCKED(&attempt->lock);
    if (is_owned(attempt->state) && wait && wait->before_waiting)
        wait->before_waiting();
    while (is_owned(attempt->state))
        pthread_cond_wait(&attempt->changed, &attempt->lock);
    enum sfs_attempt_state state = attempt->state;
    if (sfs_attempt_is_live(state))
        attempt->state = next;
    if (sfs_attempt_is_live(state) && why)
        attempt->ending = *why;
    return state;
}

void sfs_attempt_hand_back(struct sfs_attempt *attempt, enum sfs_attempt_state next,
                           const struct sfs_error *why)
{
    SFS_LOCKED(&attempt->lock);
    attempt->state = next;
    if (why)
        attempt->ending = *why;
    pthread_cond_broadcast(&attempt->changed);
}

void sfs_attempt_close_writer(struct sfs_attempt *attempt, bool keep)
{
    sfs_writer_close(SFS_TAKE(attempt->writer), keep);
    sfs_uploader_end(&attempt->attempts->uploader, &attempt->uploaded);
    if (attempt->uses_shuffle)
        sfs_usage_end(sfs_shuffle_usage(attempt->entry.shuffle));
    attempt->uses_shuffle = false;
}

bool sfs_attempt_deregister(struct sfs_attempt *attempt, const char *failure,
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

bool sfs_attempt_give_up(struct sfs_attempt *attempt, const char *failure,
                         const struct sfs_wait *wait)
{
    sfs_attempt_close_writer(attempt, attempt->in_doubt);
    bool heard = sfs_attempt_deregister(attempt, failure, wait);
    if (attempt->in_doubt)
        sfs_runtime_request_reconciling(attempt->attempts->runtime);
    return heard;
}

void sfs_attempt_unlist(struct sfs_attempt *attempt)
{
    sfs_registry_remove(&attempt->attempts->registry, &attempt->entry);
    sfs_closes_remove(&attempt->attempts->closes, &attempt->closable);
    if (!attempt->folder)
        return;
    SFS_LOCKED(&attempt->lock);
    sfs_draft_folder_clear(attempt->folder);
}

void sfs_attempt_unlist_and_unmark(struct sfs_attempt *attempt)
{
    char name[SFS_NAME_SIZE];
    if (sfs_attempt_name(attempt, name) && sfs_entry_is_draft(&attempt->entry))
        sfs_shuffle_withdraw_error(attempt->entry.shuffle, sfs_topic(name));
    sfs_attempt_unlist(attempt);
    SFS_LOCKED(&attempt->lock);
    if (attempt->is_marked)
        sfs_draft_mark_remove(&attempt->attempts->runtime->store->disks,
                              sfs_shuffle_id(attempt->entry.shuffle), attempt->entry.id);
    attempt->is_marked = false;
}

int sfs_attempt_wind_up_failure(struct sfs_attempt *attempt, const struct sfs_error *why,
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
    if (sfs_attempt_give_up(attempt, why->message, wait))
        sfs_shuffle_withdraw_error(entry->shuffle, sfs_topic(name));
    if (!sfs_entry_is_draft(entry))
        sfs_attempt_unlist(attempt);
    return -1;
}

void sfs_attempt_fail(struct sfs_attempt *attempt, const struct sfs_error *why,
                      const struct sfs_wait *wait)
{
    if (sfs_attempt_is_live(sfs_attempt_claim(attempt, SFS_FAILED, why, wait)))
        (void)sfs_attempt_wind_up_failure(attempt, why, wait);
}

static enum sfs_attempt_state claim_to_abort(struct sfs_attempt *attempt,
                                             const struct sfs_wait *wait)
{
    struct sfs_error why;
    sfs_error_set(&why, ESTALE, "the map was removed or replaced while it was being written");
    return sfs_attempt_claim(attempt, SFS_ABORTED, &why, wait);
}

void sfs_attempt_abort(struct sfs_attempt *attempt, const struct sfs_wait *wait)
{
    enum sfs_attempt_state state = claim_to_abort(attempt, wait);
    if (sfs_attempt_is_live(state))
        (void)sfs_attempt_give_up(attempt, "", wait);
    /* Another thread is winding up a failed map, and readers must wait until it has. */
    if (sfs_attempt_is_live(state) || sfs_entry_is_draft(&attempt->entry))
        sfs_attempt_unlist_and_unmark(attempt);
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
        if (sfs_attempt_is_live(claim_to_abort(attempt, NULL)))
            sfs_attempt_close_writer(attempt, attempt->in_doubt);
        sfs_attempt_unlist(attempt);
    }
}

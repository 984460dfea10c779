#include "node/attempt/write.h"

#include <inttypes.h>

/* Needs the lock. */
static int mark(struct sfs_attempt *attempt, const char *name, struct sfs_error *err)
{
    struct sfs_draft_mark mark = {sfs_shuffle_id(attempt->entry.shuffle), attempt->entry.id, name,
                                  attempt->entry.is_folder};
    SFS_TRY(sfs_draft_mark_set(&attempt->attempts->runtime->store->disks, mark, err));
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

int sfs_attempt_check_header(struct sfs_shuffle *shuffle, uint64_t fingerprint,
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
        if (!sfs_attempt_is_live(attempt->state)) {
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
        return sfs_attempt_wind_up_failure(attempt, err, wait);
    if (sfs_attempt_check_header(attempt->entry.shuffle, fingerprint, wait, err) == 0)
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

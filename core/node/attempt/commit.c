/* Finishing an attempt's files, having them copied, and asking the tracker to count them. */
#include "base/log.h"
#include "node/attempt/begin.h"
#include "node/attempt/state.h"
#include "node/attempt/write.h"
#include "node/facts.h"
#include "write/folder_input.h"

enum { MOST_COMMIT_TRIES = 5 };

static int fail_committing(struct sfs_attempt *attempt, const struct sfs_error *why,
                           const struct sfs_wait *wait)
{
    sfs_attempt_hand_back(attempt, SFS_FAILED, why);
    return sfs_attempt_wind_up_failure(attempt, why, wait);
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
    sfs_attempt_close_writer(attempt, counts);
    attempt->entry.is_registered = false;
    attempts->runtime->commits++;
    sfs_shuffle_withdraw_error(attempt->entry.shuffle, sfs_topic(attempt->map));
    /* Reconciling passes over an attempt's files, so a removal just now would be missed. */
    if (counts && attempts->releases != releases_before)
        sfs_runtime_request_reconciling(attempts->runtime);
    sfs_error_set(&err, EEXIST, "the map has committed");
    sfs_attempt_hand_back(attempt, SFS_COMMITTED, &err);
    sfs_attempt_unlist_and_unmark(attempt);
}

static int make_copies(struct sfs_attempt *attempt, const struct sfs_written *written,
                       const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_attempts *attempts = attempt->attempts;
    struct sfs_original original = {attempt->footprint.payer, attempt->entry.id, attempt->map,
                                    written->digest, attempt->sync};
    if (attempt->replicas > 1)
        SFS_TRY(
            sfs_replicate_for_commit(attempts->replicator, original, attempt->replicas, wait, err));
    return attempt->needs_object
               ? sfs_uploader_upload(&attempts->uploader, original, &attempt->uploaded, wait, err)
               : 0;
}

static int send_commit(struct sfs_attempt *attempt, const struct sfs_written *written,
                       struct sfs_verdict *verdict, const struct sfs_wait *caller,
                       struct sfs_error *err)
{
    struct sfs_entry *entry = &attempt->entry;
    struct sfs_commit commit = {attempt->map,
                                entry->id,
                                entry->spills,
                                written,
                                entry->kind == SFS_NAMED_DRAFT,
                                attempt->uploaded.object};
    struct sfs_wait wait = sfs_runtime_wait(attempt->attempts->runtime, caller);
    int result = sfs_register_commit(entry->shuffle, commit, verdict, &wait, err);
    /* A draft is whole however long its node was silent, so it may simply begin again. */
    if (verdict->refusal == SFS__REFUSAL_KIND__NOT_OPEN && !verdict->was_resent &&
        sfs_entry_is_draft(entry)) {
        SFS_TRY(sfs_attempt_register(attempt, verdict, &wait, err));
        result = sfs_register_commit(entry->shuffle, commit, verdict, &wait, err);
    }
    attempt->in_doubt = !verdict->answered;
    return result;
}

/* The tracker forgets staged copies and uploads when it restarts, and passes over those of a node
 * that has fallen silent meanwhile, so they may have to be made again. */
static int ask_to_commit(struct sfs_attempt *attempt, const struct sfs_written *written,
                         struct sfs_verdict *verdict, const struct sfs_wait *caller,
                         struct sfs_error *err)
{
    for (int tries = 1;; tries++) {
        struct sfs_wait wait = sfs_runtime_wait(attempt->attempts->runtime, caller);
        *verdict = (struct sfs_verdict){.answered = true};
        if (!attempt->in_doubt)
            SFS_TRY(make_copies(attempt, written, &wait, err));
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
    attempt->attempts->committing++;
    int result = ask_to_commit(attempt, written, &verdict, wait, err);
    if (result == 0)
        succeed(attempt, written, verdict.counts, releases);
    attempt->attempts->committing--;
    if (result == 0)
        return 0;
    if (!attempt->in_doubt)
        sfs_uploader_end(&attempt->attempts->uploader, &attempt->uploaded);
    if (!sfs_entry_is_draft(&attempt->entry) || verdict.refusal == SFS__REFUSAL_KIND__INVALID)
        return fail_committing(attempt, err, wait);
    if (verdict.answered)
        (void)sfs_attempt_deregister(
            attempt, verdict.refusal == SFS__REFUSAL_KIND__COMPLETE ? "" : err->message, wait);
    return keep_draft(attempt, SFS_FINISHED, wait);
}

static int write_folder(struct sfs_attempt *attempt, const struct sfs_wait *wait,
                        struct sfs_error *err)
{
    struct sfs_shuffle *shuffle = attempt->entry.shuffle;
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_shuffle_recipe(shuffle, &summary, wait, err);
    struct sfs_writer_options options = sfs_attempt_writer_options(attempt, recipe);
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
    return fingerprint ? sfs_attempt_check_header(shuffle, fingerprint, wait, err) : 0;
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
    if (sfs_attempt_deregister(attempt, why->message, wait))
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

static int claim_and_commit(struct sfs_attempt *attempt, const char *map,
                            const struct sfs_wait *wait, struct sfs_error *err)
{
    bool needs_name = attempt->entry.kind == SFS_DRAFT;
    if (needs_name)
        SFS_TRY(sfs_check_map_name(map, err));
    enum sfs_attempt_state state = sfs_attempt_claim(attempt, SFS_COMMITTING, NULL, wait);
    if (!sfs_attempt_is_live(state))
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
    if (sfs_attempt_register(attempt, &verdict, wait, err) < 0)
        return keep_draft(attempt, state, wait);
    if (attempt->folder && !attempt->writer && write_folder(attempt, wait, err) < 0)
        return refuse_folder(attempt, err, wait);
    return finish_and_commit(attempt, wait, err);
}

int sfs_attempt_commit(struct sfs_attempt *attempt, const char *map, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    struct sfs_runtime *runtime = attempt->attempts->runtime;
    uint64_t started_us = sfs_histogram_start();
    SFS_TRY(claim_and_commit(attempt, map, wait, err));
    sfs_histogram_stop(&runtime->commit_times, started_us);
    return 0;
}

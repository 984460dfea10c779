#include "node/internal.h"

#include "write/writer.h"

#include <inttypes.h>

struct sfs_attempt *sfs_attempt_retain(struct sfs_attempt *attempt)
{
    attempt->references++;
    return attempt;
}

void sfs_attempt_release(struct sfs_attempt *attempt)
{
    if (--attempt->references > 0)
        return;
    sfs_job_release(attempt->job);
    free(attempt->failure_reason);
    free(attempt);
}

struct sfs_attempt *sfs_job_attempt_by_id(struct sfs_job *job, uint64_t id)
{
    struct sfs_attempt *attempt;
    DL_SEARCH_SCALAR(job->attempts, attempt, id, id);
    return attempt;
}

/* A failed map stays on the list only until the tracker has been told. */
static bool is_in_map_directory(const struct sfs_attempt *attempt)
{
    return attempt->is_draft || !attempt->failure_reason;
}

/* The list is newest first. */
static struct sfs_attempt *find(struct sfs_job *job, const char *name, uint64_t newest,
                                const struct sfs_attempt *except)
{
    SFS_LOCKED(&job->lock);
    struct sfs_attempt *attempt;
    DL_FOREACH (job->attempts, attempt)
        if (attempt != except && is_in_map_directory(attempt) && attempt->id <= newest &&
            (!name || strcmp(attempt->name, name) == 0))
            return sfs_attempt_retain(attempt);
    return NULL;
}

struct sfs_attempt *sfs_attempt_find(struct sfs_job *job, const char *name)
{
    return find(job, name, UINT64_MAX, NULL);
}

int sfs_attempts_list(struct sfs_job *job, sfs_name_fn *visit, void *context, struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    const struct sfs_attempt *attempt;
    DL_FOREACH (job->attempts, attempt)
        if (is_in_map_directory(attempt))
            SFS_TRY(visit(context, attempt->name, attempt->is_draft ? attempt->file_id : 0, err));
    return 0;
}

bool sfs_attempt_name(struct sfs_attempt *attempt, char name[SFS_NAME_SIZE])
{
    SFS_LOCKED(&attempt->job->lock);
    sfs_name_copy(name, attempt->name);
    return attempt->listed;
}

/* The caller has a reference of its own, so the list's is never the last. */
static void unlist(struct sfs_attempt *attempt)
{
    SFS_LOCKED(&attempt->job->lock);
    if (!attempt->listed)
        return;
    DL_DELETE(attempt->job->attempts, attempt);
    attempt->listed = false;
    attempt->references--;
}

static struct sfs_question question_about(const struct sfs_attempt *attempt, uint64_t operation)
{
    struct sfs_question question = {
        .command = {.operation = operation, .shuffle = attempt->job->id, .token = attempt->id},
        .job = attempt->job};
    sfs_name_copy(question.command.name, attempt->registered_as);
    return question;
}

/* The functions from here to sfs_attempt_begin need the attempt's lock. */

static int register_as(struct sfs_attempt *attempt, const char *name, uint64_t flags,
                       const struct sfs_wait *wait, struct sfs_error *err)
{
    sfs_name_copy(attempt->registered_as, name);
    struct sfs_question question = question_about(attempt, SFS_OP_BEGIN);
    question.command.flags = flags;
    question.command.number = attempt->settings_version;
    if (sfs_ask(attempt->job->node, &question, wait, err) == 0)
        return 0;
    if (question.answered && !attempt->in_doubt)
        attempt->registered_as[0] = '\0';
    return -1;
}

/* If the tracker cannot be told now, reconciling tells it later. */
static void deregister(struct sfs_attempt *attempt, const char *reason,
                       const struct sfs_wait *caller)
{
    if (!attempt->registered_as[0] || attempt->job->gone)
        return;
    struct sfs_question question = question_about(attempt, SFS_OP_END);
    question.command.text = sfs_slice_of(reason ?: "");
    question.command.spills = atomic_exchange(&attempt->spills, 0);
    struct sfs_wait wait = sfs_brief_wait(caller);
    wait.cancelled = NULL;
    struct sfs_error ignored;
    if (sfs_ask(attempt->job->node, &question, &wait, &ignored) == 0 && !attempt->in_doubt)
        attempt->registered_as[0] = '\0';
}

static void close_writer(struct sfs_attempt *attempt, bool keep, const struct sfs_error *why)
{
    if (!attempt->writer)
        return;
    attempt->ending = *why;
    sfs_writer_close(SFS_TAKE(attempt->writer), keep);
    attempt->job->users--;
    sfs_job_touch(attempt->job);
}

/* Takes it out of map/. Files that may have been committed wait for the tracker's word. */
static void end(struct sfs_attempt *attempt, const struct sfs_error *why, const char *reason,
                const struct sfs_wait *wait)
{
    close_writer(attempt, attempt->in_doubt, why);
    deregister(attempt, reason, wait);
    unlist(attempt);
    if (attempt->registered_as[0])
        sfs_job_request_reconciling(attempt->job);
}

/* A failed draft stays in map/, or `>>` would start a new one that lacks its first records. */
static int fail(struct sfs_attempt *attempt, const struct sfs_error *why,
                const struct sfs_wait *wait)
{
    struct sfs_job *job = attempt->job;
    if (!attempt->writer)
        return -1;
    job->node->failures++;
    struct sfs_error named = *why;
    {
        SFS_LOCKED(&job->lock);
        sfs_error_prefix(&named, "map '%s'",
                         attempt->registered_as[0] ? attempt->registered_as : attempt->name);
        attempt->failure_reason = strdup(why->message); /* without it, only `status` is poorer */
    }
    sfs_job_note_error(job, &named);
    if (attempt->is_draft) {
        close_writer(attempt, attempt->in_doubt, why);
        deregister(attempt, why->message, wait);
    } else {
        end(attempt, why, why->message, wait);
    }
    return -1;
}

static int check_live(const struct sfs_attempt *attempt, struct sfs_error *err)
{
    if (attempt->writer)
        return 0;
    *err = attempt->ending;
    return -1;
}

static int check_may_write(const struct sfs_attempt *attempt, const struct sfs_recipe *recipe,
                           bool guaranteed, struct sfs_error *err)
{
    const struct sfs_node *node = attempt->job->node;
    if (!node->local_tracker && !node->address[0])
        return SFS_FAIL(err, EROFS,
                        "this node can only read: without --listen no peer could fetch its maps");
    if (!attempt->is_draft && !guaranteed && recipe->settings.commit == SFS_COMMIT_RENAME)
        return SFS_FAIL(err, EPERM, "commit=rename: write to '%s.tmp' and rename that",
                        attempt->name);
    return 0;
}

static int try_start(struct sfs_attempt *attempt, bool guaranteed, const struct sfs_wait *wait,
                     struct sfs_error *err)
{
    struct sfs_job *job = attempt->job;
    struct sfs_node *node = job->node;
    pthread_mutex_lock(&job->lock);
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_job_recipe_locked(job, err);
    attempt->settings_version = job->state.settings_version;
    bool started = job->state.started;
    pthread_mutex_unlock(&job->lock);
    if (!recipe || sfs_writer_check_settings(&recipe->settings, err) < 0)
        return -1;
    SFS_TRY(check_may_write(attempt, recipe, guaranteed, err));
    struct sfs_command start = {.operation = SFS_OP_START, .number = attempt->settings_version};
    if (!attempt->is_draft)
        SFS_TRY(
            register_as(attempt, attempt->name, guaranteed ? SFS_EVEN_IF_COMMITTED : 0, wait, err));
    else if (!started)
        SFS_TRY(sfs_job_command(job, start, wait, err));
    if (job->gone)
        return SFS_FAIL(err, ENOENT, "the shuffle has been removed");
    struct sfs_writer_options options = {recipe, node->store, node->reading.workers, job->id,
                                         attempt->id};
    if (!(attempt->writer = sfs_writer_new(&options, err)))
        return -1;
    job->users++;
    return 0;
}

static int start(struct sfs_attempt *attempt, bool guaranteed, const struct sfs_wait *wait,
                 struct sfs_error *err)
{
    SFS_LOCKED(&attempt->lock);
    /* It is listed before the tracker hears of it, or reconciling would take it for an orphan. */
    pthread_mutex_lock(&attempt->job->lock);
    DL_PREPEND(attempt->job->attempts, attempt);
    attempt->listed = true;
    attempt->references++;
    pthread_mutex_unlock(&attempt->job->lock);
    while (try_start(attempt, guaranteed, wait, err) < 0)
        if (err->code != EAGAIN || sfs_wait_check(wait, "the settings to stop changing", err) < 0) {
            attempt->ending = *err;
            end(attempt, err, err->message, wait);
            return -1;
        }
    return 0;
}

static void abort_others(struct sfs_job *job, const char *name, uint64_t newest,
                         const struct sfs_attempt *except)
{
    for (struct sfs_attempt *attempt; (attempt = find(job, name, newest, except));) {
        sfs_attempt_abort(attempt, NULL);
        sfs_attempt_release(attempt);
    }
}

void sfs_job_abort_attempts(struct sfs_job *job, const char *name, uint64_t newest)
{
    abort_others(job, name, newest, NULL);
}

struct sfs_attempt *sfs_attempt_begin(struct sfs_job *job, const char *name, bool guaranteed,
                                      const struct sfs_wait *wait, struct sfs_error *err)
{
    bool is_draft = sfs_is_draft_name(name) && !guaranteed;
    if (!is_draft && sfs_check_map_name(name, err) < 0)
        return NULL;
    SFS_AUTO_ATTEMPT struct sfs_attempt *replaced = is_draft ? sfs_attempt_find(job, name) : NULL;
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_calloc(1, sizeof *attempt, err);
    if (!attempt)
        return NULL;
    attempt->references = 1;
    attempt->job = sfs_job_retain(job);
    attempt->id = ++job->node->next_attempt;
    attempt->file_id = replaced ? replaced->file_id : attempt->id;
    attempt->is_draft = is_draft;
    attempt->modified_ns = sfs_wall_ns();
    sfs_name_copy(attempt->name, name);
    pthread_mutex_init(&attempt->lock, NULL);
    if (start(attempt, guaranteed, wait, err) < 0)
        return NULL;
    if (is_draft)
        abort_others(job, name, attempt->id, attempt);
    return SFS_TAKE(attempt);
}

/* The tracker has the last word, but by then the writer's `close` has returned. */
static int check_header(struct sfs_attempt *attempt, const struct sfs_wait *caller,
                        struct sfs_error *err)
{
    uint64_t fingerprint =
        attempt->header_checked ? 0 : sfs_writer_header_fingerprint(attempt->writer);
    if (!fingerprint)
        return 0;
    attempt->header_checked = true;
    struct sfs_job *job = attempt->job;
    job->origin.refresh(&job->origin, caller);
    SFS_LOCKED(&job->lock);
    return sfs_shuffle_check_header(&job->state, fingerprint, err);
}

int sfs_attempt_write(struct sfs_attempt *attempt, uint64_t offset, struct sfs_slice bytes,
                      const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_LOCKED(&attempt->lock);
    SFS_TRY(check_live(attempt, err));
    if (offset != SFS_APPEND && offset != attempt->size) {
        sfs_error_set(err, EINVAL,
                      "a write at byte %" PRIu64 " follows %" PRIu64
                      " bytes; maps are written in sequence",
                      offset, (uint64_t)attempt->size);
        return fail(attempt, err, wait);
    }
    /* Even bytes that are refused make it a draft with something to lose. */
    attempt->size += bytes.length;
    attempt->modified_ns = sfs_wall_ns();
    attempt->job->node->written_bytes += bytes.length;
    int result = sfs_writer_write(attempt->writer, bytes, err);
    attempt->spills = sfs_writer_spills(attempt->writer);
    return result < 0 || check_header(attempt, wait, err) < 0 ? fail(attempt, err, wait) : 0;
}

int sfs_attempt_check(struct sfs_attempt *attempt, struct sfs_error *err)
{
    SFS_LOCKED(&attempt->lock);
    return attempt->committed ? 0 : check_live(attempt, err);
}

int sfs_attempt_announce_closing(struct sfs_attempt *attempt, uint64_t number,
                                 const struct sfs_wait *wait, struct sfs_error *err)
{
    pthread_mutex_lock(&attempt->lock);
    struct sfs_question question = question_about(attempt, SFS_OP_CLOSING);
    int result = check_live(attempt, err);
    pthread_mutex_unlock(&attempt->lock);
    question.command.number = number;
    return result < 0 ? -1 : sfs_ask(attempt->job->node, &question, wait, err);
}

static void succeed(struct sfs_attempt *attempt)
{
    struct sfs_job *job = attempt->job;
    struct sfs_error done;
    sfs_error_set(&done, EEXIST, "the map has committed");
    bool counts = sfs_job_name_state(job, attempt->registered_as).map.attempt == attempt->id;
    close_writer(attempt, counts, &done);
    attempt->committed = true;
    job->node->commits++;
    unlist(attempt);
    /* Reconciling passes over a pending output, so one removed just now would be missed. */
    if (counts &&
        (job->gone || sfs_job_name_state(job, attempt->registered_as).map.attempt != attempt->id))
        sfs_job_request_reconciling(job);
}

static int finish_and_commit(struct sfs_attempt *attempt, const struct sfs_wait *caller,
                             struct sfs_error *err)
{
    const struct sfs_written *written =
        sfs_writer_finish(attempt->writer, attempt->registered_as, err);
    attempt->spills = sfs_writer_spills(attempt->writer);
    attempt->finished = true;
    if (!written)
        return fail(attempt, err, caller);
    struct sfs_question question = question_about(attempt, SFS_OP_COMMIT);
    question.command.digest = written->digest;
    question.command.data = sfs_buffer_slice(&written->sizes);
    question.command.text = written->header;
    question.command.number = written->header_fingerprint;
    question.command.spills = attempt->spills;
    struct sfs_wait wait = sfs_node_wait_again(attempt->job->node, caller);
    int result = sfs_ask(attempt->job->node, &question, &wait, err);
    attempt->in_doubt = !question.answered;
    if (result == 0) {
        succeed(attempt);
        return 0;
    }
    if (!attempt->is_draft || err->code == EINVAL)
        return fail(attempt, err, caller);
    if (question.answered)
        deregister(attempt, err->code == EROFS ? NULL : err->message, caller);
    return -1;
}

/* The map's name must be known to have failed, or the shuffle could be sealed without it. */
static void pass_on_failure(struct sfs_attempt *draft, const char *name, const char *reason,
                            const struct sfs_wait *wait)
{
    struct sfs_error ignored;
    if (!draft->in_doubt && register_as(draft, name, SFS_EVEN_IF_COMMITTED, wait, &ignored) == 0)
        deregister(draft, reason, wait);
}

int sfs_attempt_commit(struct sfs_attempt *attempt, const char *name, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    if (attempt->is_draft)
        SFS_TRY(sfs_check_map_name(name, err));
    SFS_LOCKED(&attempt->lock);
    if (check_live(attempt, err) < 0) {
        if (attempt->is_draft && attempt->failure_reason)
            pass_on_failure(attempt, name, err->message, wait);
        return -1;
    }
    if (attempt->is_draft && attempt->registered_as[0] && strcmp(attempt->registered_as, name) != 0)
        return SFS_FAIL(err, EBUSY, "the draft may have committed as '%s'; rename it to that again",
                        attempt->registered_as);
    if (attempt->is_draft)
        SFS_TRY(register_as(attempt, name, SFS_EVEN_IF_COMMITTED, wait, err));
    return finish_and_commit(attempt, wait, err);
}

void sfs_attempt_fail(struct sfs_attempt *attempt, const char *name, const struct sfs_error *why,
                      const struct sfs_wait *wait)
{
    SFS_LOCKED(&attempt->lock);
    if (attempt->is_draft && name && !attempt->committed)
        pass_on_failure(attempt, name, attempt->writer ? why->message : attempt->ending.message,
                        wait);
    (void)fail(attempt, why, wait);
}

void sfs_attempt_abort(struct sfs_attempt *attempt, const struct sfs_wait *wait)
{
    struct sfs_error why;
    sfs_error_set(&why, ESTALE, "the map was removed or replaced while it was being written");
    SFS_LOCKED(&attempt->lock);
    if (!attempt->committed)
        end(attempt, &why, NULL, wait);
}

void sfs_attempt_rename(struct sfs_attempt *attempt, const char *name)
{
    abort_others(attempt->job, name, UINT64_MAX, attempt);
    SFS_LOCKED(&attempt->job->lock);
    sfs_name_copy(attempt->name, name);
}

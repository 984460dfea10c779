/* Making, configuring, sealing and removing shuffles. */
#include "node/internal.h"

#include "base/log.h"
#include "store/holdings.h"
#include "write/writer.h"

void sfs_job_note_error(struct sfs_job *job, const struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    if (strcmp(job->local_error.message, err->message) != 0)
        sfs_log("shuffle '%s': %s", job->state.name, err->message);
    job->local_error = *err;
    job->local_error_ns = sfs_wall_ns();
}

static struct sfs_job *ask_by_name(struct sfs_node *node, struct sfs_question *question,
                                   const char *name, const struct sfs_wait *wait,
                                   struct sfs_error *err)
{
    if (sfs_check_shuffle_name(name, err) < 0)
        return NULL;
    SFS_AUTO_JOB struct sfs_job *known = sfs_job_by_name(node, name);
    sfs_name_copy(question->command.name, name);
    question->job = known;
    question->wants_job = true;
    int result = sfs_ask(node, question, wait, err);
    question->job = NULL;
    return result == 0 ? SFS_TAKE(question->found) : NULL;
}

struct sfs_job *sfs_job_open(struct sfs_node *node, const char *name, const struct sfs_wait *wait,
                             struct sfs_error *err)
{
    struct sfs_question question = {.command.operation = SFS_OP_LOOK};
    struct sfs_job *job = ask_by_name(node, &question, name, wait, err);
    if (!job && err->code == ENOENT)
        sfs_error_set(err, ENOENT, "there is no shuffle '%s'", name);
    return job;
}

int sfs_job_settings(struct sfs_job *job, struct sfs_settings *settings, struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    return sfs_settings_apply(settings, sfs_buffer_slice(&job->state.settings), err);
}

static int check_same_settings(struct sfs_job *job, const struct sfs_settings *wanted,
                               struct sfs_error *err)
{
    SFS_AUTO_SETTINGS struct sfs_settings present;
    sfs_settings_init(&present);
    SFS_TRY(sfs_job_settings(job, &present, err));
    if (sfs_settings_compare(&present, wanted, err) < 0)
        return SFS_FAIL_WITHIN(err, "the shuffle exists with other settings");
    return 0;
}

struct sfs_job *sfs_job_create(struct sfs_node *node, const char *name, struct sfs_slice settings,
                               struct sfs_owner owner, bool or_same, const struct sfs_wait *wait,
                               struct sfs_error *err)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_recipe_new(settings, err);
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    if (!recipe || sfs_writer_check_settings(&recipe->settings, err) < 0)
        return NULL;
    sfs_settings_renew(&recipe->settings);
    sfs_settings_print(&recipe->settings, true, &text);
    struct sfs_question question = {.command = {.operation = SFS_OP_CREATE,
                                                .number = (uint64_t)owner.group << 32 | owner.user,
                                                .text = sfs_buffer_slice(&text)}};
    if (sfs_buffer_check(&text, err) < 0 || sfs_random_id(&question.command.token, err) < 0)
        return NULL;
    struct sfs_job *job = ask_by_name(node, &question, name, wait, err);
    SFS_AUTO_JOB struct sfs_job *existing = question.found;
    if (existing && err->code == EEXIST && or_same &&
        check_same_settings(existing, &recipe->settings, err) == 0)
        return SFS_TAKE(existing);
    return job;
}

int sfs_jobs_list(struct sfs_node *node, sfs_name_fn *visit, void *context,
                  const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer list = {0};
    SFS_TRY(sfs_ask(node, &(struct sfs_question){.command.operation = SFS_OP_LIST, .list = &list},
                    wait, err));
    for (struct sfs_cursor in = {sfs_buffer_slice(&list)}; in.rest.length > 0;) {
        struct sfs_listed listed;
        SFS_TRY(sfs_listed_decode(&in, &listed, err));
        SFS_TRY(visit(context, listed.name, listed.id, err));
    }
    return 0;
}

int sfs_job_refresh(struct sfs_job *job, const struct sfs_wait *wait, struct sfs_error *err)
{
    return sfs_job_command(job, (struct sfs_command){.operation = SFS_OP_LOOK}, wait, err);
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

static int try_configure(struct sfs_job *job, struct sfs_slice lines, bool append_bounds,
                         const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    struct sfs_command command = {.operation = SFS_OP_CONFIGURE};
    {
        SFS_LOCKED(&job->lock);
        sfs_buffer_add(&text, sfs_buffer_slice(&job->state.settings));
        command.number = job->state.settings_version;
    }
    if (append_bounds)
        sfs_buffer_add(&text, lines);
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_TRY(sfs_settings_apply(&settings, sfs_buffer_slice(&text), err));
    if (!append_bounds)
        SFS_TRY(sfs_settings_apply(&settings, lines, err));
    text.length = 0;
    sfs_settings_print(&settings, true, &text);
    SFS_TRY(sfs_buffer_check(&text, err));
    if (text.length > SFS_MAX_SETTINGS_TEXT)
        return SFS_FAIL(err, EFBIG, "the settings are longer than 32 MiB");
    command.text = sfs_buffer_slice(&text);
    return sfs_job_command(job, command, wait, err);
}

int sfs_job_configure(struct sfs_job *job, struct sfs_slice lines, bool append_bounds,
                      const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_TRY(sfs_check_setting_lines(lines, err));
    while (try_configure(job, lines, append_bounds, wait, err) < 0)
        if (err->code != EAGAIN || sfs_wait_check(wait, "the settings to stop changing", err) < 0)
            return -1;
    return 0;
}

static int check_no_attempts(struct sfs_job *job, bool only_drafts_with_records, int code,
                             struct sfs_error *err)
{
    SFS_LOCKED(&job->lock);
    const struct sfs_attempt *attempt;
    DL_FOREACH (job->attempts, attempt)
        if (only_drafts_with_records ? attempt->is_draft && attempt->size > 0
                                     : attempt->is_draft || !attempt->failure_reason)
            return SFS_FAIL(err, code, "this node holds the %s '%s'; commit or remove it",
                            attempt->is_draft ? "draft" : "unfinished map", attempt->name);
    return 0;
}

int sfs_job_seal(struct sfs_job *job, const struct sfs_wait *caller, struct sfs_error *err)
{
    SFS_TRY(sfs_job_settle(job, NULL, SFS_SETTLE_ALL, caller, err));
    if (!sfs_job_summary(job).sealed)
        SFS_TRY(check_no_attempts(job, true, EBUSY, err));
    struct sfs_wait wait = sfs_node_wait_again(job->node, caller);
    return sfs_job_command(job, (struct sfs_command){.operation = SFS_OP_SEAL}, &wait, err);
}

int sfs_job_unseal(struct sfs_job *job, const struct sfs_wait *wait, struct sfs_error *err)
{
    return sfs_job_command(job, (struct sfs_command){.operation = SFS_OP_UNSEAL}, wait, err);
}

int sfs_job_remove_map(struct sfs_job *job, const char *name, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    uint64_t newest = job->node->next_attempt;
    if (sfs_is_draft_name(name)) {
        sfs_job_abort_attempts(job, name, newest);
        return 0;
    }
    struct sfs_command command = {.operation = SFS_OP_REMOVE_MAP};
    sfs_name_copy(command.name, name);
    SFS_TRY(sfs_random_id(&command.token, err));
    struct sfs_name_state before = sfs_job_name_state(job, name);
    /* If it is gone already, another node has removed it, perhaps from under a writer here. */
    if (sfs_job_command(job, command, wait, err) < 0 && err->code != ENOENT)
        return -1;
    sfs_job_abort_attempts(job, name, newest);
    struct sfs_holding holding;
    if (before.committed && sfs_holding_find(job->node->store, before.map.attempt, &holding) &&
        !holding.pending && sfs_job_name_state(job, name).map.attempt != before.map.attempt)
        sfs_holding_drop(job->node->store, before.map.attempt, NULL);
    return 0;
}

int sfs_job_remove(struct sfs_job *job, bool only_if_empty, const struct sfs_wait *wait,
                   struct sfs_error *err)
{
    if (only_if_empty)
        SFS_TRY(check_no_attempts(job, false, ENOTEMPTY, err));
    struct sfs_command command = {.operation = SFS_OP_REMOVE,
                                  .flags = only_if_empty ? SFS_ONLY_IF_EMPTY : 0};
    /* If it is gone already, the answer to an earlier try may have been lost. */
    if (sfs_job_command(job, command, wait, err) < 0 && err->code != ENOENT)
        return -1;
    sfs_job_retire(job);
    sfs_node_drop_shuffle(job->node, job->id);
    return 0;
}

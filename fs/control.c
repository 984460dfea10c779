#include "control.h"

#include "loop.h"
#include "node/drain.h"
#include "process.h"
#include "tree.h"

#include <inttypes.h>
#include <stdio.h>

struct control {
    struct sfs_handle handle;
    pid_t opener;
    pthread_mutex_t lock;
    struct sfs_buffer request;
    struct sfs_buffer document; /* follows an answer that it would be too long for */
    size_t document_read;
    struct sfs_attempt *draft;
    char draft_name[SFS_NAME_SIZE], map[SFS_NAME_SIZE];
};

static struct control *control_of(struct sfs_handle *handle)
{
    return SFS_CONTAINER(handle, struct control, handle);
}

/* By name, since a command that truncates its output replaces the attempt. */
static void remove_draft(struct sfs_call *call, const struct control *control,
                         struct sfs_attempt *draft)
{
    struct sfs_error never;
    (void)sfs_shuffle_remove_map(call->fs->attempts, sfs_attempt_entry(draft)->shuffle,
                                 control->draft_name, &call->wait, &never);
}

/* If the draft has failed by itself, that is the cause that is kept, and left in *why. */
static int fail_draft(struct sfs_call *call, struct control *control, struct sfs_error *why)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = SFS_TAKE(control->draft);
    sfs_attempt_fail(draft, why, &call->wait);
    /* It cannot commit now, but this lists the map as failed even if the draft was replaced. */
    (void)sfs_attempt_commit(draft, NULL, &call->wait, why);
    remove_draft(call, control, draft);
    return -1;
}

static int end_draft(struct sfs_call *call, struct control *control,
                     const struct sfs_control_request *request, struct sfs_buffer *text)
{
    if (!control->draft)
        return SFS_FAIL(&call->err, EINVAL, "no draft has been adopted");
    if (request->operation == SFS_CONTROL_FAIL) {
        sfs_error_set(&call->err, EIO, "%.*s",
                      (int)MIN(request->failure.length, sizeof call->err.message),
                      request->failure.bytes);
        return fail_draft(call, control, &call->err);
    }
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = SFS_TAKE(control->draft);
    int result = sfs_commit_draft(call, draft, control->map);
    /* If it is still open at the tracker, to remove it would let the shuffle be sealed without it.
     */
    if (result < 0 && sfs_attempt_entry(draft)->is_registered)
        sfs_attempt_fail(draft, &call->err, &call->wait);
    sfs_buffer_add(text, sfs_slice_of(sfs_attempt_warnings(draft)));
    remove_draft(call, control, draft);
    return result;
}

static int adopt(struct sfs_call *call, struct control *control, struct sfs_shuffle *shuffle,
                 const struct sfs_control_request *request, struct sfs_buffer *text)
{
    SFS_AUTO_FREE char *name = sfs_slice_copy(request->draft, &call->err);
    if (!name)
        return -1;
    if (control->draft || !sfs_is_draft_name(name) || sfs_check_file_name(name, &call->err) < 0)
        return SFS_FAIL(&call->err, EINVAL, "'%s' cannot be adopted", name);
    sfs_name_copy(control->map, request->map);
    sfs_name_copy(control->draft_name, name);
    struct sfs_attempt_options options = {SFS_NAMED_DRAFT, name, request->map};
    if (!(control->draft = sfs_begin_attempt(call, shuffle, options)))
        return -1;
    /* Commands share one view, in which nothing is renamed. */
    sfs_buffer_printf(text, SFS_VIEW_PREFIX "commands");
    return 0;
}

static int check_has_map(struct sfs_call *call, struct sfs_shuffle *shuffle, const char *map)
{
    struct sfs_map_facts facts;
    SFS_TRY(sfs_map_settle(call->fs->attempts, shuffle, map, &facts, &call->wait, &call->err));
    return facts.committed && !facts.lost
               ? 0
               : SFS_FAIL(&call->err, ENODATA, "there is no map '%s'", map);
}

/* EINPROGRESS while it goes well, and EAGAIN while something stands in its way. */
static int await_drain(struct sfs_call *call)
{
    const struct sfs_runtime *runtime = call->fs->runtime;
    struct sfs_drain_progress progress =
        sfs_drain_await_news(sfs_node_draining(call->fs->node), SFS_LONGEST_HOLD_MS);
    if (runtime->duty == SFS__DUTY__SERVING)
        return SFS_FAIL(&call->err, ECANCELED, "the drain was cancelled");
    if (progress.has_left && sfs_node_is_tracker(call->fs->node))
        return SFS_FAIL(&call->err, EBUSY,
                        "its maps have moved, but no other node can be the tracker; mount one with "
                        "--listen and without --never-tracker, and drain again");
    if (progress.has_left)
        return 0;
    char left[96];
    (void)snprintf(left, sizeof left, "%" PRIu64 " maps to move, %" PRIu64 " being written",
                   progress.copies, progress.writers);
    if (!runtime->tracker_answers)
        return SFS_FAIL(&call->err, EAGAIN, "%s; the tracker does not answer", left);
    if (progress.obstacle.code)
        return SFS_FAIL(&call->err, EAGAIN, "%s; %s", left, progress.obstacle.message);
    if (progress.copies > 0 && progress.copies_wanted == 0 && progress.tracker_knows)
        return SFS_FAIL(&call->err, EAGAIN,
                        "%s; they wait for another node to copy them, or are lost and must be "
                        "written again or removed",
                        left);
    return SFS_FAIL(&call->err, EINPROGRESS, "%s", left);
}

static int check_operator(struct sfs_call *call, const char *verb)
{
    return call->caller.user == 0 || call->caller.user == geteuid()
               ? 0
               : SFS_FAIL(&call->err, EACCES,
                          "only root and the user who mounted the node may %s it", verb);
}

static int control_drain(struct sfs_call *call, enum sfs_control_operation operation)
{
    SFS_TRY(check_operator(call, "drain"));
    if (operation == SFS_CONTROL_AWAIT_DRAIN)
        return await_drain(call);
    return operation == SFS_CONTROL_DRAIN
               ? sfs_node_drain(call->fs->node, &call->err)
               : sfs_drain_cancel(sfs_node_draining(call->fs->node), &call->err);
}

static int perform(struct sfs_call *call, struct control *control, struct sfs_buffer *text)
{
    struct sfs_filesystem *fs = call->fs;
    struct sfs_error *err = &call->err;
    struct sfs_control_request request;
    SFS_TRY(sfs_control_decode(sfs_buffer_slice(&control->request), &request, err));
    if (request.operation == SFS_CONTROL_SETTLE)
        return sfs_attempts_settle(fs->attempts, (struct sfs_close_filter){0}, &call->wait, err);
    if (request.operation == SFS_CONTROL_DRAIN || request.operation == SFS_CONTROL_CANCEL_DRAIN ||
        request.operation == SFS_CONTROL_AWAIT_DRAIN)
        return control_drain(call, request.operation);
    if (request.operation == SFS_CONTROL_RELOAD)
        return check_operator(call, "reload") ?: sfs_node_reload(fs->node, err);
    if (request.operation == SFS_CONTROL_WATCH && !request.shuffle[0])
        return sfs_node_watch(fs->node, "", &call->wait, &control->document, err);
    if (request.operation == SFS_CONTROL_COMMIT || request.operation == SFS_CONTROL_FAIL)
        return end_draft(call, control, &request, text);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
        request.operation == SFS_CONTROL_CREATE
            ? sfs_shuffle_create(fs->catalog, request.shuffle, request.settings, call->caller, true,
                                 &call->wait, err)
            : sfs_shuffle_open(fs->catalog, request.shuffle, &call->wait, err);
    if (!shuffle || sfs_check_may_see(call, shuffle) < 0)
        return -1;
    if (request.operation == SFS_CONTROL_WAIT)
        return sfs_shuffle_await(fs->attempts, shuffle, sfs_now_ms() + (int64_t)request.timeout_ms,
                                 &call->wait, err);
    if (request.operation == SFS_CONTROL_WATCH)
        return sfs_node_watch(fs->node, request.shuffle, &call->wait, &control->document, err);
    if (request.operation == SFS_CONTROL_HAS_MAP)
        return check_has_map(call, shuffle, request.map);
    SFS_TRY(sfs_check_owner(call, shuffle));
    switch (request.operation) {
    case SFS_CONTROL_REMOVE:
        return sfs_shuffle_remove(fs->attempts, shuffle, false, &call->wait, err);
    case SFS_CONTROL_SEAL:
        return sfs_shuffle_seal(fs->attempts, shuffle, &call->wait, err);
    case SFS_CONTROL_ADOPT:
        return adopt(call, control, shuffle, &request, text);
    default:
        return 0;
    }
}

static int write_request(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                         struct sfs_slice bytes)
{
    (void)offset;
    struct control *control = control_of(handle);
    if (pthread_mutex_trylock(&control->lock) != 0)
        return SFS_FAIL(&call->err, EBUSY, "a request is being answered");
    bool fits = control->request.length + bytes.length <= SFS_MAX_SETTINGS_TEXT;
    if (fits)
        sfs_buffer_add(&control->request, bytes);
    int result = fits ? sfs_buffer_check(&control->request, &call->err)
                      : SFS_FAIL(&call->err, EFBIG, "the request is too long");
    pthread_mutex_unlock(&control->lock);
    return result;
}

static bool changes_a_shuffle(enum sfs_control_operation operation)
{
    return operation == SFS_CONTROL_CREATE || operation == SFS_CONTROL_REMOVE ||
           operation == SFS_CONTROL_SEAL || operation == SFS_CONTROL_ADOPT ||
           operation == SFS_CONTROL_COMMIT || operation == SFS_CONTROL_FAIL;
}

static int take_note(struct sfs_call *call, struct sfs_handle *handle, unsigned command,
                     struct sfs_slice argument)
{
    struct sfs_control_note note;
    if (command != SFS_CONTROL_IOCTL || argument.length != sizeof note)
        return SFS_FAIL(&call->err, ENOTTY, "no such ioctl");
    memcpy(&note, argument.bytes, sizeof note);
    struct sfs_slice bytes = {note.bytes, MIN(note.length, sizeof note.bytes)};
    struct sfs_control_request request;
    SFS_TRY(sfs_control_decode(bytes, &request, &call->err));
    if (changes_a_shuffle(request.operation))
        return SFS_FAIL(&call->err, EROFS, "the mount is read-only");
    return write_request(call, handle, 0, bytes);
}

/* The work is done here and not in the write, during which the kernel locks the file. */
static int read_answer(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    sfs_loop_may_wait();
    struct control *control = control_of(handle);
    SFS_AUTO_BUFFER struct sfs_buffer answer = {0};
    pthread_mutex_lock(&control->lock);
    if (control->request.length > 0) {
        SFS_AUTO_BUFFER struct sfs_buffer text = {0};
        sfs_buffer_free(&control->document);
        control->document_read = 0;
        bool failed = perform(call, control, &text) < 0;
        sfs_put_number(&answer, failed ? (uint64_t)call->err.code : 0);
        sfs_put_text(&answer, failed ? call->err.message : "");
        sfs_put_bytes(&answer, sfs_buffer_slice(&text));
        answer.failed |= text.failed;
    } else {
        struct sfs_slice rest =
            sfs_slice_after(sfs_buffer_slice(&control->document), control->document_read);
        sfs_buffer_append(&answer, rest.bytes, MIN(rest.length, read.length));
        control->document_read += answer.length;
    }
    sfs_buffer_free(&control->request);
    pthread_mutex_unlock(&control->lock);
    read.offset = 0;
    return sfs_buffer_check(&answer, &call->err)
               ?: sfs_deliver_text(call, sfs_buffer_slice(&answer), read);
}

static void abandon_draft(struct sfs_call *call, struct control *control)
{
    struct sfs_error why;
    sfs_error_set(&why, EIO, "the shufflefs command that was writing it was killed");
    SFS_LOCKED(&control->lock);
    if (control->draft)
        (void)fail_draft(call, control, &why);
}

/* A killed command's draft is gone by the time that its parent hears of its end. */
static int flush_control(struct sfs_call *call, struct sfs_handle *handle)
{
    struct sfs_error why;
    if (call->thread != 0 && sfs_process_has_failed(call->thread, call->caller.user, &why) &&
        sfs_process_of(call->thread) == control_of(handle)->opener)
        abandon_draft(call, control_of(handle));
    return 0;
}

static void release_control(struct sfs_call *call, struct sfs_handle *handle)
{
    struct control *control = control_of(handle);
    abandon_draft(call, control);
    sfs_buffer_free(&control->request);
    sfs_buffer_free(&control->document);
    free(control);
}

static struct sfs_handle *open_control(struct sfs_call *call, struct sfs_place place, int flags)
{
    (void)place, (void)flags;
    static const struct sfs_handle_kind kind = {.read = read_answer,
                                                .write = write_request,
                                                .ioctl = take_note,
                                                .flush = flush_control,
                                                .release = release_control};
    struct control *control = sfs_calloc(1, sizeof *control, &call->err);
    if (!control)
        return NULL;
    control->handle.kind = &kind;
    control->opener = sfs_process_of(call->thread);
    pthread_mutex_init(&control->lock, NULL);
    return &control->handle;
}

const struct sfs_kind sfs_kind_control = {
    .name = SFS_CONTROL_FILE, .mode = S_IFREG | 0666, .open = open_control};

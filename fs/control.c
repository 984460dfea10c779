#include "control.h"

#include "loop.h"
#include "process.h"
#include "tree.h"

struct control {
    struct sfs_handle handle;
    pid_t opener;
    pthread_mutex_t lock;
    struct sfs_buffer request;
    struct sfs_attempt *draft;
    char draft_name[SFS_NAME_SIZE], map[SFS_NAME_SIZE];
};

static struct control *control_of(struct sfs_handle *handle)
{
    return SFS_CONTAINER(handle, struct control, handle);
}

/* By name, since a command that truncates its output replaces the attempt. */
static void remove_draft(struct sfs_call *call, const struct control *control, struct sfs_job *job)
{
    struct sfs_error never;
    (void)sfs_job_remove_map(job, control->draft_name, &call->wait, &never);
}

/* If the draft has failed by itself, that is the cause that is kept, and left in *why. */
static void fail_draft(struct sfs_call *call, struct control *control, struct sfs_error *why)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = SFS_TAKE(control->draft);
    (void)sfs_attempt_check(draft, why);
    sfs_attempt_fail(draft, control->map, why, &call->wait);
    remove_draft(call, control, draft->job);
}

static int end_draft(struct sfs_call *call, struct control *control,
                     const struct sfs_control_request *request)
{
    if (!control->draft)
        return SFS_FAIL(&call->err, EINVAL, "no draft has been adopted");
    if (request->operation == SFS_CONTROL_FAIL) {
        sfs_error_set(&call->err, EIO, "%.*s",
                      (int)MIN(request->text.length, sizeof call->err.message),
                      request->text.bytes);
        fail_draft(call, control, &call->err);
        return -1;
    }
    if (sfs_attempt_check(control->draft, &call->err) < 0) {
        fail_draft(call, control, &call->err);
        return -1;
    }
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = SFS_TAKE(control->draft);
    int result = sfs_commit_draft(call, draft, control->map);
    remove_draft(call, control, draft->job);
    return result;
}

static int adopt(struct sfs_call *call, struct control *control, struct sfs_job *job,
                 const struct sfs_control_request *request)
{
    SFS_AUTO_FREE char *name = sfs_slice_copy(request->text, &call->err);
    if (!name || sfs_check_map_name(request->map, &call->err) < 0)
        return -1;
    if (control->draft || !sfs_is_draft_name(name) || sfs_check_file_name(name, &call->err) < 0)
        return SFS_FAIL(&call->err, EINVAL, "'%s' cannot be adopted", name);
    if (!sfs_job_name_state(job, request->map).committed && sfs_job_summary(job).complete)
        return SFS_FAIL(&call->err, EROFS, "the shuffle is complete, so it takes no new map");
    sfs_name_copy(control->map, request->map);
    sfs_name_copy(control->draft_name, name);
    return (control->draft = sfs_begin_attempt(call, job, name)) ? 0 : -1;
}

static int check_has_map(struct sfs_call *call, struct sfs_job *job, const char *map)
{
    SFS_TRY(sfs_job_settle(job, map, SFS_SETTLE_ALL, &call->wait, &call->err));
    struct sfs_name_state state = sfs_job_name_state(job, map);
    return state.committed && !state.map.lost
               ? 0
               : SFS_FAIL(&call->err, ENODATA, "there is no map '%s'", map);
}

static int perform(struct sfs_call *call, struct control *control)
{
    struct sfs_node *node = call->fs->node;
    struct sfs_error *err = &call->err;
    struct sfs_control_request request;
    SFS_TRY(sfs_control_decode(sfs_buffer_slice(&control->request), &request, err));
    if (request.operation == SFS_CONTROL_SETTLE)
        return sfs_node_settle(node, &call->wait, err);
    if (request.operation == SFS_CONTROL_COMMIT || request.operation == SFS_CONTROL_FAIL)
        return end_draft(call, control, &request);
    SFS_AUTO_JOB struct sfs_job *job = request.operation == SFS_CONTROL_CREATE
                                           ? sfs_job_create(node, request.shuffle, request.text,
                                                            call->caller, true, &call->wait, err)
                                           : sfs_job_open(node, request.shuffle, &call->wait, err);
    if (!job)
        return -1;
    switch (request.operation) {
    case SFS_CONTROL_WAIT:
        return sfs_job_await(job, sfs_now_ms() + (int64_t)request.number, &call->wait, err);
    case SFS_CONTROL_HAS_MAP:
        return check_has_map(call, job, request.map);
    case SFS_CONTROL_REMOVE:
        return sfs_check_owner(call, job) ?: sfs_job_remove(job, false, &call->wait, err);
    case SFS_CONTROL_SEAL:
        return sfs_check_owner(call, job) ?: sfs_job_seal(job, &call->wait, err);
    case SFS_CONTROL_ADOPT:
        return sfs_check_owner(call, job) ?: adopt(call, control, job, &request);
    default:
        return sfs_check_owner(call, job);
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

/* The work is done here and not in the write, during which the kernel locks the file. */
static int read_answer(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    sfs_loop_may_wait();
    struct control *control = control_of(handle);
    SFS_AUTO_BUFFER struct sfs_buffer answer = {0};
    pthread_mutex_lock(&control->lock);
    if (control->request.length > 0) {
        bool failed = perform(call, control) < 0;
        sfs_put_number(&answer, failed ? (uint64_t)call->err.code : 0);
        sfs_put_text(&answer, failed ? call->err.message : "");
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
        fail_draft(call, control, &why);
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
    free(control);
}

static struct sfs_handle *open_control(struct sfs_call *call, struct sfs_place place, int flags)
{
    (void)place, (void)flags;
    static const struct sfs_handle_kind kind = {.read = read_answer,
                                                .write = write_request,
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

/* Maps that commit at their last close. Each open for writing is an attempt of its own.
 *
 * FLUSH comes with every close, while the closer can still be examined, but does not say whether
 * it is the last. RELEASE says so, but comes after `close` has returned. So each FLUSH makes
 * readers wait (node/closes.h), and a watcher lets them go on when a write follows, or when it
 * finds a process that still has the file open. No lock here is held while the tracker is asked. */
#include "process.h"
#include "tree.h"

enum {
    WATCH_MS = 10,
    FIRST_SEARCH_MS = 20, /* RELEASE nearly always comes long before */
    UNSEEN_HOLDER_MS = 5000,
    EMPTY_DELAY_MS = 1000,
};

struct writing {
    struct sfs_handle handle;
    struct sfs_filesystem *fs;
    struct sfs_inode *inode;
    struct sfs_task watcher;
    bool appends;
    uint64_t verdicts_at_open;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sfs_attempt *attempt;
    pid_t *writers, last_writer, last_closer;
    size_t writer_count, writer_capacity;
    struct sfs_error process_failure; /* the latest */

    uint64_t undecided_close; /* the attempt's number for it; 0 if there is none */
    int64_t flushed_ms;
    uint64_t flushes;
    bool known_open; /* since the last FLUSH */
    bool watched, released;
    bool has_left; /* the inode's count of writers; under its lock */
    uint64_t opens_at_release;
};

static struct writing *writing_of(struct sfs_handle *handle)
{
    return SFS_CONTAINER(handle, struct writing, handle);
}

static bool has_written(const struct writing *writing, pid_t process)
{
    for (size_t i = writing->writer_count; i-- > 0;)
        if (writing->writers[i] == process)
            return true;
    return false;
}

/* A thread is resolved to its process now, since another thread may be the one that closes. */
static int note_writer(struct writing *writing, pid_t thread, struct sfs_error *err)
{
    if (thread == writing->last_writer && writing->writer_count > 0)
        return 0;
    pid_t process = sfs_process_of(thread);
    if (!has_written(writing, process)) {
        SFS_TRY(SFS_GROW(writing->writers, writing->writer_capacity, writing->writer_count, err));
        writing->writers[writing->writer_count++] = process;
    }
    writing->last_writer = thread;
    return 0;
}

/* An empty attempt must not commit over the head of another that was open beside it, as with
 * `touch` on a map being written, or `cmd > /dev/stdout`. Returns whether there was none. */
static bool leave_inode(struct writing *writing, bool has_verdict)
{
    struct sfs_inode *inode = writing->inode;
    SFS_LOCKED(&inode->lock);
    if (writing->has_left)
        return false;
    writing->has_left = true;
    inode->verdicts += has_verdict;
    writing->opens_at_release = inode->opens;
    if (--inode->writers > 0)
        return false;
    if (inode->first_written)
        sfs_attempt_release(SFS_TAKE(inode->first_written));
    inode->reopened_as_output = false;
    return inode->verdicts == writing->verdicts_at_open;
}

static struct sfs_attempt *attempt_of(struct writing *writing)
{
    SFS_LOCKED(&writing->lock);
    return sfs_attempt_retain(writing->attempt);
}

/* `{ a; b >> /dev/stdout; } > map` is one task's output in two attempts, so neither is whole. */
static int check_first_write(struct sfs_call *call, struct writing *writing,
                             struct sfs_attempt *attempt)
{
    struct sfs_inode *inode = writing->inode;
    pthread_mutex_lock(&inode->lock);
    if (!inode->first_written && !writing->has_left)
        inode->first_written = sfs_attempt_retain(attempt);
    SFS_AUTO_ATTEMPT struct sfs_attempt *other =
        inode->reopened_as_output && inode->first_written && inode->first_written != attempt
            ? sfs_attempt_retain(inode->first_written)
            : NULL;
    pthread_mutex_unlock(&inode->lock);
    if (!other)
        return 0;
    sfs_error_set(&call->err, EBUSY,
                  "it was also written through /dev/stdout, which opens it anew; write to the "
                  "descriptor (>&1), or through a pipe");
    sfs_attempt_fail(other, &call->err, &call->wait);
    return -1;
}

static int write_map(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                     struct sfs_slice bytes)
{
    struct writing *writing = writing_of(handle);
    pthread_mutex_lock(&writing->lock);
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_attempt_retain(writing->attempt);
    writing->known_open = true;
    int noted = note_writer(writing, call->thread, &call->err);
    pthread_mutex_unlock(&writing->lock);
    if (noted < 0 ||
        (sfs_attempt_size(attempt) == 0 && check_first_write(call, writing, attempt) < 0)) {
        sfs_attempt_fail(attempt, &call->err, &call->wait);
        return -1;
    }
    return sfs_attempt_write(attempt, writing->appends ? SFS_APPEND : offset, bytes, &call->wait,
                             &call->err);
}

static struct sfs_attempt *begin_attempt(struct sfs_call *call, const struct sfs_inode *inode)
{
    return sfs_begin_attempt(call, inode->shuffle,
                             (struct sfs_attempt_options){SFS_ON_CLOSE, inode->name});
}

static int truncate_map(struct sfs_call *call, struct sfs_handle *handle, uint64_t size)
{
    struct writing *writing = writing_of(handle);
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = attempt_of(writing);
    SFS_TRY(sfs_attempt_check(attempt, &call->err));
    if (size == sfs_attempt_size(attempt))
        return 0;
    if (size != 0)
        return sfs_fail_truncation(call, attempt, size);
    struct sfs_attempt *fresh = begin_attempt(call, writing->inode);
    if (!fresh) {
        sfs_attempt_fail(attempt, &call->err, &call->wait);
        return -1;
    }
    sfs_inode_set_attempt(writing->inode, fresh);
    pthread_mutex_lock(&writing->lock);
    SFS_AUTO_ATTEMPT struct sfs_attempt *replaced = writing->attempt;
    writing->attempt = fresh;
    writing->writer_count = writing->undecided_close = 0;
    pthread_mutex_unlock(&writing->lock);
    sfs_attempt_abort(replaced, &call->wait);
    return 0;
}

static int sync_map(struct sfs_call *call, struct sfs_handle *handle)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = attempt_of(writing_of(handle));
    return sfs_attempt_check(attempt, &call->err);
}

static bool is_stopping(void *fs)
{
    return ((struct sfs_filesystem *)fs)->stopping;
}

/* Needs the lock, and drops it meanwhile. */
static void let_readers_go_on(struct writing *writing)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_attempt_retain(writing->attempt);
    uint64_t close = writing->undecided_close;
    writing->undecided_close = 0;
    pthread_mutex_unlock(&writing->lock);
    sfs_attempt_stay_open(attempt, close,
                          &(struct sfs_wait){.cancelled = is_stopping, .context = writing->fs});
    pthread_mutex_lock(&writing->lock);
}

/* Needs the lock, and drops it meanwhile. */
static void search_for_holder(struct writing *writing)
{
    uint64_t flushes = writing->flushes;
    pid_t likely = writing->last_closer;
    pthread_mutex_unlock(&writing->lock);
    bool held =
        sfs_file_is_open(writing->fs->device, sfs_inode_number(writing->inode->key, 0), likely);
    pthread_mutex_lock(&writing->lock);
    if (flushes == writing->flushes &&
        (held || sfs_now_ms() - writing->flushed_ms > UNSEEN_HOLDER_MS))
        writing->known_open = true;
}

static void destroy(struct writing *writing)
{
    sfs_attempt_release(writing->attempt);
    sfs_inode_release(writing->fs, writing->inode);
    free(writing->writers);
    free(writing);
}

static void watch(struct sfs_task *task)
{
    struct writing *writing = SFS_CONTAINER(task, struct writing, watcher);
    SFS_LOCKED(&writing->lock);
    for (int64_t searched_ms = 0; writing->undecided_close && !writing->released;) {
        sfs_cond_wait_ms(&writing->changed, &writing->lock, WATCH_MS);
        /* A search reads all of /proc, so they grow further apart. */
        int64_t since_flush = sfs_now_ms() - writing->flushed_ms;
        if (!writing->released && !writing->known_open && since_flush >= FIRST_SEARCH_MS &&
            sfs_now_ms() - searched_ms >= since_flush / 4) {
            search_for_holder(writing);
            searched_ms = sfs_now_ms();
        }
        if (!writing->released && writing->known_open && writing->undecided_close)
            let_readers_go_on(writing);
    }
    writing->watched = false;
    pthread_cond_broadcast(&writing->changed);
}

/* Fails if the closer has failed and has written. */
static int judge_closer(struct sfs_call *call, struct writing *writing, bool *likely_to_fail)
{
    struct sfs_error why;
    bool has_failed = sfs_process_has_failed(call->thread, call->caller.user, &why);
    pid_t failed_process = has_failed ? sfs_process_of(call->thread) : 0;
    SFS_LOCKED(&writing->lock);
    writing->last_closer = call->thread;
    if (has_failed)
        writing->process_failure = why;
    *likely_to_fail =
        has_failed || (writing->process_failure.code && sfs_attempt_size(writing->attempt) == 0);
    if (!has_failed || !has_written(writing, failed_process))
        return 0;
    call->err = why;
    return -1;
}

static int close_attempt(struct sfs_call *call, struct writing *writing,
                         struct sfs_attempt *attempt, uint64_t *close)
{
    bool likely_to_fail;
    SFS_TRY(sfs_attempt_check(attempt, &call->err));
    if (judge_closer(call, writing, &likely_to_fail) < 0) {
        sfs_attempt_fail(attempt, &call->err, &call->wait);
        return -1;
    }
    struct sfs_wait wait = likely_to_fail ? sfs_brief_wait(NULL) : call->wait;
    return sfs_attempt_close(attempt, likely_to_fail, close, &wait, &call->err);
}

static int flush_map(struct sfs_call *call, struct sfs_handle *handle)
{
    struct writing *writing = writing_of(handle);
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = attempt_of(writing);
    uint64_t close;
    if (close_attempt(call, writing, attempt, &close) < 0) {
        (void)leave_inode(writing, true);
        return -1;
    }
    pthread_mutex_lock(&writing->lock);
    writing->flushes++;
    writing->known_open = false;
    writing->flushed_ms = sfs_now_ms();
    if (attempt == writing->attempt)
        writing->undecided_close = MAX(writing->undecided_close, close);
    bool needs_watcher = !writing->watched;
    writing->watched = true;
    pthread_mutex_unlock(&writing->lock);
    if (needs_watcher)
        sfs_pool_submit(call->fs->watchers, &writing->watcher);
    return 0;
}

static bool is_opened_again(struct writing *writing)
{
    struct sfs_inode *inode = writing->inode;
    SFS_LOCKED(&inode->lock);
    int64_t until = writing->flushed_ms + EMPTY_DELAY_MS;
    while (inode->opens == writing->opens_at_release && sfs_now_ms() < until &&
           !writing->fs->stopping)
        sfs_cond_wait_ms(&inode->changed, &inode->lock,
                         MIN(until - sfs_now_ms(), SFS_WAIT_SLICE_MS));
    return inode->opens != writing->opens_at_release;
}

static void conclude(struct writing *writing, bool commits)
{
    struct sfs_wait wait =
        writing->fs->stopping ? sfs_brief_wait(NULL) : sfs_runtime_wait(writing->fs->runtime, NULL);
    struct sfs_error listed_in_status;
    if (commits)
        (void)sfs_attempt_commit(writing->attempt, NULL, &wait, &listed_in_status);
    else
        sfs_attempt_abort(writing->attempt, &wait);
    destroy(writing);
}

/* Some programs create their output, close it, and open it again to write. */
static void commit_empty_later(struct sfs_task *task)
{
    struct writing *writing = SFS_CONTAINER(task, struct writing, watcher);
    conclude(writing, !is_opened_again(writing));
}

static void commit_in_turn(struct sfs_task *task)
{
    conclude(SFS_CONTAINER(task, struct writing, watcher), true);
}

/* A waiting commit holds a thread, whose stack is outside the budget. So in a crowd they queue. */
static void commit_or_queue(struct sfs_call *call, struct writing *writing)
{
    struct sfs_filesystem *fs = call->fs;
    if (fs->closes_committing++ < SFS_MOST_COMMITTERS) {
        (void)sfs_attempt_commit(writing->attempt, NULL, &call->wait, &call->err);
        destroy(writing);
    } else {
        writing->watcher.run = commit_in_turn;
        sfs_pool_submit(fs->committers, &writing->watcher);
    }
    fs->closes_committing--;
}

static void stop_watching(struct writing *writing)
{
    SFS_LOCKED(&writing->lock);
    writing->released = true;
    if (writing->watched && sfs_pool_withdraw(writing->fs->watchers, &writing->watcher))
        writing->watched = false;
    pthread_cond_broadcast(&writing->changed);
    while (writing->watched)
        pthread_cond_wait(&writing->changed, &writing->lock);
}

static void release_map(struct sfs_call *call, struct sfs_handle *handle)
{
    struct writing *writing = writing_of(handle);
    stop_watching(writing);
    struct sfs_attempt *attempt = writing->attempt;
    if (!call->request)
        sfs_error_set(&writing->process_failure, EIO, "the daemon stopped while it was open");
    bool fails = !call->request || sfs_attempt_is_likely_to_fail(attempt);
    bool is_empty =
        !fails && sfs_attempt_size(attempt) == 0 && sfs_attempt_check(attempt, &call->err) == 0;
    /* Before the outcome shows, so that a retry is not taken for a rival. */
    bool was_alone = leave_inode(writing, !is_empty);
    if (fails)
        sfs_attempt_fail(attempt, &writing->process_failure, &call->wait);
    if (is_empty && was_alone) {
        writing->watcher.run = commit_empty_later;
        sfs_pool_submit(call->fs->watchers, &writing->watcher);
    } else if (is_empty) {
        sfs_attempt_abort(attempt, &call->wait);
        destroy(writing);
    } else {
        commit_or_queue(call, writing);
    }
}

struct sfs_handle *sfs_open_unfinished_map(struct sfs_call *call, struct sfs_inode *inode,
                                           int flags)
{
    static const struct sfs_handle_kind kind = {.write = write_map,
                                                .truncate = truncate_map,
                                                .sync = sync_map,
                                                .flush = flush_map,
                                                .release = release_map};
    struct writing *writing = sfs_calloc(1, sizeof *writing, &call->err);
    if (!writing || !(writing->attempt = begin_attempt(call, inode))) {
        free(writing);
        return NULL;
    }
    writing->handle.kind = &kind;
    writing->fs = call->fs;
    writing->inode = sfs_inode_retain(call->fs, inode);
    writing->watcher.run = watch;
    writing->appends = flags & O_APPEND;
    pthread_mutex_init(&writing->lock, NULL);
    pthread_cond_init(&writing->changed, NULL);
    sfs_inode_set_attempt(inode, writing->attempt);
    bool is_output =
        sfs_process_prints_to(call->thread, call->fs->device, sfs_inode_number(inode->key, 0));
    SFS_LOCKED(&inode->lock);
    inode->reopened_as_output |= is_output && inode->writers > 0;
    inode->writers++;
    inode->opens++;
    writing->verdicts_at_open = inode->verdicts;
    pthread_cond_broadcast(&inode->changed);
    return &writing->handle;
}

static int refuse_reading(struct sfs_call *call, struct sfs_inode *inode)
{
    struct sfs_map_facts facts;
    SFS_TRY(sfs_map_settle(call->fs->attempts, inode->shuffle, inode->name, &facts, &call->wait,
                           &call->err));
    if (facts.committed)
        return SFS_FAIL(&call->err, facts.lost ? EIO : ESTALE,
                        "the map has another inode now, or is lost");
    return SFS_FAIL(&call->err, facts.being_written ? ENODATA : ENOENT,
                    "the map has not committed");
}

static struct sfs_handle *open_unfinished(struct sfs_call *call, struct sfs_place place, int flags)
{
    struct sfs_inode *inode = place.inode;
    if (!sfs_opens_to_write(flags))
        (void)refuse_reading(call, inode);
    else if (sfs_await_own_closes(call, inode->shuffle, inode->name) == 0)
        return sfs_open_unfinished_map(call, inode, flags);
    return NULL;
}

/* A map that has just been closed has another size and inode number by now, or soon. */
static int examine_unfinished(struct sfs_call *call, struct sfs_place place,
                              struct sfs_attributes *attributes)
{
    struct sfs_inode *inode = place.inode;
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_inode_attempt(call->fs, inode);
    SFS_TRY(sfs_examine_attempt(call, place, attributes));
    if (attempt && (sfs_attempt_size(attempt) == 0 ||
                    sfs_process_holds(call->thread, call->fs->device, attributes->number)))
        return 0;
    struct sfs_map_facts facts;
    SFS_TRY(sfs_await_own_closes(call, inode->shuffle, inode->name));
    SFS_TRY(sfs_map_ask(inode->shuffle, inode->name, true, &facts, &call->wait, &call->err));
    return facts.committed && !facts.lost && !facts.being_written
               ? SFS_FAIL(&call->err, ESTALE, "the map has committed")
               : 0;
}

static int truncate_by_name(struct sfs_call *call, struct sfs_inode *inode, uint64_t size)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_inode_attempt(call->fs, inode);
    if (size == (attempt ? sfs_attempt_size(attempt) : 0))
        return 0;
    return SFS_FAIL(&call->err, EINVAL, "only its writer can truncate a map");
}

const struct sfs_kind sfs_kind_unfinished_map = {.name = "unfinished map",
                                                 .mode = S_IFREG | 0644,
                                                 .examine = examine_unfinished,
                                                 .open = open_unfinished,
                                                 .truncate = truncate_by_name};

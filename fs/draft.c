/* Drafts: files that any number of processes may append to, until a rename commits them. */
#include "tree.h"

struct draft_handle {
    struct sfs_handle handle;
    bool appends;
    pthread_mutex_t lock;
    struct sfs_attempt *attempt;
};

static struct draft_handle *draft_of(struct sfs_handle *handle)
{
    return SFS_CONTAINER(handle, struct draft_handle, handle);
}

static struct sfs_attempt *attempt_of(struct sfs_handle *handle)
{
    SFS_LOCKED(&draft_of(handle)->lock);
    return sfs_attempt_retain(draft_of(handle)->attempt);
}

int sfs_find_draft(struct sfs_call *call, struct sfs_attempt *draft, struct sfs_found *found)
{
    const struct sfs_entry *entry = sfs_attempt_entry(draft);
    SFS_TRY(sfs_inode_get(call, &sfs_kind_draft, entry->shuffle, entry->file_id, 0, NULL, found));
    sfs_inode_set_attempt(found->place.inode, draft);
    return sfs_examine_attempt(call, found->place, &found->attributes);
}

int sfs_commit_draft(struct sfs_call *call, struct sfs_attempt *draft, const char *name)
{
    /* A map of that name whose close has returned came first. */
    SFS_TRY(sfs_await_own_closes(call, sfs_attempt_entry(draft)->shuffle, name));
    return sfs_attempt_commit(draft, name, &call->wait, &call->err);
}

static int fail_gone(struct sfs_call *call)
{
    return SFS_FAIL(&call->err, ESTALE, "the draft has been committed or removed");
}

/* Replaces *attempt with an empty draft if `size` calls for it. */
static int resize(struct sfs_call *call, struct sfs_inode *inode, struct sfs_attempt **attempt,
                  uint64_t size)
{
    char name[SFS_NAME_SIZE];
    if (size == sfs_attempt_size(*attempt) &&
        (size > 0 || sfs_attempt_state(*attempt) <= SFS_WRITING) &&
        sfs_attempt_check(*attempt, &call->err) == 0)
        return 0;
    if (size != 0)
        return sfs_fail_truncation(call, *attempt, size);
    if (!sfs_attempt_name(*attempt, name))
        return fail_gone(call);
    struct sfs_attempt *fresh =
        sfs_begin_attempt(call, inode->shuffle, (struct sfs_attempt_options){SFS_DRAFT, name});
    if (!fresh)
        return -1;
    sfs_inode_set_attempt(inode, fresh);
    sfs_attempt_release(*attempt);
    *attempt = fresh;
    return 0;
}

static int truncate_by_name(struct sfs_call *call, struct sfs_inode *inode, uint64_t size)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_inode_attempt(call->fs, inode);
    return attempt ? resize(call, inode, &attempt, size) : fail_gone(call);
}

static int truncate_draft(struct sfs_call *call, struct sfs_handle *handle, uint64_t size)
{
    struct draft_handle *draft = draft_of(handle);
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = attempt_of(handle);
    SFS_TRY(resize(call, handle->inode, &attempt, size));
    SFS_LOCKED(&draft->lock);
    sfs_attempt_release(draft->attempt);
    draft->attempt = SFS_TAKE(attempt);
    return 0;
}

static int write_draft(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                       struct sfs_slice bytes)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = attempt_of(handle);
    return sfs_attempt_write(attempt, draft_of(handle)->appends ? SFS_APPEND : offset, bytes,
                             &call->wait, &call->err);
}

static int check_draft(struct sfs_call *call, struct sfs_handle *handle)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = attempt_of(handle);
    return sfs_attempt_check(attempt, &call->err);
}

static void release_draft(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    struct draft_handle *draft = draft_of(handle);
    sfs_attempt_release(draft->attempt);
    free(draft);
}

static struct sfs_handle *open_draft(struct sfs_call *call, struct sfs_place place, int flags)
{
    static const struct sfs_handle_kind kind = {.write = write_draft,
                                                .truncate = truncate_draft,
                                                .sync = check_draft,
                                                .flush = check_draft,
                                                .release = release_draft};
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_inode_attempt(call->fs, place.inode);
    struct draft_handle *draft = NULL;
    if ((!attempt && fail_gone(call) < 0) ||
        ((flags & O_TRUNC) && resize(call, place.inode, &attempt, 0) < 0) ||
        !(draft = sfs_calloc(1, sizeof *draft, &call->err)))
        return NULL;
    sfs_inode_set_attempt(place.inode, attempt);
    *draft = (struct draft_handle){
        {.kind = &kind}, flags & O_APPEND, PTHREAD_MUTEX_INITIALIZER, SFS_TAKE(attempt)};
    return &draft->handle;
}

struct sfs_handle *sfs_create_draft(struct sfs_call *call, struct sfs_shuffle *shuffle,
                                    const char *name, int flags, struct sfs_found *found)
{
    /* Whoever does not ask for an empty file may be carrying on from before a restart. */
    struct sfs_entry_filter filter = {sfs_shuffle_id(shuffle), name};
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft =
        flags & (O_TRUNC | O_EXCL) ? NULL : sfs_attempts_find(call->fs->attempts, filter);
    if (draft)
        sfs_attempt_reveal(draft);
    else
        draft = sfs_begin_attempt(call, shuffle, (struct sfs_attempt_options){SFS_DRAFT, name});
    if (!draft || sfs_find_draft(call, draft, found) < 0)
        return NULL;
    struct sfs_handle *handle = open_draft(call, found->place, flags);
    if (!handle)
        sfs_inode_release(call->fs, found->place.inode);
    return handle;
}

const struct sfs_kind sfs_kind_draft = {.name = "draft",
                                        .mode = S_IFREG | 0644,
                                        .examine = sfs_examine_attempt,
                                        .open = open_draft,
                                        .truncate = truncate_by_name};

/* Drafts: files that any number of processes may append to, until a rename commits them. */
#include "tree.h"

struct draft_handle {
    struct sfs_handle handle;
    struct sfs_inode *inode;
    bool appends;
    pthread_mutex_t lock;
    struct sfs_attempt *attempt;
};

static struct draft_handle *draft_of(struct sfs_handle *handle)
{
    return SFS_CONTAINER(handle, struct draft_handle, handle);
}

int sfs_find_draft(struct sfs_call *call, struct sfs_attempt *draft, struct sfs_found *found)
{
    SFS_TRY(sfs_inode_get(call, &sfs_kind_draft, draft->job, draft->file_id, 0, NULL, found));
    sfs_inode_set_attempt(found->place.inode, draft);
    return sfs_examine_attempt(call, found->place, &found->attributes);
}

int sfs_commit_draft(struct sfs_call *call, struct sfs_attempt *draft, const char *name)
{
    /* A map of that name whose close has returned came first. */
    SFS_TRY(sfs_job_settle(draft->job, name, SFS_SETTLE_UNLESS_EMPTY, &call->wait, &call->err));
    struct sfs_wait wait = sfs_node_wait_again(call->fs->node, &call->wait);
    return sfs_attempt_commit(draft, name, &wait, &call->err);
}

/* Replaces *attempt with an empty draft if `size` calls for it. */
static int resize(struct sfs_call *call, struct sfs_inode *inode, struct sfs_attempt **attempt,
                  uint64_t size)
{
    char name[SFS_NAME_SIZE];
    if (size == (*attempt)->size && (size > 0 || !(*attempt)->finished) &&
        sfs_attempt_check(*attempt, &call->err) == 0)
        return 0;
    if (size != 0)
        return sfs_fail_truncation(call, *attempt, size);
    if (!sfs_attempt_name(*attempt, name))
        return SFS_FAIL(&call->err, ESTALE, "the draft has been committed or removed");
    struct sfs_attempt *fresh = sfs_begin_attempt(call, inode->job, name);
    if (!fresh)
        return -1;
    sfs_inode_set_attempt(inode, fresh);
    sfs_attempt_release(*attempt);
    *attempt = fresh;
    return 0;
}

static int truncate_by_name(struct sfs_call *call, struct sfs_inode *inode, uint64_t size)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_inode_attempt(inode);
    return resize(call, inode, &attempt, size);
}

static int truncate_draft(struct sfs_call *call, struct sfs_handle *handle, uint64_t size)
{
    struct draft_handle *draft = draft_of(handle);
    SFS_LOCKED(&draft->lock);
    return resize(call, draft->inode, &draft->attempt, size);
}

static int write_draft(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                       struct sfs_slice bytes)
{
    struct draft_handle *draft = draft_of(handle);
    SFS_LOCKED(&draft->lock);
    return sfs_attempt_write(draft->attempt, draft->appends ? SFS_APPEND : offset, bytes,
                             &call->wait, &call->err);
}

static int check_draft(struct sfs_call *call, struct sfs_handle *handle)
{
    struct draft_handle *draft = draft_of(handle);
    SFS_LOCKED(&draft->lock);
    return sfs_attempt_check(draft->attempt, &call->err);
}

static void release_draft(struct sfs_call *call, struct sfs_handle *handle)
{
    struct draft_handle *draft = draft_of(handle);
    sfs_attempt_release(draft->attempt);
    sfs_inode_release(call->fs, draft->inode, 1);
    free(draft);
}

static struct sfs_handle *open_draft(struct sfs_call *call, struct sfs_place place, int flags)
{
    static const struct sfs_handle_kind kind = {.write = write_draft,
                                                .truncate = truncate_draft,
                                                .sync = check_draft,
                                                .flush = check_draft,
                                                .release = release_draft};
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_inode_attempt(place.inode);
    struct draft_handle *draft = NULL;
    if (((flags & O_TRUNC) && resize(call, place.inode, &attempt, 0) < 0) ||
        !(draft = sfs_calloc(1, sizeof *draft, &call->err)))
        return NULL;
    *draft = (struct draft_handle){{.kind = &kind},
                                   sfs_inode_retain(call->fs, place.inode),
                                   flags & O_APPEND,
                                   PTHREAD_MUTEX_INITIALIZER,
                                   SFS_TAKE(attempt)};
    return &draft->handle;
}

struct sfs_handle *sfs_create_draft(struct sfs_call *call, struct sfs_job *job, const char *name,
                                    int flags, struct sfs_found *found)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = sfs_begin_attempt(call, job, name);
    if (!draft || sfs_find_draft(call, draft, found) < 0)
        return NULL;
    struct sfs_handle *handle = open_draft(call, found->place, flags);
    if (!handle)
        sfs_inode_release(call->fs, found->place.inode, 1);
    return handle;
}

const struct sfs_kind sfs_kind_draft = {.name = "draft",
                                        .mode = S_IFREG | 0644,
                                        .examine = sfs_examine_attempt,
                                        .open = open_draft,
                                        .truncate = truncate_by_name};

/* JOB/fetch. Each open is a conversation of its own: the caller writes a request, and the answer
 * follows it in the file. The work is done in the first read, since the kernel locks the file
 * during a write. */
#include "base/text.h"
#include "loop.h"
#include "node/block_list.h"
#include "tree.h"

#define WHY "why\n"

struct conversation {
    struct sfs_handle handle;
    pthread_mutex_t lock;
    struct sfs_buffer request; /* pinned in the budget, at twice its length */
    uint64_t answer_start;
    struct sfs_block_list *blocks;
    struct sfs_error failure; /* final, so that no read goes on past a gap */
    char culprit[SFS_NAME_SIZE];
    bool explains; /* the answer is now the cause of the failure */
};

static struct conversation *conversation_of(struct sfs_handle *handle)
{
    return SFS_CONTAINER(handle, struct conversation, handle);
}

static void drop_request(struct sfs_call *call, struct conversation *conversation)
{
    sfs_budget_unpin(call->fs->runtime->budget, 2 * conversation->request.length);
    sfs_buffer_free(&conversation->request);
}

static int extend_request(struct sfs_call *call, struct conversation *conversation, uint64_t offset,
                          struct sfs_slice bytes)
{
    struct sfs_budget *budget = call->fs->runtime->budget;
    if (conversation->blocks || offset != conversation->answer_start)
        return SFS_FAIL(&call->err, EINVAL, "a request is written in sequence, before any read");
    if (!sfs_budget_pin(budget, 2 * bytes.length))
        return SFS_FAIL(&call->err, ENOMEM,
                        "the request does not fit the memory budget; fetch fewer blocks at once, "
                        "or mount with more --memory");
    sfs_buffer_add(&conversation->request, bytes);
    if (sfs_buffer_check(&conversation->request, &call->err) < 0) {
        sfs_budget_unpin(budget, 2 * bytes.length);
        return -1;
    }
    conversation->answer_start += bytes.length;
    return 0;
}

static int write_request(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                         struct sfs_slice bytes)
{
    struct conversation *conversation = conversation_of(handle);
    if (pthread_mutex_trylock(&conversation->lock) != 0)
        return SFS_FAIL(&call->err, EBUSY, "the request is being answered");
    int result = 0;
    if (conversation->failure.code && sfs_slice_is(bytes, WHY)) {
        conversation->explains = true;
        conversation->answer_start = offset + bytes.length;
    } else if (conversation->failure.code ||
               extend_request(call, conversation, offset, bytes) < 0) {
        if (!conversation->failure.code)
            conversation->failure = call->err;
        call->err = conversation->failure;
        result = -1;
    }
    pthread_mutex_unlock(&conversation->lock);
    return result;
}

static int explain(struct sfs_call *call, const struct conversation *conversation,
                   struct sfs_read read)
{
    const char *map = conversation->culprit;
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_json_dump(json_pack("{so so}", "map", map[0] ? sfs_json_text(map) : json_null(),
                                    "message", sfs_json_text(conversation->failure.message)),
                          &text, &call->err));
    return sfs_deliver_text(call, sfs_buffer_slice(&text), read);
}

static int start_answer(struct sfs_call *call, struct conversation *conversation)
{
    sfs_loop_may_wait();
    if (conversation->request.length == 0)
        return SFS_FAIL(&call->err, EINVAL, "no request has been written");
    conversation->blocks = sfs_block_list_open(
        call->fs->attempts, call->fs->reading, conversation->handle.inode->shuffle,
        sfs_buffer_slice(&conversation->request), conversation->culprit, &call->wait, &call->err);
    drop_request(call, conversation);
    call->wait = sfs_runtime_wait(call->fs->runtime, &call->wait);
    return conversation->blocks ? 0 : -1;
}

static int answer(struct sfs_call *call, struct conversation *conversation, struct sfs_read read)
{
    if (!conversation->blocks)
        SFS_TRY(start_answer(call, conversation));
    if (sfs_block_list_may_block(conversation->blocks))
        sfs_loop_may_wait();
    return sfs_block_list_read(conversation->blocks, read, conversation->culprit, &call->err);
}

static int read_answer(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    struct conversation *conversation = conversation_of(handle);
    if (conversation->handle.reads > 1)
        sfs_loop_may_wait();
    SFS_LOCKED(&conversation->lock);
    if (read.offset < conversation->answer_start)
        return SFS_FAIL(&call->err, EINVAL, "the answer starts where the request ends");
    read.offset -= conversation->answer_start;
    if (conversation->explains)
        return explain(call, conversation, read);
    if (conversation->failure.code) {
        call->err = conversation->failure;
        return -1;
    }
    if (answer(call, conversation, read) == 0)
        return 0;
    conversation->failure = call->err;
    return -1;
}

static void release_conversation(struct sfs_call *call, struct sfs_handle *handle)
{
    struct conversation *conversation = conversation_of(handle);
    sfs_block_list_close(conversation->blocks);
    drop_request(call, conversation);
    free(conversation);
}

static struct sfs_handle *open_fetch(struct sfs_call *call, struct sfs_place place, int flags)
{
    (void)place, (void)flags;
    static const struct sfs_handle_kind kind = {
        .read = read_answer, .write = write_request, .release = release_conversation};
    struct conversation *conversation = sfs_calloc(1, sizeof *conversation, &call->err);
    if (!conversation)
        return NULL;
    conversation->handle.kind = &kind;
    pthread_mutex_init(&conversation->lock, NULL);
    return &conversation->handle;
}

const struct sfs_kind sfs_kind_fetch = {
    .name = "fetch", .mode = S_IFREG | 0666, .open = open_fetch};

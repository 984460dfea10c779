/* .node and JOB/status: each open reads the text of that moment. */
#include "node/report.h"
#include "tree.h"

struct text_handle {
    struct sfs_handle handle;
    struct sfs_buffer text;
};

int sfs_deliver_text(struct sfs_call *call, struct sfs_slice text, struct sfs_read read)
{
    text = sfs_slice_after(text, MIN(read.offset, text.length));
    struct iovec part = {(void *)text.bytes, MIN(text.length, read.length)};
    return read.deliver(read.context, &part, 1, &call->err);
}

int sfs_ignore_truncation(struct sfs_call *call, struct sfs_inode *inode, uint64_t size)
{
    (void)call, (void)inode, (void)size;
    return 0;
}

static int read_text(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    return sfs_deliver_text(
        call, sfs_buffer_slice(&SFS_CONTAINER(handle, struct text_handle, handle)->text), read);
}

static void release_text(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    struct text_handle *open = SFS_CONTAINER(handle, struct text_handle, handle);
    sfs_buffer_free(&open->text);
    free(open);
}

struct sfs_handle *sfs_text_handle(struct sfs_call *call, struct sfs_buffer *text, int flags)
{
    static const struct sfs_handle_kind kind = {.read = read_text, .release = release_text};
    if (sfs_opens_to_write(flags)) {
        sfs_error_set(&call->err, EACCES, "the file is read-only");
        return NULL;
    }
    struct text_handle *open = sfs_calloc(1, sizeof *open, &call->err);
    if (!open)
        return NULL;
    *open = (struct text_handle){{.kind = &kind}, *text};
    *text = (struct sfs_buffer){0};
    return &open->handle;
}

static int render(struct sfs_call *call, struct sfs_job *job, struct sfs_buffer *text)
{
    if (!job)
        return sfs_node_report(call->fs->node, text, &call->err);
    SFS_TRY(sfs_job_settle(job, NULL, SFS_SETTLE_ALL, &call->wait, &call->err));
    return sfs_job_report(job, text, &call->wait, &call->err);
}

/* Reads do not depend on the size, but tools that allocate by it do. */
static int examine_report(struct sfs_call *call, struct sfs_place place,
                          struct sfs_attributes *attributes)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(render(call, place.inode->job, &text));
    attributes->size = text.length;
    return 0;
}

static struct sfs_handle *open_report(struct sfs_call *call, struct sfs_place place, int flags)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    return render(call, place.inode->job, &text) < 0 ? NULL : sfs_text_handle(call, &text, flags);
}

const struct sfs_kind sfs_kind_node_file = {
    .name = ".node", .mode = S_IFREG | 0444, .examine = examine_report, .open = open_report};
const struct sfs_kind sfs_kind_status = {
    .name = "status", .mode = S_IFREG | 0444, .examine = examine_report, .open = open_report};

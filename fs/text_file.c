/* .node and JOB/status: each open reads the text of that moment. */
#include "node/report.h"
#include "tree.h"

struct text_handle {
    struct sfs_handle handle;
    struct sfs_buffer text;
};

struct status_handle {
    struct sfs_handle handle;
    struct sfs_report *report;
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

static void *new_read_only_handle(struct sfs_call *call, size_t size, int flags)
{
    if (!sfs_opens_to_write(flags))
        return sfs_calloc(1, size, &call->err);
    sfs_error_set(&call->err, EACCES, "the file is read-only");
    return NULL;
}

struct sfs_handle *sfs_text_handle(struct sfs_call *call, struct sfs_buffer *text, int flags)
{
    static const struct sfs_handle_kind kind = {.read = read_text, .release = release_text};
    struct text_handle *open = new_read_only_handle(call, sizeof *open, flags);
    if (!open)
        return NULL;
    *open = (struct text_handle){{.kind = &kind}, *text};
    *text = (struct sfs_buffer){0};
    return &open->handle;
}

static int print_node(struct sfs_call *call, struct sfs_buffer *text)
{
    SFS_AUTO_NODE_STATUS struct sfs_node_status status = {0};
    SFS_TRY(sfs_node_status(call->fs->node, &status, &call->err));
    return sfs_node_status_print_json(&status, text, &call->err);
}

/* Reads do not depend on the size, but tools that allocate by it do. */
static int examine_node(struct sfs_call *call, struct sfs_place place,
                        struct sfs_attributes *attributes)
{
    (void)place;
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(print_node(call, &text));
    attributes->size = text.length;
    return 0;
}

static struct sfs_handle *open_node(struct sfs_call *call, struct sfs_place place, int flags)
{
    (void)place;
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    return print_node(call, &text) < 0 ? NULL : sfs_text_handle(call, &text, flags);
}

const struct sfs_kind sfs_kind_node_file = {
    .name = ".node", .mode = S_IFREG | 0444, .examine = examine_node, .open = open_node};

static struct sfs_report *new_report(struct sfs_call *call, struct sfs_place place)
{
    return sfs_report_new(call->fs->attempts, call->fs->reading, place.inode->shuffle, &call->wait,
                          &call->err);
}

static int examine_status(struct sfs_call *call, struct sfs_place place,
                          struct sfs_attributes *attributes)
{
    struct sfs_report *report = new_report(call, place);
    if (!report)
        return -1;
    attributes->size = sfs_report_length(report);
    sfs_report_free(report);
    return 0;
}

static int read_status(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    struct sfs_report *report = SFS_CONTAINER(handle, struct status_handle, handle)->report;
    SFS_AUTO_BUFFER struct sfs_buffer part = {0};
    SFS_TRY(sfs_report_read(report, read.offset, read.length, &part, &call->err));
    read.offset = 0;
    return sfs_deliver_text(call, sfs_buffer_slice(&part), read);
}

static void release_status(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    struct status_handle *open = SFS_CONTAINER(handle, struct status_handle, handle);
    sfs_report_free(open->report);
    free(open);
}

static struct sfs_handle *open_status(struct sfs_call *call, struct sfs_place place, int flags)
{
    static const struct sfs_handle_kind kind = {.read = read_status, .release = release_status};
    struct status_handle *open = new_read_only_handle(call, sizeof *open, flags);
    if (!open || !(open->report = new_report(call, place))) {
        free(open);
        return NULL;
    }
    open->handle.kind = &kind;
    return &open->handle;
}

const struct sfs_kind sfs_kind_status = {
    .name = "status", .mode = S_IFREG | 0444, .examine = examine_status, .open = open_status};

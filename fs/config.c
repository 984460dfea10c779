/* JOB/config. A line is checked by the write that ends it, since shells ignore what `close`
 * says; the lines take effect together at the close, and only if all were good. */
#include "tree.h"

struct config_handle {
    struct sfs_handle handle;
    struct sfs_shuffle *shuffle;
    pthread_mutex_t lock;
    struct sfs_buffer present; /* for reading */
    struct sfs_buffer lines;
    size_t checked;
    bool changed, append_bounds;
    struct sfs_error failure;
};

static struct config_handle *config_of(struct sfs_handle *handle)
{
    return SFS_CONTAINER(handle, struct config_handle, handle);
}

static int report(struct sfs_call *call, const struct config_handle *config)
{
    if (!config->failure.code)
        return 0;
    call->err = config->failure;
    sfs_error_prefix(&call->err, "config");
    sfs_shuffle_note_error(config->shuffle, sfs_topic(SFS_TOPIC_CONFIG), &call->err);
    return -1;
}

static int check_unstarted(struct sfs_shuffle *shuffle, struct sfs_error *err)
{
    if (sfs_shuffle_summary(shuffle).settings_fixed)
        return SFS_FAIL(err, EBUSY, "the settings are fixed, since a map has been opened");
    return 0;
}

static int take_lines(struct config_handle *config, struct sfs_slice bytes, struct sfs_error *err)
{
    SFS_TRY(check_unstarted(config->shuffle, err));
    if (config->lines.length + bytes.length > SFS_MAX_SETTINGS_TEXT)
        return SFS_FAIL(err, EFBIG, "the settings are longer than 32 MiB");
    sfs_buffer_add(&config->lines, bytes);
    SFS_TRY(sfs_buffer_check(&config->lines, err));
    config->changed = true;
    const char *newline = memrchr(bytes.bytes, '\n', bytes.length);
    if (!newline)
        return 0;
    size_t start = config->checked;
    config->checked = config->lines.length - (size_t)(bytes.bytes + bytes.length - newline - 1);
    return sfs_check_setting_lines(
        (struct sfs_slice){config->lines.bytes + start, config->checked - start}, err);
}

static int write_config(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                        struct sfs_slice bytes)
{
    (void)offset;
    struct config_handle *config = config_of(handle);
    SFS_LOCKED(&config->lock);
    if (!config->failure.code)
        (void)take_lines(config, bytes, &config->failure);
    return report(call, config);
}

/* More may follow, through a duplicate; an unfinished line is kept for that. */
static bool take_changes(struct config_handle *config, struct sfs_buffer *lines,
                         bool *append_bounds)
{
    SFS_LOCKED(&config->lock);
    if (!config->changed || config->failure.code)
        return false;
    struct sfs_buffer *pending = &config->lines;
    sfs_buffer_add(lines, sfs_buffer_slice(pending));
    *append_bounds = config->append_bounds;
    config->append_bounds |= memmem(pending->bytes, config->checked, "bound=", 6) != NULL;
    pending->length -= config->checked;
    memmove(pending->bytes, pending->bytes + config->checked, pending->length);
    config->checked = 0;
    config->changed = false;
    return true;
}

static int flush_config(struct sfs_call *call, struct sfs_handle *handle)
{
    struct config_handle *config = config_of(handle);
    SFS_AUTO_BUFFER struct sfs_buffer lines = {0};
    bool append_bounds = false;
    int result = 0;
    if (take_changes(config, &lines, &append_bounds)) {
        result = sfs_buffer_check(&lines, &call->err)
                     ?: sfs_shuffle_configure(config->shuffle, sfs_buffer_slice(&lines),
                                              append_bounds, &call->wait, &call->err);
        if (result == 0)
            sfs_shuffle_withdraw_error(config->shuffle, sfs_topic(SFS_TOPIC_CONFIG));
    }
    SFS_LOCKED(&config->lock);
    if (result < 0)
        config->failure = call->err;
    return report(call, config);
}

static int read_config(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    return sfs_deliver_text(call, sfs_buffer_slice(&config_of(handle)->present), read);
}

static void release_config(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    struct config_handle *config = config_of(handle);
    sfs_buffer_free(&config->present);
    sfs_buffer_free(&config->lines);
    sfs_shuffle_release(config->shuffle);
    free(config);
}

static struct sfs_handle *open_config(struct sfs_call *call, struct sfs_place place, int flags)
{
    static const struct sfs_handle_kind kind = {.read = read_config,
                                                .write = write_config,
                                                .sync = flush_config,
                                                .flush = flush_config,
                                                .release = release_config};
    struct sfs_shuffle *shuffle = place.inode->shuffle;
    struct config_handle *config = NULL;
    if (sfs_shuffle_refresh(shuffle, &call->wait, &call->err) < 0 ||
        (sfs_opens_to_write(flags) && check_unstarted(shuffle, &call->err) < 0) ||
        !(config = sfs_calloc(1, sizeof *config, &call->err)))
        return NULL;
    config->handle.kind = &kind;
    config->shuffle = sfs_shuffle_retain(shuffle);
    config->append_bounds = flags & O_APPEND;
    pthread_mutex_init(&config->lock, NULL);
    if (sfs_shuffle_print_settings(shuffle, &config->present, &call->wait, &call->err) == 0)
        return &config->handle;
    release_config(call, &config->handle);
    return NULL;
}

static int examine_config(struct sfs_call *call, struct sfs_place place,
                          struct sfs_attributes *attributes)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_shuffle_print_settings(place.inode->shuffle, &text, &call->wait, &call->err));
    attributes->size = text.length;
    return 0;
}

const struct sfs_kind sfs_kind_config = {.name = "config",
                                         .mode = S_IFREG | 0644,
                                         .examine = examine_config,
                                         .open = open_config,
                                         .truncate = sfs_ignore_truncation};

#include "shufflefs.h"

#include "api/direct_reader.h"
#include "node/shuffles.h"

#include <stdio.h>

struct shufflefs_node {
    struct sfs_node_options options;
    struct sfs_node *node;
};

struct shufflefs_writer {
    struct sfs_node *node;
    struct sfs_attempt *attempt;
};

struct shufflefs_reader {
    struct sfs_direct_reader direct;
};

/* Passes a result through, and its error on. */
static int report(int result, const struct sfs_error *err, struct shufflefs_error *error)
{
    if (result < 0 && error) {
        error->code = err->code;
        (void)snprintf(error->message, sizeof error->message, "%s", err->message);
    }
    return result;
}

static struct sfs_wait patient_wait(struct sfs_node *node)
{
    return sfs_runtime_wait(sfs_node_runtime(node), NULL);
}

const char *shufflefs_version(void)
{
    return SFS_VERSION;
}

static int start(struct shufflefs_node *node, const char *store, const char *const *options,
                 struct sfs_error *err)
{
    sfs_node_options_init(&node->options);
    SFS_TRY(sfs_node_options_set(&node->options, "store", store ?: "", err));
    for (; options && *options; options++) {
        const char *equals = strchr(*options, '=');
        if (!equals)
            return SFS_FAIL(err, EINVAL, "the option '%s' is not name=value", *options);
        SFS_AUTO_FREE char *name = sfs_slice_copy(sfs_slice_between(*options, equals), err);
        if (!name || sfs_node_options_set(&node->options, name, equals + 1, err) < 0)
            return -1;
    }
    return (node->node = sfs_node_start(&node->options, err)) ? 0 : -1;
}

struct shufflefs_node *shufflefs_start(const char *store, const char *const *options,
                                       struct shufflefs_error *error)
{
    struct sfs_error err;
    struct shufflefs_node *node = sfs_calloc(1, sizeof *node, &err);
    if (report(node ? start(node, store, options, &err) : -1, &err, error) == 0)
        return node;
    shufflefs_stop(node);
    return NULL;
}

void shufflefs_stop(struct shufflefs_node *node)
{
    if (!node)
        return;
    sfs_node_stop(node->node);
    sfs_node_options_free(&node->options);
    free(node);
}

int shufflefs_register(struct shufflefs_node *node, const char *shuffle, const char *settings,
                       struct shufflefs_error *error)
{
    struct sfs_error err;
    struct sfs_wait wait = patient_wait(node->node);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *found =
        sfs_shuffle_create(sfs_node_catalog(node->node), shuffle, sfs_slice_of(settings ?: ""),
                           (struct sfs_owner){geteuid(), getegid()}, true, &wait, &err);
    return report(found ? 0 : -1, &err, error);
}

int shufflefs_seal(struct shufflefs_node *node, const char *shuffle, struct shufflefs_error *error)
{
    struct sfs_error err;
    struct sfs_wait wait = patient_wait(node->node);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *found =
        sfs_shuffle_open(sfs_node_catalog(node->node), shuffle, &wait, &err);
    return report(found ? sfs_shuffle_seal(sfs_node_attempts(node->node), found, &wait, &err) : -1,
                  &err, error);
}

int shufflefs_unregister(struct shufflefs_node *node, const char *shuffle,
                         struct shufflefs_error *error)
{
    struct sfs_error err;
    struct sfs_wait wait = patient_wait(node->node);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *found =
        sfs_shuffle_open(sfs_node_catalog(node->node), shuffle, &wait, &err);
    return report(
        found ? sfs_shuffle_remove(sfs_node_attempts(node->node), found, false, &wait, &err) : -1,
        &err, error);
}

struct shufflefs_writer *shufflefs_get_writer(struct shufflefs_node *node, const char *shuffle,
                                              const char *map, struct shufflefs_error *error)
{
    struct sfs_error err;
    struct sfs_wait wait = patient_wait(node->node);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *found =
        sfs_shuffle_open(sfs_node_catalog(node->node), shuffle, &wait, &err);
    struct sfs_attempt_options options = {SFS_ON_CALL, map};
    struct shufflefs_writer *writer = found ? sfs_calloc(1, sizeof *writer, &err) : NULL;
    if (writer && (writer->attempt = sfs_attempt_begin(sfs_node_attempts(node->node), found,
                                                       options, &wait, &err))) {
        writer->node = node->node;
        return writer;
    }
    free(writer);
    (void)report(-1, &err, error);
    return NULL;
}

int shufflefs_write(struct shufflefs_writer *writer, const void *bytes, size_t length,
                    struct shufflefs_error *error)
{
    struct sfs_error err;
    struct sfs_wait wait = patient_wait(writer->node);
    return report(sfs_attempt_write(writer->attempt, SFS_APPEND, (struct sfs_slice){bytes, length},
                                    &wait, &err),
                  &err, error);
}

int shufflefs_commit(struct shufflefs_writer *writer, struct shufflefs_error *error)
{
    struct sfs_error err;
    struct sfs_wait wait = patient_wait(writer->node);
    int result = sfs_attempt_commit(writer->attempt, NULL, &wait, &err);
    shufflefs_abort(writer);
    return report(result, &err, error);
}

void shufflefs_abort(struct shufflefs_writer *writer)
{
    if (!writer)
        return;
    sfs_attempt_abort(writer->attempt, NULL);
    sfs_attempt_release(writer->attempt);
    free(writer);
}

static struct shufflefs_reader *new_reader(struct shufflefs_node *node, const char *shuffle,
                                           const char *map, uint32_t partition,
                                           struct shufflefs_error *error)
{
    struct sfs_error err;
    struct shufflefs_reader *reader = sfs_calloc(1, sizeof *reader, &err);
    int result =
        reader ? sfs_direct_open(&reader->direct, node->node, shuffle, map, partition, &err) : -1;
    if (report(result, &err, error) == 0)
        return reader;
    free(reader);
    return NULL;
}

struct shufflefs_reader *shufflefs_get_reader(struct shufflefs_node *node, const char *shuffle,
                                              uint32_t partition, struct shufflefs_error *error)
{
    return new_reader(node, shuffle, NULL, partition, error);
}

struct shufflefs_reader *shufflefs_get_block(struct shufflefs_node *node, const char *shuffle,
                                             const char *map, uint32_t partition,
                                             struct shufflefs_error *error)
{
    return new_reader(node, shuffle, map ?: "", partition, error);
}

uint64_t shufflefs_size(const struct shufflefs_reader *reader)
{
    return reader->direct.size;
}

int64_t shufflefs_read(struct shufflefs_reader *reader, void *bytes, size_t length, uint64_t offset,
                       struct shufflefs_error *error)
{
    struct sfs_error err;
    length = MIN(length, reader->direct.size - MIN(offset, reader->direct.size));
    SFS_TRY(report(sfs_direct_read(&reader->direct, bytes, length, offset, &err), &err, error));
    return (int64_t)length;
}

void shufflefs_close_reader(struct shufflefs_reader *reader)
{
    if (reader)
        sfs_direct_close(&reader->direct);
    free(reader);
}

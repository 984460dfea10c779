#include "model/plugins.h"
#include "write/strategy.h"

struct delegation {
    struct sfs_grouping grouping;
    const struct shufflefs_map_writer *plugin;
    void *state;
    uint64_t outstanding; /* records that it has been given and has not emitted */
    uint32_t partition;   /* the last emitted */
    struct sfs_error failure;
};

static struct delegation *delegation_of(struct sfs_grouping *grouping)
{
    return SFS_CONTAINER(grouping, struct delegation, grouping);
}

static int start(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct delegation *delegation = delegation_of(grouping);
    const struct sfs_settings *settings = &grouping->bench->recipe->settings;
    delegation->plugin = sfs_plugins_find(SFS_PLUGIN_WRITER, settings->writer);
    if (!(delegation->state = delegation->plugin->open((uint32_t)settings->partitions)))
        return SFS_FAIL_MEMORY(err);
    return sfs_grouping_start_encoder(grouping, NULL, err);
}

static int check(const struct delegation *delegation, int result, struct sfs_error *err)
{
    errno = -result;
    return result < 0 ? SFS_FAIL_ERRNO(err, "the writer %s failed", delegation->plugin->name) : 0;
}

static int add(struct sfs_grouping *grouping, struct sfs_batch *batch, struct sfs_error *err)
{
    struct delegation *delegation = delegation_of(grouping);
    for (size_t i = 0; i < batch->count; i++, delegation->outstanding++) {
        struct shufflefs_bytes record = {batch->records[i].bytes, batch->records[i].length};
        SFS_TRY(check(delegation,
                      delegation->plugin->add(delegation->state, batch->partitions[i], record),
                      err));
    }
    return 0;
}

static int emit(void *sink, uint32_t partition, struct shufflefs_bytes record)
{
    struct delegation *delegation = sink;
    struct sfs_error *failure = &delegation->failure;
    if (failure->code)
        return -failure->code;
    if (partition < delegation->partition ||
        partition >= delegation->grouping.bench->recipe->settings.partitions)
        sfs_error_set(failure, EINVAL, "the writer %s emitted partition %u out of order",
                      delegation->plugin->name, partition);
    else
        (void)sfs_encoder_append(delegation->grouping.encoder, partition,
                                 (struct sfs_slice){record.bytes, record.length}, 1, failure);
    delegation->partition = partition;
    delegation->outstanding--;
    return -failure->code;
}

static int finish(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct delegation *delegation = delegation_of(grouping);
    int result = delegation->plugin->finish(delegation->state, emit, delegation);
    if (delegation->failure.code) {
        *err = delegation->failure;
        return -1;
    }
    SFS_TRY(check(delegation, result, err));
    if (delegation->outstanding != 0)
        return SFS_FAIL(err, EIO, "the writer %s did not emit as many records as it was given",
                        delegation->plugin->name);
    return sfs_encoder_flush(grouping->encoder, err);
}

static void stop(struct sfs_grouping *grouping)
{
    struct delegation *delegation = delegation_of(grouping);
    if (delegation->state)
        delegation->plugin->close(delegation->state);
}

const struct sfs_strategy sfs_strategy_plugin = {
    sizeof(struct delegation), start, add, NULL, finish, stop};

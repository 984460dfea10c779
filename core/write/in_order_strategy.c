/* For in_order=true. Records that come in partition order need no grouping, so they go to the data
 * file as they come. */
#include "write/strategy.h"

#include <inttypes.h>

struct in_order {
    struct sfs_grouping grouping;
    uint32_t partition;
};

static int start(struct sfs_grouping *grouping, struct sfs_error *err)
{
    return sfs_grouping_start_encoder(grouping, NULL, err);
}

static int add(struct sfs_grouping *grouping, struct sfs_batch *batch, struct sfs_error *err)
{
    struct in_order *writer = SFS_CONTAINER(grouping, struct in_order, grouping);
    for (size_t i = 0; i < batch->count; i++) {
        uint32_t partition = batch->partitions[i];
        if (partition < writer->partition)
            return SFS_FAIL(err, EINVAL,
                            "record %" PRIu64 ": partition %u comes after %u, and in_order=true",
                            batch->lines[i], partition, writer->partition);
        writer->partition = partition;
        SFS_TRY(sfs_encoder_append(grouping->encoder, partition, batch->records[i], 1, err));
    }
    return 0;
}

static int flush(struct sfs_grouping *grouping, struct sfs_error *err)
{
    return sfs_encoder_flush(grouping->encoder, err);
}

static void stop(struct sfs_grouping *grouping)
{
    (void)grouping;
}

const struct sfs_strategy sfs_strategy_in_order = {.size = sizeof(struct in_order),
                                                   .start = start,
                                                   .add = add,
                                                   .shrink = flush,
                                                   .finish = flush,
                                                   .stop = stop};

#include "sort/sorter.h"
#include "write/strategy.h"

struct sorting {
    struct sfs_grouping grouping;
    struct sfs_sorter *sorter;
    uint64_t record_bytes; /* 0 when combining, which leaves an unknown amount */
};

static struct sorting *sorting_of(struct sfs_grouping *grouping)
{
    return SFS_CONTAINER(grouping, struct sorting, grouping);
}

static int start(struct sfs_grouping *grouping, struct sfs_error *err)
{
    const struct sfs_workbench *bench = grouping->bench;
    bool combines = sfs_recipe_combines_maps(bench->recipe);
    struct sfs_sorter_options options = {.recipe = bench->recipe,
                                         .mode = !combines ? SFS_SORT_BY_PARTITION
                                                 : bench->recipe->most_per_key ? SFS_SORT_BY_KEY
                                                                               : SFS_SORT_COMBINING,
                                         .claim = bench->claim,
                                         .scratch = &bench->output->footprint->scratch,
                                         .partitions = combines ? SFS_PARTITIONS_WANTED
                                                                : SFS_PARTITIONS_GIVEN};
    if (!(sorting_of(grouping)->sorter = sfs_sorter_new(&options, err)))
        return -1;
    return sfs_grouping_start_encoder(grouping, NULL, err);
}

/* A map that is too large is refused as it is written, and not only at its commit. */
static int check_size(struct sorting *sorting, const struct sfs_batch *batch, struct sfs_error *err)
{
    const struct sfs_workbench *bench = sorting->grouping.bench;
    if (sfs_recipe_combines_maps(bench->recipe))
        return 0;
    for (size_t i = 0; i < batch->count; i++)
        sorting->record_bytes += batch->records[i].length;
    return sfs_output_check_frames(bench->output, sorting->record_bytes / SFS_FRAME_SIZE, err);
}

static int add(struct sfs_grouping *grouping, struct sfs_batch *batch, struct sfs_error *err)
{
    SFS_TRY(check_size(sorting_of(grouping), batch, err));
    int result = sfs_sorter_add(sorting_of(grouping)->sorter, batch, err);
    grouping->spills = sfs_sorter_spills(sorting_of(grouping)->sorter);
    return result;
}

static int shrink(struct sfs_grouping *grouping, struct sfs_error *err)
{
    struct sfs_budget *budget = grouping->bench->claim->budget;
    if (!grouping->bench->recipe->settings.spill &&
        sfs_budget_used(budget) > sfs_budget_limit(budget) + SFS_MOST_OVERDRAFT)
        return SFS_FAIL(err, ENOMEM,
                        "other maps have used up the memory budget; set spill=true, "
                        "write fewer at once, or mount with more --memory");
    int result = sfs_sorter_shrink(sorting_of(grouping)->sorter, err);
    grouping->spills = sfs_sorter_spills(sorting_of(grouping)->sorter);
    return result;
}

static int encode_record(void *encoder, uint32_t partition, struct sfs_slice key,
                         struct sfs_slice record, struct sfs_error *err)
{
    (void)key;
    return sfs_encoder_append(encoder, partition, record, 1, err);
}

static int finish(struct sfs_grouping *grouping, struct sfs_error *err)
{
    SFS_TRY(sfs_sorter_drain(sorting_of(grouping)->sorter, encode_record, grouping->encoder, err));
    return sfs_encoder_flush(grouping->encoder, err);
}

static void stop(struct sfs_grouping *grouping)
{
    sfs_sorter_free(sorting_of(grouping)->sorter);
}

const struct sfs_strategy sfs_strategy_sort = {
    sizeof(struct sorting), start, add, shrink, finish, stop};

#include "sort/sorter.h"

#include "record/keys.h"
#include "record/long_records.h"
#include "record/partitioner.h"
#include "sort/adder/adder.h"
#include "sort/folding.h"
#include "sort/groups.h"
#include "sort/limiter.h"
#include "sort/radix.h"
#include "sort/runs.h"
#include "sort/visit.h"

enum { CHARGE_STEP = 1024 }; /* groups whose sorting is claimed at once */
enum { PATIENCE_MS = 2000 }; /* with other sorters' drains, in all */

struct sfs_sorter {
    struct sfs_sorter_options options;
    struct sfs_bins entries;   /* if not combining */
    struct sfs_groups *groups; /* if combining */
    struct sfs_arena group_memory;
    size_t count, charged_count; /* of entries or groups */
    struct sfs_adder *adder;     /* beside the groups, if it suits the recipe */
    bool adder_places_keys;
    struct sfs_runs runs;
    uint64_t spills;
    int64_t patience_ms;
    bool finishing;     /* the groups in memory are the whole result */
    sfs_entry_fn *emit; /* while entries are visited */
    void *context;
};

static int start_combining(struct sfs_sorter *sorter, struct sfs_error *err)
{
    const struct sfs_sorter_options *options = &sorter->options;
    if (!(sorter->groups = sfs_groups_new(options->recipe, &sorter->group_memory, err)))
        return -1;
    if (!sfs_adder_suits(options->recipe))
        return 0;
    sorter->adder_places_keys =
        options->partitions == SFS_PARTITIONS_WANTED && options->recipe->partitioner->assign_keys;
    sorter->adder = sfs_adder_new(
        &(struct sfs_adder_options){options->recipe, options->mode == SFS_SORT_RECOMBINING,
                                    sorter->entries.partitions, sorter->adder_places_keys,
                                    &sorter->runs},
        err);
    return sorter->adder ? 0 : -1;
}

struct sfs_sorter *sfs_sorter_new(const struct sfs_sorter_options *options, struct sfs_error *err)
{
    struct sfs_sorter *sorter = sfs_calloc(1, sizeof *sorter, err);
    if (!sorter)
        return NULL;
    const struct sfs_settings *settings = &options->recipe->settings;
    sorter->options = *options;
    sorter->patience_ms = PATIENCE_MS;
    sorter->entries.arena.claim = sorter->group_memory.claim = options->claim;
    sorter->entries.partitions =
        options->partitions == SFS_PARTITIONS_NONE ? 1 : (uint32_t)settings->partitions;
    sfs_runs_init(&sorter->runs,
                  &(struct sfs_runs_options){options->claim, options->scratch,
                                             settings->spill_compress, settings->merge_fan_in});
    if (options->mode >= SFS_SORT_COMBINING && start_combining(sorter, err) < 0) {
        sfs_sorter_free(sorter);
        return NULL;
    }
    return sorter;
}

void sfs_sorter_free(struct sfs_sorter *sorter)
{
    if (!sorter)
        return;
    sfs_adder_free(sorter->adder);
    sfs_groups_free(sorter->groups);
    sfs_arena_clear(&sorter->group_memory);
    sfs_bins_clear(&sorter->entries);
    sfs_runs_clear(&sorter->runs);
    free(sorter);
}

uint64_t sfs_sorter_spills(const struct sfs_sorter *sorter)
{
    return sorter->spills;
}

static int emit_entry(void *context, const struct sfs_entry *entry, struct sfs_error *err)
{
    struct sfs_sorter *sorter = context;
    struct sfs_slice record = sfs_entry_body(entry);
    if (sorter->groups)
        SFS_TRY(sfs_groups_print(sorter->groups, entry, sorter->finishing, &record, err));
    return sorter->emit(sorter->context, entry->partition, sfs_entry_key(entry), record, err);
}

static bool limits_keys(const struct sfs_sorter *sorter)
{
    return sorter->options.mode == SFS_SORT_BY_KEY && sorter->options.recipe->most_per_key > 0;
}

/* Emits the entries or groups that are in memory, and frees them. */
static int produce_sorted(void *source, sfs_entry_fn *emit, void *context, struct sfs_error *err)
{
    struct sfs_sorter *sorter = source;
    SFS_AUTO_LIMITER struct sfs_limiter limiter = {sorter->options.recipe->most_per_key, emit,
                                                   context};
    sorter->emit = limits_keys(sorter) ? sfs_limiter_add : emit;
    sorter->context = limits_keys(sorter) ? &limiter : context;
    struct sfs_visitor visitor = {emit_entry, sorter,
                                  sorter->options.mode != SFS_SORT_BY_PARTITION};
    int result;
    if (sorter->groups) {
        sfs_groups_drop_table(sorter->groups);
        result = sfs_visit_arena(&sorter->group_memory, sorter->count,
                                 sfs_groups_lead(sorter->groups), visitor, err);
        sfs_groups_clear(sorter->groups);
        sfs_arena_clear(&sorter->group_memory);
    } else {
        result = sfs_visit_bins(&sorter->entries, visitor, err);
        sfs_bins_clear(&sorter->entries);
    }
    sorter->count = sorter->charged_count = 0;
    sorter->context = NULL;
    return result;
}

static int write_run(struct sfs_sorter *sorter, struct sfs_error *err)
{
    return sorter->count ? sfs_runs_add(&sorter->runs, produce_sorted, sorter, err) : 0;
}

/* With `release`, the adder gives up its memory too. */
static int spill(struct sfs_sorter *sorter, bool release, struct sfs_error *err)
{
    if (!sorter->options.recipe->settings.spill)
        return SFS_FAIL(
            err, ENOMEM,
            "the memory budget is used up; set spill=true, or mount with more --memory");
    sorter->spills += sorter->count > 0 || (sorter->adder && !sfs_adder_is_empty(sorter->adder));
    if (sorter->adder)
        SFS_TRY(sfs_adder_spill(sorter->adder, release, err));
    return write_run(sorter, err);
}

int sfs_sorter_shrink(struct sfs_sorter *sorter, struct sfs_error *err)
{
    return sorter->options.recipe->settings.spill ? spill(sorter, true, err) : 0;
}

static int add_entries(struct sfs_sorter *sorter, struct sfs_batch *batch, struct sfs_error *err)
{
    bool keyed = sorter->options.mode == SFS_SORT_BY_KEY;
    if (keyed)
        SFS_TRY(sfs_keys_build(sorter->options.recipe,
                               limits_keys(sorter) ? SFS_KEY_RANKED : SFS_KEY_ORDER, batch, err));
    SFS_TRY(sfs_bins_open(&sorter->entries, err));
    for (size_t i = 0; i < batch->count; i++) {
        struct sfs_slice key = keyed ? batch->keys[i] : (struct sfs_slice){0};
        struct sfs_entry *entry =
            sfs_bins_add(&sorter->entries, batch->partitions[i],
                         sizeof *entry + key.length + batch->records[i].length, err);
        if (!entry)
            return -1;
        sfs_entry_fill(entry, batch->partitions[i], key, batch->records[i]);
    }
    sorter->count += batch->count;
    sfs_bins_claim_sorting(&sorter->entries);
    bool over = sorter->entries.arena.over || sorter->count >= SFS_MOST_ITEMS;
    return over ? spill(sorter, true, err) : 0;
}

static int add_to_groups(struct sfs_sorter *sorter, struct sfs_batch *batch, struct sfs_error *err)
{
    SFS_TRY(sfs_keys_build(sorter->options.recipe, SFS_KEY_GROUP, batch, err));
    int room;
    while ((room = sfs_groups_make_room(sorter->groups, err)) == 0)
        SFS_TRY(spill(sorter, true, err));
    SFS_TRY(room);
    SFS_TRY(
        sfs_groups_add(sorter->groups, batch, sorter->options.mode == SFS_SORT_RECOMBINING, err));
    sorter->count = sfs_groups_count(sorter->groups);
    if (sorter->count > sorter->charged_count) {
        sfs_arena_charge(&sorter->group_memory, (size_t)CHARGE_STEP * SFS_SORT_COST);
        sorter->charged_count += CHARGE_STEP;
    }
    bool over = sorter->group_memory.over || sorter->count >= SFS_MOST_ITEMS ||
                sfs_groups_over(sorter->groups);
    return over ? spill(sorter, true, err) : 0;
}

int sfs_sorter_add(struct sfs_sorter *sorter, struct sfs_batch *batch, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = sorter->options.recipe;
    sfs_claim_await_drains(sorter->options.claim, &sorter->patience_ms);
    if (sorter->options.partitions == SFS_PARTITIONS_NONE || sorter->adder_places_keys)
        memset(batch->partitions, 0, batch->count * sizeof *batch->partitions);
    else if (sorter->options.partitions == SFS_PARTITIONS_WANTED)
        SFS_TRY(recipe->partitioner->assign(recipe, batch, err));
    if (!sorter->groups)
        return add_entries(sorter, batch, err);
    int room = sorter->adder ? sfs_adder_add(sorter->adder, batch, err) : 1;
    SFS_TRY(room == 0 ? spill(sorter, false, err) : room);
    if (batch->count == 0)
        return 0;
    if (sorter->adder_places_keys)
        SFS_TRY(recipe->partitioner->assign(recipe, batch, err));
    return add_to_groups(sorter, batch, err);
}

struct interleaving {
    struct sfs_adder *adder;
    struct sfs_refolder *refolder;
    sfs_entry_fn *emit;
    void *context;
};

/* Emits a group after the adder's keys that come before it, and as one with the adder's own. */
static int interleave(void *context, uint32_t partition, struct sfs_slice key,
                      struct sfs_slice body, struct sfs_error *err)
{
    const struct interleaving *with = context;
    int tied = sfs_adder_emit(with->adder, &(struct sfs_position){partition, key}, with->emit,
                              with->context, err);
    if (tied <= 0)
        return tied < 0 ? -1 : with->emit(with->context, partition, key, body, err);
    SFS_TRY(sfs_adder_emit_one(with->adder, sfs_refolder_add, with->refolder, err));
    SFS_TRY(sfs_refolder_add(with->refolder, partition, key, body, err));
    return sfs_refolder_finish(with->refolder, err);
}

static int drain_memory(struct sfs_sorter *sorter, sfs_entry_fn *emit, void *context,
                        struct sfs_error *err)
{
    sorter->finishing = sorter->options.finishes;
    if (!sorter->adder || sfs_adder_is_empty(sorter->adder))
        return produce_sorted(sorter, emit, context, err);
    if (sorter->count > 0) {
        SFS_AUTO_REFOLDER struct sfs_refolder *refolder =
            sfs_refolder_new(sorter->options.recipe, sorter->options.claim,
                             sorter->options.finishes, emit, context, err);
        if (!refolder)
            return -1;
        SFS_TRY(produce_sorted(sorter, interleave,
                               &(struct interleaving){sorter->adder, refolder, emit, context},
                               err));
    }
    return sfs_adder_emit(sorter->adder, NULL, emit, context, err);
}

static int merge_groups(struct sfs_sorter *sorter, sfs_entry_fn *emit, void *context,
                        struct sfs_error *err)
{
    SFS_AUTO_REFOLDER struct sfs_refolder *refolder =
        sfs_refolder_new(sorter->options.recipe, sorter->options.claim, sorter->options.finishes,
                         emit, context, err);
    if (!refolder)
        return -1;
    SFS_TRY(sfs_runs_merge(&sorter->runs, sfs_refolder_add, refolder, err));
    return sfs_refolder_finish(refolder, err);
}

static int merge_entries(struct sfs_sorter *sorter, sfs_entry_fn *emit, void *context,
                         struct sfs_error *err)
{
    if (!limits_keys(sorter))
        return sfs_runs_merge(&sorter->runs, emit, context, err);
    SFS_AUTO_LIMITER struct sfs_limiter limiter = {sorter->options.recipe->most_per_key, emit,
                                                   context};
    return sfs_runs_merge(&sorter->runs, sfs_limiter_add, &limiter, err);
}

int sfs_sorter_drain(struct sfs_sorter *sorter, sfs_entry_fn *emit, void *context,
                     struct sfs_error *err)
{
    if (sorter->spills == 0) {
        sfs_budget_begin_drain(sorter->options.claim->budget);
        int result = drain_memory(sorter, emit, context, err);
        sfs_budget_end_drain(sorter->options.claim->budget);
        return result;
    }
    SFS_TRY(write_run(sorter, err));
    if (sorter->adder)
        SFS_TRY(sfs_adder_finish_in_runs(sorter->adder, err));
    /* It outlasts the merge itself, after which the last record is still held and emitted. */
    SFS_AUTO_LONG_TURN struct sfs_long_turn turn =
        sfs_long_turn_begin(sorter->options.claim, sorter->runs.largest_block);
    int result = sorter->groups ? merge_groups(sorter, emit, context, err)
                                : merge_entries(sorter, emit, context, err);
    sfs_runs_clear(&sorter->runs);
    return result;
}

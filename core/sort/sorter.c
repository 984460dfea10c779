#include "sort/sorter.h"

#include "record/keys.h"
#include "sort/folding.h"
#include "sort/groups.h"
#include "sort/radix.h"
#include "sort/runs.h"

enum {
    CHARGE_STEP = 1024,     /* entries whose sorting is claimed at once */
    MOST_ENTRIES = 1 << 30, /* the sort counts in 32 bits */
};

struct sfs_sorter {
    struct sfs_sorter_options options;
    struct sfs_arena arena;
    struct sfs_groups *groups; /* if combining */
    size_t count, charged_count;
    struct sfs_runs runs;
    uint64_t spills;
    sfs_entry_fn *emit; /* while entries are visited */
    void *context;
};

struct sfs_sorter *sfs_sorter_new(const struct sfs_sorter_options *options, struct sfs_error *err)
{
    struct sfs_sorter *sorter = sfs_calloc(1, sizeof *sorter, err);
    if (!sorter)
        return NULL;
    const struct sfs_settings *settings = &options->recipe->settings;
    sorter->options = *options;
    sorter->arena.claim = options->claim;
    sfs_runs_init(&sorter->runs,
                  &(struct sfs_runs_options){options->claim, options->scratch_fd,
                                             settings->spill_compress, settings->merge_fan_in});
    if (options->mode >= SFS_SORT_COMBINING &&
        !(sorter->groups = sfs_groups_new(options->recipe, &sorter->arena, err))) {
        sfs_sorter_free(sorter);
        return NULL;
    }
    return sorter;
}

void sfs_sorter_free(struct sfs_sorter *sorter)
{
    if (!sorter)
        return;
    sfs_groups_free(sorter->groups);
    sfs_arena_clear(&sorter->arena);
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
        SFS_TRY(sfs_groups_print(sorter->groups, entry, &record, err));
    return sorter->emit(sorter->context, entry->partition, sfs_entry_key(entry), record, err);
}

/* Emits what is in memory, and frees it. */
static int produce_sorted(void *source, sfs_entry_fn *emit, void *context, struct sfs_error *err)
{
    struct sfs_sorter *sorter = source;
    sorter->emit = emit;
    sorter->context = context;
    if (sorter->groups)
        sfs_groups_drop_table(sorter->groups);
    size_t lead = sorter->groups ? sfs_groups_lead(sorter->groups) : 0;
    int result = sfs_visit_sorted(&sorter->arena, sorter->count, lead, emit_entry, sorter, err);
    if (sorter->groups)
        sfs_groups_clear(sorter->groups);
    sfs_arena_clear(&sorter->arena);
    sorter->count = sorter->charged_count = 0;
    return result;
}

static int write_run(struct sfs_sorter *sorter, struct sfs_error *err)
{
    return sorter->count ? sfs_runs_add(&sorter->runs, produce_sorted, sorter, err) : 0;
}

static int spill(struct sfs_sorter *sorter, struct sfs_error *err)
{
    if (!sorter->options.recipe->settings.spill)
        return SFS_FAIL(
            err, ENOMEM,
            "the memory budget is used up; set spill=true, or mount with more --memory");
    sorter->spills += sorter->count > 0;
    return write_run(sorter, err);
}

int sfs_sorter_shrink(struct sfs_sorter *sorter, struct sfs_error *err)
{
    return sorter->options.recipe->settings.spill ? spill(sorter, err) : 0;
}

static int add_entries(struct sfs_sorter *sorter, struct sfs_batch *batch, struct sfs_error *err)
{
    bool keyed = sorter->options.mode == SFS_SORT_BY_KEY;
    if (keyed)
        SFS_TRY(sfs_keys_build(sorter->options.recipe, SFS_KEY_ORDER, batch, err));
    for (size_t i = 0; i < batch->count; i++) {
        struct sfs_slice key = keyed ? batch->keys[i] : (struct sfs_slice){0};
        struct sfs_entry *entry = sfs_arena_alloc(
            &sorter->arena, sizeof *entry + key.length + batch->records[i].length, err);
        if (!entry)
            return -1;
        sfs_entry_fill(entry, batch->partitions[i], key, batch->records[i]);
        sorter->count++;
    }
    return 0;
}

static int add_to_groups(struct sfs_sorter *sorter, struct sfs_batch *batch, struct sfs_error *err)
{
    SFS_TRY(sfs_keys_build(sorter->options.recipe, SFS_KEY_GROUP, batch, err));
    int room;
    while ((room = sfs_groups_make_room(sorter->groups, err)) == 0)
        SFS_TRY(spill(sorter, err));
    SFS_TRY(room);
    SFS_TRY(
        sfs_groups_add(sorter->groups, batch, sorter->options.mode == SFS_SORT_RECOMBINING, err));
    sorter->count = sfs_groups_count(sorter->groups);
    return 0;
}

int sfs_sorter_add(struct sfs_sorter *sorter, struct sfs_batch *batch, struct sfs_error *err)
{
    SFS_TRY(sorter->groups ? add_to_groups(sorter, batch, err) : add_entries(sorter, batch, err));
    if (sorter->count > sorter->charged_count) {
        sfs_arena_charge(&sorter->arena, (size_t)CHARGE_STEP * SFS_SORT_COST);
        sorter->charged_count += CHARGE_STEP;
    }
    bool over = sorter->arena.over || sorter->count >= MOST_ENTRIES ||
                (sorter->groups && sfs_groups_over(sorter->groups));
    return over ? spill(sorter, err) : 0;
}

static int merge_groups(struct sfs_sorter *sorter, sfs_entry_fn *emit, void *context,
                        struct sfs_error *err)
{
    struct sfs_refolder *refolder =
        sfs_refolder_new(sorter->options.recipe, sorter->options.claim, emit, context, err);
    bool merged = refolder && sfs_runs_merge(&sorter->runs, sfs_refolder_add, refolder, err) == 0 &&
                  sfs_refolder_finish(refolder, err) == 0;
    sfs_refolder_free(refolder);
    return merged ? 0 : -1;
}

int sfs_sorter_drain(struct sfs_sorter *sorter, sfs_entry_fn *emit, void *context,
                     struct sfs_error *err)
{
    if (sorter->runs.count == 0)
        return produce_sorted(sorter, emit, context, err);
    SFS_TRY(write_run(sorter, err));
    int result = sorter->groups ? merge_groups(sorter, emit, context, err)
                                : sfs_runs_merge(&sorter->runs, emit, context, err);
    sfs_runs_clear(&sorter->runs);
    return result;
}

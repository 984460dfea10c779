#include "sort/folding.h"

#include "record/keys.h"
#include "record/scanner.h"

void sfs_folding_init(struct sfs_folding *folding, const struct sfs_recipe *recipe,
                      struct sfs_claim *claim)
{
    *folding = (struct sfs_folding){.fold = {.recipe = recipe, .arena = &folding->overflow},
                                    .overflow.claim = claim};
    for (size_t i = 0; i < recipe->combiner_count; i++)
        folding->state_size += recipe->combiners[i]->state_size;
}

void sfs_folding_free(struct sfs_folding *folding)
{
    sfs_arena_clear(&folding->overflow);
    sfs_buffer_free(&folding->fold.scratch);
    sfs_buffer_free(&folding->values);
    sfs_buffer_free(&folding->record);
}

static sfs_fold_fn *fold_function(const struct sfs_folding *folding,
                                  const struct sfs_combiner *combiner)
{
    return folding->merges ? combiner->merge : combiner->update;
}

int sfs_folding_add(struct sfs_folding *folding, const struct sfs_batch *batch, char *const *states,
                    struct sfs_error *err)
{
    const struct sfs_recipe *recipe = folding->fold.recipe;
    if (recipe->aggregate_count == 0) {
        sfs_fold_fn *add = fold_function(folding, recipe->combiners[0]);
        for (size_t i = 0; i < batch->count; i++) {
            struct sfs_field whole = {batch->records[i], batch->records[i]};
            if (add(&folding->fold, states[i], &whole, err) < 0)
                return sfs_fail_at(recipe, batch->lines[i], err);
        }
        return 0;
    }
    for (size_t aggregate = 0, offset = 0; aggregate < recipe->aggregate_count; aggregate++) {
        const struct sfs_combiner *combiner = recipe->combiners[aggregate];
        sfs_fold_fn *add = fold_function(folding, combiner);
        size_t column = recipe->key_count + aggregate;
        for (size_t i = 0; i < batch->count; i++) {
            if (combiner->add_quickly &&
                (i = combiner->add_quickly(batch, column, i, states, offset)) == batch->count)
                break;
            if (add(&folding->fold, states[i] + offset, sfs_batch_fields(batch, i) + column, err) <
                0)
                return sfs_fail_in_field(recipe, column, batch->lines[i], err);
        }
        offset += combiner->state_size;
    }
    return 0;
}

int sfs_folding_print(struct sfs_folding *folding, const char *states, struct sfs_slice label,
                      struct sfs_slice *record, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = folding->fold.recipe;
    if (recipe->aggregate_count == 0) {
        *record = sfs_combiner_record(states);
        return 0;
    }
    struct sfs_slice values[SFS_MAX_FIELDS];
    folding->values.length = 0;
    for (size_t i = 0; i < recipe->combiner_count; i++) {
        size_t start = folding->values.length;
        const struct sfs_combiner *combiner = recipe->combiners[i];
        sfs_print_fn *print =
            folding->finishes && combiner->finish ? combiner->finish : combiner->save;
        print(&folding->fold, states, &folding->values);
        values[i].length = folding->values.length - start;
        states += combiner->state_size;
    }
    SFS_TRY(sfs_buffer_check(&folding->values, err));
    const char *next = sfs_buffer_slice(&folding->values).bytes;
    for (size_t i = 0; i < recipe->combiner_count; next += values[i++].length)
        values[i].bytes = next;
    folding->record.length = 0;
    recipe->format->put_combined(recipe, label, values, &folding->record);
    *record = sfs_buffer_slice(&folding->record);
    return sfs_buffer_check(&folding->record, err);
}

struct sfs_refolder {
    struct sfs_folding folding;
    struct sfs_scanner *scanner;
    sfs_entry_fn *emit;
    void *context;
    uint32_t partition;
    struct sfs_buffer key, first, label;
    size_t seen;     /* records of this key */
    bool folds_lone; /* else a key's only record passes through unparsed */
    char *states;
};

struct sfs_refolder *sfs_refolder_new(const struct sfs_recipe *recipe, struct sfs_claim *claim,
                                      bool finishes, sfs_entry_fn *emit, void *context,
                                      struct sfs_error *err)
{
    struct sfs_refolder *refolder = sfs_calloc(1, sizeof *refolder, err);
    if (!refolder)
        return NULL;
    sfs_folding_init(&refolder->folding, recipe, claim);
    refolder->folding.merges = true;
    refolder->folding.finishes = finishes;
    for (size_t i = 0; i < recipe->combiner_count; i++)
        refolder->folds_lone |= finishes && recipe->combiners[i]->finish;
    refolder->emit = emit;
    refolder->context = context;
    if (!(refolder->states = sfs_calloc(1, refolder->folding.state_size, err)) ||
        !(refolder->scanner = sfs_scanner_new(recipe, recipe->column_count, 1, err))) {
        sfs_refolder_free(refolder);
        return NULL;
    }
    sfs_scanner_want(refolder->scanner, SFS_SHAPE_COMBINED, NULL);
    return refolder;
}

void sfs_refolder_free(struct sfs_refolder *refolder)
{
    if (!refolder)
        return;
    sfs_folding_free(&refolder->folding);
    sfs_scanner_free(refolder->scanner);
    sfs_buffer_free(&refolder->key);
    sfs_buffer_free(&refolder->first);
    sfs_buffer_free(&refolder->label);
    free(refolder->states);
    free(refolder);
}

static int refold(struct sfs_refolder *refolder, struct sfs_slice record, struct sfs_error *err)
{
    struct sfs_batch *batch = refolder->scanner->batch;
    batch->count = 1;
    batch->records[0] = record;
    if (refolder->folding.fold.recipe->aggregate_count > 0)
        SFS_TRY(sfs_scanner_scan(refolder->scanner, record, err));
    return sfs_folding_add(&refolder->folding, batch, &refolder->states, err);
}

static int start_folding(struct sfs_refolder *refolder, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = refolder->folding.fold.recipe;
    memset(refolder->states, 0, refolder->folding.state_size);
    if (refolder->folding.overflow.count > 1)
        sfs_arena_clear(&refolder->folding.overflow);
    SFS_TRY(refold(refolder, sfs_buffer_slice(&refolder->first), err));
    refolder->label.length = 0;
    if (recipe->aggregate_count > 0)
        recipe->format->put_label(recipe, refolder->scanner->batch, 0, &refolder->label);
    return sfs_buffer_check(&refolder->label, err);
}

int sfs_refolder_finish(struct sfs_refolder *refolder, struct sfs_error *err)
{
    if (refolder->seen == 0)
        return 0;
    struct sfs_slice record = sfs_buffer_slice(&refolder->first);
    if (refolder->seen == 1 && refolder->folds_lone)
        SFS_TRY(start_folding(refolder, err));
    if (refolder->seen > 1 || refolder->folds_lone)
        SFS_TRY(sfs_folding_print(&refolder->folding, refolder->states,
                                  sfs_buffer_slice(&refolder->label), &record, err));
    refolder->seen = 0;
    return refolder->emit(refolder->context, refolder->partition, sfs_buffer_slice(&refolder->key),
                          record, err);
}

int sfs_refolder_add(void *context, uint32_t partition, struct sfs_slice key, struct sfs_slice body,
                     struct sfs_error *err)
{
    struct sfs_refolder *refolder = context;
    if (refolder->seen > 0 && partition == refolder->partition &&
        sfs_slice_equal(key, sfs_buffer_slice(&refolder->key))) {
        /* `first` has its answer, and folding would only copy it again. */
        const struct sfs_recipe *recipe = refolder->folding.fold.recipe;
        if (recipe->aggregate_count == 0 && !recipe->plugin_combiner)
            return 0;
        if (refolder->seen++ == 1)
            SFS_TRY(start_folding(refolder, err));
        return refold(refolder, body, err);
    }
    SFS_TRY(sfs_refolder_finish(refolder, err));
    refolder->seen = 1;
    refolder->partition = partition;
    refolder->key.length = refolder->first.length = 0;
    sfs_buffer_add(&refolder->key, key);
    sfs_buffer_add(&refolder->first, body);
    SFS_TRY(sfs_buffer_check(&refolder->key, err));
    return sfs_buffer_check(&refolder->first, err);
}

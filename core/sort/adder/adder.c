/* Rows start on a pile, where nothing is looked up: a table gains nothing if keys hardly repeat,
 * and the sort at the end brings equal keys together anyway. Once a census shows that keys do
 * repeat, the pile moves into a table, and all later rows go there. The result is the same.
 *
 * A pile is spilled as a sorted run, and a table as a dump. */
#include "sort/adder/adder.h"

#include "record/partitioner.h"
#include "sort/adder/census.h"
#include "sort/adder/dumps.h"
#include "sort/bins.h"
#include "sort/radix.h"

enum { FIRST_CENSUS = 1024, LOOK_AHEAD = 12, PRINTED_AT_ONCE = 32, TEXT_AT_ONCE = 1024 };
/* Rows come back from dumps in the order of their hashes, and would crowd a table with that seed.
 */
#define FIRST_SEED UINT64_C(0x243f6a8885a308d3)
#define REPLAY_SEED UINT64_C(0xa4093822299f31d0)

/* A place in the pile's sorted order. Bins are sorted one at a time. */
struct cursor {
    struct sfs_item *items; /* of the current bin; NULL before the first */
    size_t next_bin, next, sorted, count;
};

struct sfs_adder {
    struct sfs_adder_options options;
    struct sfs_row_maker maker;
    struct sfs_bins pile;
    size_t piled, next_census;
    struct sfs_census census;   /* of the pile */
    struct sfs_row_table table; /* has slots only while the pile is empty */
    size_t tabled;              /* rows added since the table was empty */
    struct sfs_dumps dumps;
    struct cursor cursor;
};

bool sfs_adder_suits(const struct sfs_recipe *recipe)
{
    return sfs_rows_suit(recipe);
}

struct sfs_adder *sfs_adder_new(const struct sfs_adder_options *options, struct sfs_error *err)
{
    struct sfs_adder *adder = sfs_calloc(1, sizeof *adder, err);
    if (!adder)
        return NULL;
    struct sfs_claim *claim = options->runs->options.claim;
    adder->options = *options;
    sfs_row_maker_init(&adder->maker, options->recipe, options->combined);
    adder->pile = (struct sfs_bins){.arena.claim = claim, .partitions = options->partitions};
    adder->table = (struct sfs_row_table){claim, adder->maker.words, FIRST_SEED};
    adder->dumps.file = SFS_SCRATCH(options->runs->options.scratch);
    return adder;
}

static void clear_pile(struct sfs_adder *adder)
{
    sfs_pages_free(adder->table.claim->budget, adder->cursor.items,
                   adder->pile.most_things * SFS_SORT_COST);
    adder->cursor = (struct cursor){0};
    sfs_bins_clear(&adder->pile);
    adder->census = (struct sfs_census){0};
    adder->piled = adder->next_census = 0;
}

void sfs_adder_free(struct sfs_adder *adder)
{
    if (!adder)
        return;
    clear_pile(adder);
    sfs_row_table_free(&adder->table);
    sfs_dumps_clear(&adder->dumps);
    free(adder);
}

bool sfs_adder_is_empty(const struct sfs_adder *adder)
{
    return adder->piled == 0 && adder->table.count == 0;
}

/* Adding */

static bool table_pays(size_t rows, size_t keys)
{
    return rows >= keys + keys / 4;
}

static void find_partitions(const struct sfs_adder *adder, const uint64_t *rows, size_t count,
                            uint32_t *partitions)
{
    const struct sfs_recipe *recipe = adder->options.recipe;
    struct sfs_slice keys[SFS_BATCH_SIZE];
    for (size_t i = 0; i < count; i++, rows += adder->maker.words) {
        keys[i] = sfs_row_key(rows);
        partitions[i] = sfs_row_partition(rows);
    }
    if (adder->options.places_keys)
        recipe->partitioner->assign_keys(recipe, keys, count, partitions);
}

SFS_ROWS_INLINE int pile_rows(struct sfs_adder *adder, const uint64_t *rows, size_t count,
                              struct sfs_error *err, size_t words)
{
    SFS_TRY(sfs_bins_open(&adder->pile, err));
    uint32_t partitions[SFS_BATCH_SIZE];
    find_partitions(adder, rows, count, partitions);
    for (size_t i = 0; i < count; i++) {
        uint64_t *piled = sfs_bins_add(&adder->pile, partitions[i], words * sizeof *rows, err);
        if (!piled)
            return -1;
        memcpy(piled, rows + i * words, words * sizeof *rows);
        piled[SFS_ROW_PARTITION] = partitions[i] | SFS_ROW_IN_USE;
    }
    adder->piled += count;
    return 0;
}

/* Returns whether the table has room for more. */
static int add_page_to_table(struct sfs_adder *adder, const struct sfs_page *page,
                             struct sfs_error *err)
{
    struct sfs_row_table *table = &adder->table;
    const size_t row_size = table->words * sizeof(uint64_t);
    uint64_t rows[SFS_BATCH_SIZE * SFS_ROW_MOST_WORDS];
    int room = 1;
    for (const char *at = page->bytes; at < page->end && room > 0;) {
        size_t count = MIN((size_t)(page->end - at) / row_size, SFS_BATCH_SIZE);
        memcpy(rows, at, count * row_size);
        at += count * row_size;
        for (size_t i = 0; adder->options.places_keys && i < count; i++)
            rows[i * table->words + SFS_ROW_PARTITION] = SFS_ROW_IN_USE;
        sfs_row_table_add(table, rows, count);
        room = sfs_row_table_reserve(table, table->count + SFS_BATCH_SIZE, err);
    }
    return room;
}

/* Stays with the pile if the budget has no room for both. */
static int move_pile_to_table(struct sfs_adder *adder, size_t keys, struct sfs_error *err)
{
    struct sfs_row_table *table = &adder->table;
    int room = sfs_row_table_reserve(table, keys, err);
    for (size_t bin = 0; room > 0 && bin < adder->pile.count; bin++)
        for (const struct sfs_page *page = sfs_bin_pages(&adder->pile.each[bin]); page && room > 0;
             page = page->next)
            room = add_page_to_table(adder, page, err);
    if (room > 0) {
        adder->tabled = adder->piled;
        clear_pile(adder);
    } else {
        sfs_row_table_free(table);
    }
    return room < 0 ? -1 : 0;
}

static int add_to_pile(struct sfs_adder *adder, const uint64_t *rows, size_t count,
                       struct sfs_error *err)
{
    const size_t words = adder->maker.words;
    SFS_TRY(SFS_FOR_ROWS_OF(words, pile_rows, adder, rows, count, err));
    sfs_bins_claim_sorting(&adder->pile);
    for (size_t i = 0; i < count; i++)
        sfs_census_add(&adder->census, sfs_row_hash(rows + i * words, adder->table.seed));
    if (adder->piled >= MAX(adder->next_census, FIRST_CENSUS)) {
        adder->next_census = adder->piled + adder->piled / 8;
        size_t keys = sfs_census_estimate(&adder->census);
        if (table_pays(adder->piled, keys))
            SFS_TRY(move_pile_to_table(adder, keys, err));
    }
    return !adder->pile.arena.over && adder->piled < SFS_MOST_ITEMS - SFS_BATCH_SIZE;
}

/* Returns whether there is room for another batch. */
static int add_rows(struct sfs_adder *adder, const uint64_t *rows, size_t count,
                    struct sfs_error *err)
{
    if (!adder->table.segments)
        return add_to_pile(adder, rows, count, err);
    sfs_row_table_add(&adder->table, rows, count);
    adder->tabled += count;
    return sfs_row_table_reserve(&adder->table, adder->table.count + SFS_BATCH_SIZE, err);
}

int sfs_adder_add(struct sfs_adder *adder, struct sfs_batch *batch, struct sfs_error *err)
{
    uint64_t rows[SFS_BATCH_SIZE * SFS_ROW_MOST_WORDS];
    size_t count = sfs_rows_make(&adder->maker, batch, rows);
    return count ? add_rows(adder, rows, count, err) : 1;
}

/* Emitting */

static int move_table_to_pile(struct sfs_adder *adder, struct sfs_error *err)
{
    struct sfs_row_table *table = &adder->table;
    uint64_t rows[SFS_BATCH_SIZE * SFS_ROW_MOST_WORDS];
    sfs_row_table_release_room(table);
    for (size_t slot = 0; slot < sfs_row_table_size(table); slot += SFS_BATCH_SIZE) {
        size_t count = sfs_row_table_copy(table, slot, rows);
        SFS_TRY(SFS_FOR_ROWS_OF(table->words, pile_rows, adder, rows, count, err));
    }
    sfs_row_table_free(table);
    sfs_bins_claim_sorting(&adder->pile);
    return 0;
}

static void list_next_bin(struct sfs_adder *adder)
{
    struct cursor *cursor = &adder->cursor;
    const size_t row_size = adder->maker.words * sizeof(uint64_t);
    struct sfs_item *item = cursor->items;
    for (const struct sfs_page *page = sfs_bin_pages(&adder->pile.each[cursor->next_bin++]); page;
         page = page->next)
        for (const char *row = page->bytes; row < page->end; row += row_size) {
            __builtin_prefetch(row + 1024);
            *item++ = (struct sfs_item){sfs_row_partition((const void *)row), row};
        }
    cursor->count = (size_t)(item - cursor->items);
    cursor->next = cursor->sorted = 0;
    sfs_sort_by_partition(cursor->items, cursor->items + cursor->count, cursor->count);
}

/* Returns 0 at the end. */
static __attribute__((noinline)) int sort_more(struct sfs_adder *adder, struct sfs_error *err)
{
    struct cursor *cursor = &adder->cursor;
    if (adder->table.segments)
        SFS_TRY(move_table_to_pile(adder, err));
    if (adder->piled == 0)
        return 0;
    if (!cursor->items &&
        !(cursor->items = sfs_pages_alloc(adder->table.claim->budget,
                                          adder->pile.most_things * SFS_SORT_COST, err)))
        return -1;
    while (cursor->sorted == cursor->count) {
        if (cursor->next_bin == adder->pile.count) {
            clear_pile(adder);
            return 0;
        }
        list_next_bin(adder);
    }
    cursor->sorted +=
        sfs_sort_next_by_key(cursor->items + cursor->sorted, cursor->items + cursor->count,
                             cursor->count - cursor->sorted, sfs_row_key);
    return 1;
}

/* Takes the next key's rows, and returns the first with the others added to it. */
static const uint64_t *take_key(struct sfs_adder *adder)
{
    struct cursor *cursor = &adder->cursor;
    const struct sfs_item *item = cursor->items + cursor->next,
                          *end = cursor->items + cursor->sorted;
    if (end - item > LOOK_AHEAD)
        __builtin_prefetch(item[LOOK_AHEAD].thing);
    uint64_t *row = (uint64_t *)item->thing; /* the pile is this adder's own to change */
    for (item++; item < end && sfs_rows_match(row, item->thing); item++)
        for (size_t word = SFS_ROW_TOTALS; word < adder->maker.words; word++)
            row[word] += ((const uint64_t *)item->thing)[word];
    cursor->next = (size_t)(item - cursor->items);
    return row;
}

/* Emits up to `most` of the sorted keys. All are printed first, since copying bytes straight after
 * writing them piecemeal stalls the processor. */
static int emit_some(struct sfs_adder *adder, size_t most, sfs_entry_fn *emit, void *context,
                     struct sfs_error *err)
{
    const uint64_t *rows[PRINTED_AT_ONCE];
    char text[TEXT_AT_ONCE + SFS_LONGEST_PRINTED_ROW], *starts[PRINTED_AT_ONCE + 1];
    starts[0] = text;
    size_t count = 0;
    for (; count < most && adder->cursor.next < adder->cursor.sorted &&
           starts[count] < text + TEXT_AT_ONCE;
         count++) {
        rows[count] = take_key(adder);
        starts[count + 1] = sfs_row_print(&adder->maker, rows[count], starts[count]);
    }
    for (size_t i = 0; i < count; i++)
        SFS_TRY(emit(context, sfs_row_partition(rows[i]), sfs_row_key(rows[i]),
                     sfs_slice_between(starts[i], starts[i + 1]), err));
    return 0;
}

int sfs_adder_emit_one(struct sfs_adder *adder, sfs_entry_fn *emit, void *context,
                       struct sfs_error *err)
{
    return emit_some(adder, 1, emit, context, err);
}

static int compare_to(const uint64_t *row, const struct sfs_position *position)
{
    if (sfs_row_partition(row) != position->partition)
        return sfs_row_partition(row) < position->partition ? -1 : 1;
    return sfs_slice_compare(sfs_row_key(row), position->key);
}

int sfs_adder_emit(struct sfs_adder *adder, const struct sfs_position *limit, sfs_entry_fn *emit,
                   void *context, struct sfs_error *err)
{
    for (const struct cursor *cursor = &adder->cursor;;) {
        int more = cursor->next < cursor->sorted ? 1 : sort_more(adder, err);
        if (more <= 0)
            return more;
        int order = limit ? compare_to(cursor->items[cursor->next].thing, limit) : -1;
        if (order >= 0)
            return order == 0;
        SFS_TRY(emit_some(adder, limit ? 1 : PRINTED_AT_ONCE, emit, context, err));
    }
}

/* Spilling */

static int produce_all(void *adder, sfs_entry_fn *emit, void *context, struct sfs_error *err)
{
    return sfs_adder_emit(adder, NULL, emit, context, err);
}

static int write_run(struct sfs_adder *adder, struct sfs_error *err)
{
    if (sfs_adder_is_empty(adder))
        return 0;
    SFS_TRY(sfs_runs_add(adder->options.runs, produce_all, adder, err));
    sfs_runs_move_last_to_front(adder->options.runs);
    return 0;
}

int sfs_adder_spill(struct sfs_adder *adder, bool release, struct sfs_error *err)
{
    struct sfs_row_table *table = &adder->table;
    if (!table->segments)
        return write_run(adder, err);
    if (table->count > 0)
        SFS_TRY(sfs_dumps_add(&adder->dumps, table, err));
    if (release || !table_pays(adder->tabled, table->count))
        sfs_row_table_free(table);
    else
        sfs_row_table_empty(table);
    adder->tabled = 0;
    return 0;
}

static int add_replayed(void *adder, const uint64_t *rows, size_t count, struct sfs_error *err)
{
    int room = add_rows(adder, rows, count, err);
    return room == 0 ? write_run(adder, err) : room;
}

int sfs_adder_finish_in_runs(struct sfs_adder *adder, struct sfs_error *err)
{
    if (adder->dumps.newest) {
        SFS_TRY(sfs_adder_spill(adder, true, err));
        adder->table.seed = REPLAY_SEED;
        SFS_TRY(sfs_dumps_replay(&adder->dumps, adder->table.claim, adder->maker.words,
                                 add_replayed, adder, err));
        sfs_dumps_clear(&adder->dumps);
    }
    return write_run(adder, err);
}

#include "support.h"

#include "base/io.h"
#include "record/partitioner.h"
#include "sort/sorter.h"

#include <fcntl.h>

enum { RECORDS = 12000, KEYS = 5000, PARTITIONS = 7, PLENTY = 64 << 20, LITTLE = 64 << 10 };

struct sorting {
    const char *settings;
    enum sfs_sort_mode mode;
    size_t memory;
    bool spill_every_batch;

    struct sfs_recipe *recipe;
    struct sfs_sorter *sorter;
    uint64_t spills;
};

static int add(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct sorting *sorting = context;
    SFS_TRY(sorting->recipe->partitioner->assign(sorting->recipe, batch, err));
    SFS_TRY(sfs_sorter_add(sorting->sorter, batch, err));
    return sorting->spill_every_batch ? sfs_sorter_shrink(sorting->sorter, err) : 0;
}

static int collect(void *out, uint32_t partition, struct sfs_slice key, struct sfs_slice body,
                   struct sfs_error *err)
{
    (void)partition, (void)key;
    sfs_buffer_add(out, body);
    return sfs_buffer_check(out, err);
}

/* Each piece of the map is a batch or more. Whatever happens, no memory or file may stay. */
static int sort(struct sorting *sorting, struct sfs_slice map, size_t piece, struct sfs_buffer *out)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sorting->recipe = recipe_of(sorting->settings);
    AUTO_STORE struct sfs_store *store = bare_store();
    struct sfs_budget *budget = MADE(sfs_budget_new(sorting->memory, &problem));
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, budget);
    struct sfs_sorter_options options = {recipe, sorting->mode, &claim, &store->scratch};
    sorting->sorter = MADE(sfs_sorter_new(&options, &problem));

    int result = parse_in_pieces(recipe, map, piece, piece, add, sorting);
    if (result == 0)
        result = sfs_sorter_drain(sorting->sorter, collect, out, &problem);
    sorting->spills = sfs_sorter_spills(sorting->sorter);

    sfs_sorter_free(sorting->sorter);
    assert_int_equal(sfs_budget_used(budget), 0);
    assert_int_equal(count_entries("scratch"), 0);
    sfs_claim_close(&claim);
    sfs_budget_free(budget);
    return result;
}

/* In memory; spilling at the budget; and with many runs, merged in several passes. */
static void assert_sorts(const char *settings, enum sfs_sort_mode mode, struct sfs_slice map,
                         struct sfs_slice expected)
{
    static const struct {
        const char *settings;
        size_t memory;
        bool spill_every_batch;
    } ways[] = {{"", PLENTY, false},
                {"", LITTLE, false},
                {"merge_fan_in=2\nspill_compress=false", PLENTY, true},
                {"merge_fan_in=5", PLENTY, true}};
    bool large = map.length > LITTLE;
    for (size_t i = 0; i < SFS_COUNT(ways); i++) {
        SFS_AUTO_BUFFER struct sfs_buffer text = {0};
        SFS_AUTO_BUFFER struct sfs_buffer out = {0};
        sfs_buffer_printf(&text, "%s\n%s%c", settings, ways[i].settings, '\0');
        struct sorting sorting = {text.bytes, mode, ways[i].memory, ways[i].spill_every_batch};
        SUCCEEDS(sort(&sorting, map, large ? SIZE_MAX : 1, &out));
        assert_bytes(sfs_buffer_slice(&out), expected);
        if (large)
            assert_int_equal(sorting.spills > 0, i > 0);
    }
}

static struct record {
    unsigned key, serial;
} records[RECORDS];

/* Keys order as their numbers do, and only differ beyond their first sixteen bytes. */
static void put_key(struct sfs_buffer *out, unsigned key)
{
    sfs_buffer_printf(out, "a long common prefix %05u\t", key);
}

static void print_records(struct sfs_buffer *out)
{
    for (const struct record *record = records; record < records + RECORDS; record++) {
        put_key(out, record->key);
        sfs_buffer_printf(out, "%u\t%u\n", record->serial, record->key % PARTITIONS);
    }
}

static int compare_records(const void *a, const void *b, void *by_key)
{
    const struct record *left = a, *right = b;
    if (left->key % PARTITIONS != right->key % PARTITIONS)
        return left->key % PARTITIONS < right->key % PARTITIONS ? -1 : 1;
    if (*(bool *)by_key && left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return left->serial < right->serial ? -1 : 1;
}

/* Prints new records as a map, and leaves them sorted. One key is hot. */
static void make_records(struct sfs_buffer *map, bool by_key)
{
    for (unsigned i = 0; i < RECORDS; i++)
        records[i] = (struct record){i % 10 ? (unsigned)random_below(KEYS) : 1, i};
    print_records(map);
    qsort_r(records, RECORDS, sizeof *records, compare_records, &by_key);
}

static void assert_stable(enum sfs_sort_mode mode)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
    make_records(&map, mode == SFS_SORT_BY_KEY);
    print_records(&expected);
    assert_sorts("partitioner=field:3\norder=key", mode, sfs_buffer_slice(&map),
                 sfs_buffer_slice(&expected));
}

TEST(records_of_a_partition_keep_their_order)
{
    assert_stable(SFS_SORT_BY_PARTITION);
}

TEST(sorting_by_key_is_stable)
{
    assert_stable(SFS_SORT_BY_KEY);
}

static int compare_lines(const void *a, const void *b)
{
    const char *left = *(char *const *)a, *right = *(char *const *)b;
    return sfs_slice_compare(sfs_slice_between(left, rawmemchr(left, '\t')),
                             sfs_slice_between(right, rawmemchr(right, '\t')))
               ?: (left > right) - (left < right);
}

/* Enough keys to be cut for the cache; many start others, and NULs look like a word's padding. */
TEST(keys_of_every_length_order_as_their_bytes)
{
    enum { MANY = 80000 };
    static const char *lines[MANY];
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
    sfs_buffer_printf(&map, "first\t0\n");
    for (unsigned i = 1; i < MANY; i++) {
        sfs_buffer_append(&map, "what many keys share", random_below(3) * 10);
        for (uint64_t left = random_below(18); left > 0; left--)
            sfs_buffer_put(&map, "\0\0a\xff"[random_below(4)]);
        sfs_buffer_printf(&map, "\t%u\n", i);
    }
    SUCCEEDS(sfs_buffer_check(&map, &problem));
    lines[0] = map.bytes;
    for (size_t i = 1; i < MANY; i++)
        lines[i] = (char *)rawmemchr(lines[i - 1], '\n') + 1;
    qsort(lines, MANY, sizeof *lines, compare_lines);
    for (size_t i = 0; i < MANY; i++)
        sfs_buffer_add(&expected,
                       sfs_slice_between(lines[i], (char *)rawmemchr(lines[i], '\n') + 1));
    assert_sorts("partitions=1\norder=key", SFS_SORT_BY_KEY, sfs_buffer_slice(&map),
                 sfs_buffer_slice(&expected));
}

TEST(combining_gives_one_record_for_each_key)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
    make_records(&map, true);
    for (size_t first = 0, end = 0; first < RECORDS; first = end) {
        unsigned sum = 0;
        for (; end < RECORDS && records[end].key == records[first].key; end++)
            sum += records[end].serial;
        put_key(&expected, records[first].key);
        sfs_buffer_printf(&expected, "%zu\t%u\t%u\t%u\n", end - first, sum, records[first].serial,
                          records[end - 1].serial);
    }
    assert_sorts("partitioner=field:3\ncombine=count,sum:2,min:2,max:2", SFS_SORT_COMBINING,
                 sfs_buffer_slice(&map), sfs_buffer_slice(&expected));
}

TEST(sums_keep_their_places_and_never_wrap)
{
    assert_sorts("partitions=1\ncombine=sum:2", SFS_SORT_COMBINING,
                 BYTES("a\t1.50\nb\t9223372036854775807\na\tnull\nb\t9223372036854775807\na\t\n"
                       "a\t-0.5\nc\t1e-2\nb\t2\n"),
                 BYTES("a\t1.00\nb\t18446744073709551616\nc\t0.01\n"));
}

TEST(whole_numbers_overflow_into_a_wide_sum)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    for (int i = 0; i < 11; i++)
        sfs_buffer_printf(&map, "a\t999999999999999999\n");
    assert_sorts("partitions=1\ncombine=sum:2", SFS_SORT_COMBINING, sfs_buffer_slice(&map),
                 BYTES("a\t10999999999999999989\n"));
}

TEST(combined_records_are_in_the_format_of_the_input)
{
    assert_sorts("partitions=1\nformat=csv\ncombine=count", SFS_SORT_COMBINING,
                 BYTES("k\n\"a,\"\"\"\nb\n\"b\"\n\"a,\"\"\"\n"), BYTES("\"a,\"\"\",2\nb,2\n"));
    assert_sorts("partitions=1\nformat=jsonl\nkey=k\ncombine=max:v", SFS_SORT_COMBINING,
                 BYTES("{\"v\":9,\"k\":\"a\"}\n{\"k\":\"\\u0061\",\"v\":10}\n{\"v\":1}\n"),
                 BYTES("{\"k\":\"a\",\"max_v\":10}\n{\"k\":null,\"max_v\":1}\n"));
    assert_sorts("partitions=1\ncombine=first", SFS_SORT_COMBINING,
                 BYTES("b\t1\na\t2\nb\t3\na\t4\n"), BYTES("a\t2\nb\t1\n"));
}

TEST(a_record_larger_than_the_budget_is_sorted_too)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
    sfs_buffer_add(&map, BYTES("c\nb\t"));
    append_random(&map, 3 * SFS_MIB, 26);
    sfs_buffer_add(&expected, BYTES("a\n"));
    sfs_buffer_add(&expected, sfs_slice_after(sfs_buffer_slice(&map), 2));
    sfs_buffer_add(&map, BYTES("\na\n"));
    sfs_buffer_add(&expected, BYTES("\nc\n"));
    assert_sorts("partitions=1\norder=key", SFS_SORT_BY_KEY, sfs_buffer_slice(&map),
                 sfs_buffer_slice(&expected));
}

TEST(without_spilling_the_budget_is_an_error)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    make_records(&map, false);
    struct sorting sorting = {"spill=false", SFS_SORT_BY_PARTITION, LITTLE};
    FAILS(sort(&sorting, sfs_buffer_slice(&map), SIZE_MAX, &out), ENOMEM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(records_of_a_partition_keep_their_order),
        IN_DIRECTORY(sorting_by_key_is_stable),
        IN_DIRECTORY(keys_of_every_length_order_as_their_bytes),
        IN_DIRECTORY(combining_gives_one_record_for_each_key),
        IN_DIRECTORY(sums_keep_their_places_and_never_wrap),
        IN_DIRECTORY(whole_numbers_overflow_into_a_wide_sum),
        IN_DIRECTORY(combined_records_are_in_the_format_of_the_input),
        IN_DIRECTORY(a_record_larger_than_the_budget_is_sorted_too),
        IN_DIRECTORY(without_spilling_the_budget_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

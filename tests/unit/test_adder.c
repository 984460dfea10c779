/* The adder beside the plain way: keys with a long prefix all go to the groups. */
#include "support.h"

#include "base/io.h"
#include "record/partitioner.h"
#include "sort/sorter.h"

#include <fcntl.h>
#include <glob.h>

#define PREFIX "################"
enum { PLENTY = 64 << 20, SOME = 700 << 10, LITTLE = 64 << 10 };

struct adding {
    const char *settings;
    size_t memory;
    unsigned batches_between_shrinks; /* 0 for none */
    bool damages_spills, is_given_partitions;

    struct sfs_recipe *recipe;
    struct sfs_sorter *sorter;
    unsigned batches;
    uint64_t spills;
};

static int add(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct adding *adding = context;
    if (adding->is_given_partitions)
        SFS_TRY(adding->recipe->partitioner->assign(adding->recipe, batch, err));
    SFS_TRY(sfs_sorter_add(adding->sorter, batch, err));
    if (++adding->batches != adding->batches_between_shrinks)
        return 0;
    adding->batches = 0;
    return sfs_sorter_shrink(adding->sorter, err);
}

static void add_without_prefixes(struct sfs_buffer *out, struct sfs_slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.bytes[i] != PREFIX[0])
            sfs_buffer_put(out, text.bytes[i]);
}

static int collect(void *out, uint32_t partition, struct sfs_slice key, struct sfs_slice body,
                   struct sfs_error *err)
{
    (void)key;
    sfs_buffer_append(out, &partition, sizeof partition);
    add_without_prefixes(out, body);
    return sfs_buffer_check(out, err);
}

static void damage_the_only_file(void)
{
    glob_t found;
    assert_int_equal(glob("scratch/*", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    flip_byte(found.gl_pathv[0], 100);
    globfree(&found);
}

static int combine(struct adding *adding, struct sfs_slice map, struct sfs_buffer *out)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = adding->recipe = recipe_of(adding->settings);
    AUTO_STORE struct sfs_store *store = bare_store();
    struct sfs_budget *budget = MADE(sfs_budget_new(adding->memory, &problem));
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, budget);
    struct sfs_sorter_options options = {recipe, SFS_SORT_COMBINING, &claim, &store->scratch,
                                         adding->is_given_partitions ? SFS_PARTITIONS_GIVEN
                                                                     : SFS_PARTITIONS_WANTED};
    adding->sorter = MADE(sfs_sorter_new(&options, &problem));

    int result = parse_in_pieces(recipe, map, 10000, 10000, add, adding);
    if (adding->damages_spills)
        damage_the_only_file();
    if (result == 0)
        result = sfs_sorter_drain(adding->sorter, collect, out, &problem);
    adding->spills = sfs_sorter_spills(adding->sorter);

    sfs_sorter_free(adding->sorter);
    assert_int_equal(sfs_budget_used(budget), 0);
    assert_int_equal(count_entries("scratch"), 0);
    sfs_claim_close(&claim);
    sfs_budget_free(budget);
    return result;
}

/* Each key of the map has the prefix. */
static void assert_adds_as_groups_do(const char *settings, const struct sfs_buffer *map)
{
    SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
    SFS_AUTO_BUFFER struct sfs_buffer short_keyed = {0};
    SUCCEEDS(combine(&(struct adding){settings, PLENTY}, sfs_buffer_slice(map), &expected));
    assert_true(expected.length > 0);
    add_without_prefixes(&short_keyed, sfs_buffer_slice(map));
    struct adding ways[] = {
        {settings, PLENTY}, {settings, SOME}, {settings, LITTLE}, {settings, PLENTY, 30}};
    for (size_t i = 0; i < SFS_COUNT(ways); i++) {
        SFS_AUTO_BUFFER struct sfs_buffer out = {0};
        SUCCEEDS(combine(&ways[i], sfs_buffer_slice(&short_keyed), &out));
        assert_bytes(sfs_buffer_slice(&out), sfs_buffer_slice(&expected));
    }
}

/* Low numbers are much the likelier. */
static unsigned skewed_below(unsigned limit)
{
    return (unsigned)random_below(random_below(random_below(limit) + 1) + 1);
}

static void make_sums(struct sfs_buffer *map, unsigned records, unsigned keys)
{
    for (unsigned i = 0; i < records; i++) {
        unsigned key = skewed_below(keys);
        sfs_buffer_printf(map, PREFIX "%x\t%u\t%u\n", key, skewed_below(2000000000), key % 30);
    }
}

TEST(keys_that_repeat_often_or_hardly_add_up_alike)
{
    static const unsigned keys[] = {5, 30000, 1 << 30};
    for (size_t i = 0; i < SFS_COUNT(keys); i++) {
        SFS_AUTO_BUFFER struct sfs_buffer map = {0};
        make_sums(&map, 40000, keys[i]);
        assert_adds_as_groups_do("partitioner=field:3\ncombine=sum:2", &map);
    }
}

TEST(keys_that_are_placed_late_go_where_their_records_would)
{
    static const unsigned keys[] = {30000, 1 << 30};
    for (size_t i = 0; i < SFS_COUNT(keys); i++) {
        SFS_AUTO_BUFFER struct sfs_buffer map = {0};
        for (unsigned record = 0; record < 30000; record++)
            sfs_buffer_printf(&map, "%x\t%s\n", skewed_below(keys[i]), record % 50 ? "1" : "1e1");
        struct adding ways[] = {{"combine=sum:2", PLENTY, .is_given_partitions = true},
                                {"combine=sum:2", PLENTY},
                                {"combine=sum:2", SOME}};
        SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
        SUCCEEDS(combine(&ways[0], sfs_buffer_slice(&map), &expected));
        for (size_t way = 1; way < SFS_COUNT(ways); way++) {
            SFS_AUTO_BUFFER struct sfs_buffer out = {0};
            SUCCEEDS(combine(&ways[way], sfs_buffer_slice(&map), &out));
            assert_bytes(sfs_buffer_slice(&out), sfs_buffer_slice(&expected));
        }
    }
}

TEST(a_table_of_several_segments_keeps_every_key)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    for (unsigned i = 0; i < 150000; i++)
        sfs_buffer_printf(&map, PREFIX "%x\n", i / 2);
    assert_adds_as_groups_do("partitions=1\ncombine=count", &map);
}

TEST(one_key_stays_apart_in_each_partition_with_several_totals)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    for (unsigned i = 0; i < 30000; i++)
        sfs_buffer_printf(&map, PREFIX "%u\t-%u.%02u\t%u\n", skewed_below(100), skewed_below(1000),
                          skewed_below(100), 31 * skewed_below(30));
    assert_adds_as_groups_do("partitions=1000\npartitioner=field:3\ncombine=sum:2,count,sum:3",
                             &map);
}

TEST(keys_and_terms_that_fit_no_row_join_those_that_do)
{
    static const char *const odd_terms[] = {
        "", "null", "NA", "-7", "1.5", "2e3", " 4", "+1", "007", "123456789", "999999999999999999"};
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    for (unsigned i = 0; i < 30000; i++) {
        sfs_buffer_add(&map, BYTES(PREFIX));
        for (unsigned left = skewed_below(24); left > 0; left--)
            sfs_buffer_put(&map, "\0a\xff"[random_below(3)]);
        if (random_below(8))
            sfs_buffer_printf(&map, "\t%u\n", i);
        else
            sfs_buffer_printf(&map, "\t%s\r\n", odd_terms[random_below(SFS_COUNT(odd_terms))]);
    }
    assert_adds_as_groups_do("partitions=1\nnull=NA\ncombine=sum:2,count", &map);
}

TEST(a_key_is_spelled_as_in_its_first_record)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    for (unsigned i = 0; i < 30000; i++) {
        const char *quote = i > 20000 && random_below(2) ? "\"" : "";
        sfs_buffer_printf(&map, "%s" PREFIX "%u%s,\"%u\"\n", quote, skewed_below(30000), quote, i);
    }
    assert_adds_as_groups_do("partitions=1\nformat=csv\nheader=false\ncombine=sum:2", &map);
}

static void make_repeating_map(struct sfs_buffer *map, unsigned keys)
{
    for (unsigned i = 0; i < 20000; i++)
        sfs_buffer_printf(map, "%u\n", i / 4 % keys);
}

TEST(few_keys_need_no_spill_however_many_their_records)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    make_repeating_map(&map, 200);
    struct adding adding = {"combine=count\nspill=false", LITTLE};
    SUCCEEDS(combine(&adding, sfs_buffer_slice(&map), &out));
    assert_int_equal(adding.spills, 0);
}

TEST(a_damaged_dump_is_an_io_error)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    make_repeating_map(&map, 5000);
    struct adding adding = {"combine=count", LITTLE, .damages_spills = true};
    FAILS(combine(&adding, sfs_buffer_slice(&map), &out), EIO);
    assert_problem_mentions("damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(keys_that_repeat_often_or_hardly_add_up_alike),
        IN_DIRECTORY(keys_that_are_placed_late_go_where_their_records_would),
        IN_DIRECTORY(a_table_of_several_segments_keeps_every_key),
        IN_DIRECTORY(one_key_stays_apart_in_each_partition_with_several_totals),
        IN_DIRECTORY(keys_and_terms_that_fit_no_row_join_those_that_do),
        IN_DIRECTORY(a_key_is_spelled_as_in_its_first_record),
        IN_DIRECTORY(few_keys_need_no_spill_however_many_their_records),
        IN_DIRECTORY(a_damaged_dump_is_an_io_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

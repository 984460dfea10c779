/* Sort keys and partitioners. */
#include "support.h"

#include "base/text.h"
#include "record/keys.h"
#include "record/partitioner.h"

struct work {
    const struct sfs_recipe *recipe;
    struct sfs_buffer *out;
};

static int list_partitions(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct work *work = context;
    SFS_TRY(work->recipe->partitioner->assign(work->recipe, batch, err));
    for (size_t i = 0; i < batch->count; i++)
        sfs_buffer_printf(work->out, "%s%u", work->out->length ? " " : "", batch->partitions[i]);
    return 0;
}

static int partition(const char *settings, struct sfs_slice map, struct sfs_buffer *out)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = recipe_of(settings);
    return parse_in_pieces(recipe, map, SIZE_MAX, 1, list_partitions, &(struct work){recipe, out});
}

static void assert_partitions(const char *settings, struct sfs_slice map, const char *expected)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    SUCCEEDS(partition(settings, map, &out));
    assert_text(&out, expected);
}

/* The expected numbers are from Python's xxhash. */
TEST(a_hashed_key_has_one_partition_in_every_format_and_column)
{
    const char *expected = "144 138 189";
    assert_partitions("", BYTES("apple\t1\n\t2\na\"b\t3\n"), expected);
    assert_partitions("format=csv\nkey=k", BYTES("n,k\n1,\"apple\"\n2,\n3,\"a\"\"b\"\r\n"),
                      expected);
    assert_partitions("format=jsonl\nkey=k",
                      BYTES("{\"k\":\"\\u0061pple\"}\n{\"k\":\"\"}\n{\"n\":3,\"k\":\"a\\\"b\"}\n"),
                      expected);
    assert_partitions("format=pairs",
                      BYTES("\0\0\0\5\0\0\0\0apple\0\0\0\0\0\0\0\0\0\0\0\3\0\0\0\1a\"b3"),
                      expected);
}

TEST(each_of_several_hashed_fields_has_its_length_before_it)
{
    assert_partitions("key=1,2\npartitions=1048576", BYTES("ab\tc\na\tbc\n"), "878646 603944");
}

/* The table was written by Spark: a key, hash(key), and its partitions of 7 and of 200. */
TEST(the_spark_partitioner_agrees_with_spark)
{
    SFS_AUTO_BUFFER struct sfs_buffer table = {0};
    read_file("spark_partitions.tsv", &table);
    struct sfs_slice rest = sfs_buffer_slice(&table), line;
    assert_true(sfs_split(&rest, '\n', &line));
    int rows = 0;
    for (; sfs_split(&rest, '\n', &line) && line.length > 0; rows++) {
        SFS_AUTO_BUFFER struct sfs_buffer found = {0};
        struct sfs_slice expected = line, key = {0};
        assert_true(sfs_split(&expected, '\t', &key));
        sfs_buffer_printf(&found, "%d", sfs_spark_hash(key, 42));
        SUCCEEDS(partition("partitioner=spark\npartitions=7", line, &found));
        SUCCEEDS(partition("partitioner=spark", line, &found));
        for (char *space; (space = memchr(found.bytes, ' ', found.length));)
            *space = '\t';
        assert_bytes(sfs_buffer_slice(&found), expected);
    }
    assert_int_equal(rows, 60);
}

TEST(a_bound_is_the_last_key_of_its_partition_in_the_order_asked_for)
{
    assert_partitions("partitioner=range\npartitions=4\nbound=b\nbound=longprefix1\n"
                      "bound=longprefix3",
                      BYTES("a\nb\nb\0\nlongprefix1\nlongprefix2\nlongprefix4\n\xff\xff\xff\xff\xff"
                            "\xff\xff\xff\xff\n"),
                      "0 0 1 1 2 3 3");
    assert_partitions("partitioner=range\npartitions=3\norder=numeric-desc\nbound=10\nbound=-2",
                      BYTES("11\n1e1\n9\n-2.0\n-3\n"), "0 0 1 1 2");
    assert_partitions("partitioner=range\npartitions=2\nkey=1,2\nbound=a\tm",
                      BYTES("a\tm\na\tn\n\tz\naa\ta\n"), "0 1 0 1");
}

TEST(range_finds_every_key_among_any_number_of_bounds)
{
    for (int partitions = 1; partitions <= 40; partitions++) {
        SFS_AUTO_BUFFER struct sfs_buffer settings = {0};
        SFS_AUTO_BUFFER struct sfs_buffer map = {0};
        SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
        sfs_buffer_printf(&settings, "partitioner=range\npartitions=%d\n", partitions);
        for (int key = 0; key < 2 * partitions; key++) {
            if (key % 2 == 1 && key / 2 < partitions - 1)
                sfs_buffer_printf(&settings, "bound=%09d\n", key);
            sfs_buffer_printf(&map, "%09d\n", key);
            sfs_buffer_printf(&expected, "%s%d", key ? " " : "", key / 2);
        }
        sfs_buffer_put(&settings, '\0');
        sfs_buffer_put(&expected, '\0');
        assert_partitions(settings.bytes, sfs_buffer_slice(&map), expected.bytes);
    }
}

TEST(a_field_names_the_partition_if_there_is_one_of_that_number)
{
    assert_partitions("partitioner=field:2", BYTES("a\t0\nb\t199\n"), "0 199");
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    FAILS(partition("partitioner=field:2", BYTES("a\t0\nb\t200\n"), &out), EINVAL);
    assert_problem_mentions("line 2");
    FAILS(partition("partitioner=field:2", BYTES("a\t-1\n"), &out), EINVAL);
}

static int check_rising(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct work *work = context;
    SFS_TRY(sfs_keys_build(work->recipe, SFS_KEY_ORDER, batch, err));
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->lines[i] > 1 &&
            sfs_slice_compare(sfs_buffer_slice(work->out), batch->keys[i]) >= 0)
            return SFS_FAIL(err, EDOM, "line %u is out of order", (unsigned)batch->lines[i]);
        work->out->length = 0;
        sfs_buffer_add(work->out, batch->keys[i]);
    }
    return 0;
}

static void assert_ordered(const char *settings, struct sfs_slice map)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = recipe_of(settings);
    SFS_AUTO_BUFFER struct sfs_buffer last = {0};
    SUCCEEDS(
        parse_in_pieces(recipe, map, SIZE_MAX, 1, check_rising, &(struct work){recipe, &last}));
}

TEST(keys_compare_field_by_field)
{
    assert_ordered("key=1,2\norder=key", BYTES("\tzzzz\na\t\na\t\xff\na\0\t\na\1\t\nab\t\n"));
    assert_ordered("order=key-desc", BYTES("\xff\nab\na\0\na\n\t\n"));
    assert_ordered("key=1,2\norder=numeric", BYTES("-1\t9\n1\t-5\n1.0\t2\n1\t10\n1.01\t0\n"));
    assert_ordered("order_by=2:numeric:desc,3", BYTES("a\t10\tz\na\t9\ta\na\t9.0\tb\nb\t99\ta\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hashed_key_has_one_partition_in_every_format_and_column),
        cmocka_unit_test(each_of_several_hashed_fields_has_its_length_before_it),
        cmocka_unit_test(the_spark_partitioner_agrees_with_spark),
        cmocka_unit_test(a_bound_is_the_last_key_of_its_partition_in_the_order_asked_for),
        cmocka_unit_test(range_finds_every_key_among_any_number_of_bounds),
        cmocka_unit_test(a_field_names_the_partition_if_there_is_one_of_that_number),
        cmocka_unit_test(keys_compare_field_by_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

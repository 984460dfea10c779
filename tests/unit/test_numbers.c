#include "support.h"

#include "base/text.h"
#include "record/wide.h"

static struct sfs_number number_of(struct sfs_slice text)
{
    struct sfs_number number;
    SUCCEEDS(sfs_number_parse(text, &number, &problem));
    return number;
}

static int sign(long long value)
{
    return (value > 0) - (value < 0);
}

static void assert_order(struct sfs_slice left, struct sfs_slice right, int expected)
{
    struct sfs_number a = number_of(left), b = number_of(right);
    SFS_AUTO_BUFFER struct sfs_buffer a_key = {0};
    SFS_AUTO_BUFFER struct sfs_buffer b_key = {0};
    sfs_number_encode(&a, &a_key);
    sfs_number_encode(&b, &b_key);
    /* Over the shorter length only: no encoding may be the start of another. */
    assert_int_equal(sign(memcmp(a_key.bytes, b_key.bytes, MIN(a_key.length, b_key.length))),
                     expected);
    if (!a.absent && !b.absent)
        assert_int_equal(sign(sfs_number_compare(&a, &b)), expected);
}

TEST(numbers_and_their_encodings_order_by_value)
{
    /* Ascending; those in one string are equal. */
    static const char *const ranks[] = {
        ",null",  "-1e400",        "-100,-1e2",        "-99.9",
        "-1.01",  "-1,-1.0",       "-1e-400",          "0,-0,+0.00,0e9",
        "1e-400", "0.05,.05,5E-2", "1,+1.,001, 1 ",    "1.0000000000000000000001",
        "1.1",    "1.11",          "9007199254740992", "9007199254740993",
        "1e400"};
    for (size_t i = 0; i < SFS_COUNT(ranks) * SFS_COUNT(ranks); i++) {
        size_t low = i / SFS_COUNT(ranks), high = i % SFS_COUNT(ranks);
        for (struct sfs_slice lefts = sfs_slice_of(ranks[low]), a; sfs_split(&lefts, ',', &a);)
            for (struct sfs_slice rights = sfs_slice_of(ranks[high]), b;
                 sfs_split(&rights, ',', &b);)
                assert_order(a, b, (low > high) - (low < high));
    }
}

TEST(other_text_is_no_number)
{
    const char *texts[] = {"-",   ".",   "-.",  "e5",   "1e",  "1e+", "1.2.3",
                           "1,5", "1 2", "--1", "0x10", "nan", "inf", "1e99999999999999999999"};
    for (size_t i = 0; i < SFS_COUNT(texts); i++) {
        struct sfs_number number;
        struct sfs_small small;
        FAILS(sfs_number_parse(sfs_slice_of(texts[i]), &number, &problem), EINVAL);
        assert_false(sfs_small_parse(sfs_slice_of(texts[i]), &small));
    }
}

static void add_to(struct sfs_wide **sum, struct sfs_number term)
{
    size_t size = sfs_wide_size_for(*sum, &term);
    if (size > 0) {
        SFS_AUTO_FREE struct sfs_wide *narrower = *sum;
        *sum = MADE(malloc(size));
        sfs_wide_widen(*sum, narrower, &term);
    }
    sfs_wide_add(*sum, &term);
}

static void assert_sum(const char *terms, unsigned places, const char *expected)
{
    SFS_AUTO_FREE struct sfs_wide *sum = NULL;
    for (struct sfs_slice rest = sfs_slice_of(terms), term; sfs_split(&rest, ' ', &term);)
        add_to(&sum, number_of(term));
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    sfs_wide_print(sum, places, &out);
    assert_text(&out, expected);
}

TEST(sums_are_exact_across_limbs_and_signs)
{
    assert_sum("0.1 0.2", 1, "0.3");
    assert_sum("-0.5 0.5", 2, "0.00");
    assert_sum("9223372036854775807 1", 0, "9223372036854775808");
    assert_sum("99999999999999999999999999999999999999 1", 0,
               "100000000000000000000000000000000000000");
    assert_sum("1e18 -1e-19", 19, "999999999999999999.9999999999999999999");
    assert_sum("-1e20 0.25", 2, "-99999999999999999999.75");
    assert_sum("1e37 1e-3 -1e37", 3, "0.001");
    assert_sum("0.5 1.7e308 -5e-324 -1.7e308 5e-324", 2, "0.50");
}

TEST(the_short_and_the_general_path_agree_with_integers)
{
    SFS_AUTO_FREE struct sfs_wide *general = NULL;
    SFS_AUTO_FREE struct sfs_wide *quick = NULL;
    add_to(&quick, number_of(BYTES("0")));
    struct sfs_small total = {.places = 4};
    for (int round = 0; round < 5000; round++) {
        struct sfs_small term = {(int64_t)random_below(2000000001) - 1000000000,
                                 (uint8_t)random_below(5)};
        int64_t units = term.units;
        for (int place = term.places; place < total.places; place++)
            units *= 10;
        total.units += units;

        SFS_AUTO_BUFFER struct sfs_buffer text = {0};
        sfs_small_print(term, &text);
        struct sfs_small parsed = {0};
        assert_true(sfs_small_parse(sfs_buffer_slice(&text), &parsed));
        sfs_wide_add_small(quick, parsed);
        struct sfs_number number = number_of(sfs_buffer_slice(&text));
        assert_int_equal(number.places, term.places);
        add_to(&general, number);

        SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
        sfs_small_print(total, &expected);
        text.length = 0;
        sfs_wide_print(round % 2 ? general : quick, total.places, &text);
        assert_bytes(sfs_buffer_slice(&text), sfs_buffer_slice(&expected));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_and_their_encodings_order_by_value),
        cmocka_unit_test(other_text_is_no_number),
        cmocka_unit_test(sums_are_exact_across_limbs_and_signs),
        cmocka_unit_test(the_short_and_the_general_path_agree_with_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Vector code and arithmetic tricks, each beside the plain way. */
#include "support.h"

#include "base/hash.h"
#include "base/processor.h"
#include "base/text.h"
#include "codec/digest.h"
#include "record/marks.h"
#include "record/number.h"
#include "record/partitioner.h"

#include <inttypes.h>
#include <stdio.h>
/* The portable code, compiled here, and not the library's. */
#define XXH_INLINE_ALL
#define XXH_VECTOR 0
#include <xxhash.h>

static void on_both_paths(void (*check)(void))
{
    bool has_avx2 = sfs_has_avx2;
    check();
    sfs_has_avx2 = false;
    check();
    sfs_has_avx2 = has_avx2;
}

static void assert_marks(struct sfs_slice values, struct sfs_slice data)
{
    struct sfs_mark_list list;
    struct sfs_marks marks = sfs_marks_start(&list, values, data);
    for (size_t i = 0; i < data.length; i++)
        if (memchr(values.bytes, data.bytes[i], values.length))
            assert_ptr_equal(sfs_marks_next(&marks), data.bytes + i);
    assert_null(sfs_marks_next(&marks));
}

static void check_marks(void)
{
    static const unsigned different_bytes[] = {1, 3, 20, 256};
    for (size_t length = 0; length < 3 * (size_t)SFS_MARKS_PIECE; length += length < 130 ? 1 : 149)
        for (size_t i = 0; i < SFS_COUNT(different_bytes); i++) {
            SFS_AUTO_BUFFER struct sfs_buffer data = {0};
            append_random(&data, length, different_bytes[i]);
            assert_marks(BYTES("a\0"), sfs_buffer_slice(&data));
            assert_marks(BYTES("\xff\x80\nab"), sfs_buffer_slice(&data));
        }
}

TEST(marks_are_found_at_any_density_and_length)
{
    on_both_paths(check_marks);
}

TEST(the_digest_is_the_same_without_vectors)
{
    SFS_AUTO_BUFFER struct sfs_buffer block = {0};
    append_random(&block, 10000, 256);
    bool has_avx2 = sfs_has_avx2;
    for (uint64_t offset = 0; offset < 70; offset++) {
        struct sfs_digest portable = {0}, chosen = {0};
        sfs_has_avx2 = false;
        sfs_digest_add(&portable, 1, offset, sfs_buffer_slice(&block));
        sfs_has_avx2 = has_avx2;
        sfs_digest_add(&chosen, 1, offset, sfs_buffer_slice(&block));
        assert_true(sfs_digest_equal(portable, chosen));
    }
}

TEST(the_checksum_is_the_same_on_the_chosen_vector_unit)
{
    SFS_AUTO_BUFFER struct sfs_buffer block = {0};
    append_random(&block, 5000, 256);
    for (size_t length = 0; length <= block.length; length += 1 + length / 50)
        assert_int_equal(sfs_hash(block.bytes, length), XXH3_64bits(block.bytes, length));
}

static int check_partitions(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = context;
    SFS_TRY(recipe->partitioner->assign(recipe, batch, err));
    for (size_t i = 0; i < batch->count; i++) {
        struct sfs_slice key = sfs_batch_fields(batch, i)->value;
        assert_int_equal(batch->partitions[i],
                         sfs_hash(key.bytes, key.length) % recipe->settings.partitions);
    }
    return 0;
}

TEST(a_partition_is_the_remainder_of_the_hash_for_keys_of_any_length)
{
    static const char *const settings[] = {"partitions=1",       "partitions=2",
                                           "partitions=3",       "partitions=200",
                                           "partitions=1048575", "partitions=1048576"};
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    for (int i = 0; i < 5000; i++) {
        append_random(&map, random_below(i % 50 ? 20 : 300), 26);
        sfs_buffer_add(&map, BYTES("\tv\n"));
    }
    for (size_t i = 0; i < SFS_COUNT(settings); i++) {
        SFS_AUTO_RECIPE struct sfs_recipe *recipe = recipe_of(settings[i]);
        SUCCEEDS(
            parse_in_pieces(recipe, sfs_buffer_slice(&map), SIZE_MAX, 1, check_partitions, recipe));
    }
}

TEST(eight_digits_are_parsed_as_they_are_one_by_one)
{
    for (int i = 0; i < 100000; i++) {
        char bytes[16];
        for (size_t at = 0; at < sizeof bytes; at++)
            bytes[at] = (char)(random_below(10) ? '0' + random_below(10) : random_below(256));
        struct sfs_slice text = {bytes, random_below(10)};
        uint64_t quick = 0, plain = 0;
        bool parses = text.length <= 8 && sfs_parse_count(text, &plain);
        assert_int_equal(sfs_parse_eight_digits(text, &quick), parses);
        assert_int_equal(quick, plain);
    }
}

TEST(whole_numbers_are_printed_as_printf_does)
{
    for (int64_t number = -10; number < 200000000; number += 1 + MAX(number, 0) / 20000) {
        char quick[SFS_LONGEST_SMALL], plain[32];
        (void)snprintf(plain, sizeof plain, "%" PRId64, number);
        assert_bytes(sfs_slice_between(quick, sfs_small_put((struct sfs_small){number}, quick)),
                     sfs_slice_of(plain));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_are_found_at_any_density_and_length),
        cmocka_unit_test(the_digest_is_the_same_without_vectors),
        cmocka_unit_test(the_checksum_is_the_same_on_the_chosen_vector_unit),
        cmocka_unit_test(a_partition_is_the_remainder_of_the_hash_for_keys_of_any_length),
        cmocka_unit_test(eight_digits_are_parsed_as_they_are_one_by_one),
        cmocka_unit_test(whole_numbers_are_printed_as_printf_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "support.h"

#include "base/text.h"
#include "base/wire.h"
#include "model/names.h"
#include "model/sizes.h"

TEST(numbers_are_leb128)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    const uint64_t numbers[] = {0, 127, 128, 300, UINT64_MAX};
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        sfs_put_number(&out, numbers[i]);
    assert_bytes(sfs_buffer_slice(&out),
                 BYTES("\x00\x7f\x80\x01\xac\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"));

    struct sfs_cursor in = {sfs_buffer_slice(&out)};
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        assert_int_equal(sfs_get_number(&in), numbers[i]);
    SUCCEEDS(sfs_cursor_check(&in, "numbers", &problem));
}

TEST(a_message_cut_anywhere_fails_its_cursor)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    sfs_put_number(&out, 1 << 30);
    sfs_put_text(&out, "name");
    sfs_put_bytes(&out, BYTES("a\0b"));
    for (size_t length = 0; length <= out.length; length++) {
        struct sfs_cursor in = {{out.bytes, length}};
        char name[5];
        (void)sfs_get_number(&in);
        sfs_get_text(&in, name, sizeof name);
        struct sfs_slice last = sfs_get_bytes(&in);
        assert_int_equal(in.failed, length < out.length);
        assert_bytes(last, in.failed ? BYTES("") : BYTES("a\0b"));
    }
}

TEST(values_out_of_range_fail_the_cursor)
{
    char text[4];
    struct sfs_cursor too_long = {BYTES("\4name")}, with_nul = {BYTES("\2a\0")};
    struct sfs_cursor too_large = {BYTES("\2")}, too_many = {BYTES("\3..")};
    sfs_get_text(&too_long, text, sizeof text);
    sfs_get_text(&with_nul, text, sizeof text);
    assert_string_equal(text, "");
    assert_int_equal(sfs_get_at_most(&too_large, 1), 0);
    assert_int_equal(sfs_get_count(&too_many), 0);
    assert_true(too_long.failed && with_nul.failed && too_large.failed);
    FAILS(sfs_cursor_check(&too_many, "list", &problem), EPROTO);
}

TEST(a_checksum_notices_every_flipped_bit)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    sfs_buffer_add(&out, BYTES("message"));
    sfs_checksum_append(&out, 0);
    struct sfs_slice message = sfs_buffer_slice(&out);
    assert_true(sfs_checksum_strip(&message));
    assert_bytes(message, BYTES("message"));

    unsigned char *bytes = (unsigned char *)out.bytes;
    for (size_t bit = 0; bit < 8 * out.length; bit++) {
        bytes[bit / 8] ^= 1U << bit % 8;
        message = sfs_buffer_slice(&out);
        assert_false(sfs_checksum_strip(&message));
        bytes[bit / 8] ^= 1U << bit % 8;
    }
}

TEST(counts_sizes_and_durations_parse_or_are_refused)
{
    enum { REFUSED = 77 };
    static const struct {
        bool (*parse)(struct sfs_slice text, uint64_t *value);
        const char *text;
        uint64_t value;
    } cases[] = {
        {sfs_parse_count, "007", 7},
        {sfs_parse_count, "18446744073709551615", UINT64_MAX},
        {sfs_parse_count, "18446744073709551616", REFUSED},
        {sfs_parse_count, "", REFUSED},
        {sfs_parse_count, "+1", REFUSED},
        {sfs_parse_plain_count, "0", 0},
        {sfs_parse_plain_count, "07", REFUSED},
        {sfs_parse_size, "100", 100},
        {sfs_parse_size, "64KiB", 65536},
        {sfs_parse_size, "1.5g", 1536 * SFS_MIB},
        {sfs_parse_size, "-1", REFUSED},
        {sfs_parse_size, "1e3", REFUSED},
        {sfs_parse_size, "0x10", REFUSED},
        {sfs_parse_size, "inf", REFUSED},
        {sfs_parse_size, "99999999999T", REFUSED},
        {sfs_parse_duration, "90", 90000},
        {sfs_parse_duration, "1.001s", 1001},
        {sfs_parse_duration, "250ms", 250},
        {sfs_parse_duration, "7d", 604800000},
        {sfs_parse_duration, "h", REFUSED},
    };
    for (size_t i = 0; i < SFS_COUNT(cases); i++) {
        uint64_t value = 0;
        bool parsed = cases[i].parse(sfs_slice_of(cases[i].text), &value);
        assert_int_equal(parsed ? value : REFUSED, cases[i].value);
    }
}

TEST(splitting_keeps_empty_items)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    for (struct sfs_slice rest = BYTES(", a\t\r,,"), item; sfs_split(&rest, ',', &item);) {
        sfs_buffer_add(&out, sfs_trim(item));
        sfs_buffer_put(&out, '|');
    }
    assert_text(&out, "|a|||");
}

TEST(any_name_can_be_shown)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    sfs_text_printable(&out, BYTES("a\n\x1b "));
    SUCCEEDS(sfs_json_dump(sfs_json_text("é\xff\xe2\x82"), &out, &problem));
    assert_text(&out, "a\\x0a\\x1b \"é\\\\xff\\\\xe2\\\\x82\"\n");
}

TEST(prefixes_order_as_their_bytes_do)
{
    for (size_t length = 0; length <= 9; length++) {
        const char *bytes = "\xf1\x02\xf3\x04\xf5\x06\xf7\x08\xf9";
        char padded[8] = {0};
        memcpy(padded, bytes, MIN(length, sizeof padded));
        assert_int_equal(sfs_slice_prefix((struct sfs_slice){bytes, length}),
                         sfs_load_be64(padded));
    }
}

TEST(drafts_and_paths_cannot_name_a_map)
{
    const char *refused[] = {"", ".", "..", "a/b", ".a", "_SUCCESS", "tmp_1", "7.tmp"};
    for (size_t i = 0; i < SFS_COUNT(refused); i++)
        FAILS(sfs_check_map_name(refused[i], &problem), EINVAL);
    SUCCEEDS(sfs_check_map_name("tmp", &problem));
    SUCCEEDS(sfs_check_map_name("a.tmp.csv\n\xff", &problem));
    FAILS(sfs_check_shuffle_name(".node", &problem), EINVAL);
}

TEST(block_sizes_skip_empty_partitions_and_stay_in_range)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    struct sfs_sum sums[] = {{5, 1}, {0}, {0}, {300, 2}};
    sfs_tally_encode(&(struct sfs_tally){SFS_COUNT(sums), sums}, &out);
    assert_bytes(sfs_buffer_slice(&out), BYTES("\0\5\1\2\xac\2\2"));

    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    SUCCEEDS(sfs_sizes_decode(sfs_buffer_slice(&out), 4, &sizes, &problem));
    assert_int_equal(sfs_sizes_bytes(&sizes, 0, 3), 5);
    assert_int_equal(sfs_sizes_bytes(&sizes, 1, 4), 300);
    sfs_sizes_free(&sizes);
    FAILS(sfs_sizes_decode(sfs_buffer_slice(&out), 3, &sizes, &problem), EPROTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_leb128),
        cmocka_unit_test(a_message_cut_anywhere_fails_its_cursor),
        cmocka_unit_test(values_out_of_range_fail_the_cursor),
        cmocka_unit_test(a_checksum_notices_every_flipped_bit),
        cmocka_unit_test(counts_sizes_and_durations_parse_or_are_refused),
        cmocka_unit_test(splitting_keeps_empty_items),
        cmocka_unit_test(any_name_can_be_shown),
        cmocka_unit_test(prefixes_order_as_their_bytes_do),
        cmocka_unit_test(drafts_and_paths_cannot_name_a_map),
        cmocka_unit_test(block_sizes_skip_empty_partitions_and_stay_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

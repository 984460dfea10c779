#include "support.h"

#include "model/status_text.h"

#include <inttypes.h>

#define HEAD "{\"maps\": 1"

static void make_status(uint32_t partitions, struct sfs_buffer *encoded, struct sfs_buffer *json)
{
    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    sfs_buffer_printf(json, HEAD ", \"partitions\": [");
    for (uint32_t i = 0; i < partitions; i++) {
        uint64_t bytes = random_below(2) ? random_below(INT64_MAX) >> random_below(63) : 0;
        struct sfs_block_size size = {i, bytes, bytes >> random_below(10)};
        if (bytes > 0)
            SUCCEEDS(sfs_sizes_add(&sizes, size, &problem));
        sfs_buffer_printf(json, "%s{\"bytes\": %" PRIu64 ", \"records\": %" PRIu64 "}",
                          i > 0 ? ", " : "", size.bytes, size.records);
    }
    sfs_buffer_printf(json, "]}\n");
    sfs_sizes_encode(&sizes, encoded);
}

static void assert_part(struct sfs_status_text *text, struct sfs_slice json, size_t offset,
                        size_t length)
{
    SFS_AUTO_BUFFER struct sfs_buffer part = {0};
    sfs_status_text_read(text, offset, length, &part);
    (void)take(&json, offset);
    assert_bytes(sfs_buffer_slice(&part), take(&json, length));
}

TEST(it_is_the_same_in_any_pieces_and_in_any_order)
{
    for (uint32_t partitions = 0; partitions < 30; partitions++) {
        SFS_AUTO_BUFFER struct sfs_buffer sizes = {0};
        SFS_AUTO_BUFFER struct sfs_buffer json = {0};
        make_status(partitions, &sizes, &json);
        struct sfs_status_text text = {BYTES(HEAD), sfs_buffer_slice(&sizes), partitions};
        assert_int_equal(sfs_status_text_length(&text), json.length);
        for (size_t step = 1; step < 2 * json.length; step += 1 + step / 2)
            for (size_t offset = 0; offset <= json.length + step; offset += step)
                assert_part(&text, sfs_buffer_slice(&json), offset, step);
        for (int i = 0; i < 200; i++)
            assert_part(&text, sfs_buffer_slice(&json), random_below(json.length + 10),
                        random_below(100));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_the_same_in_any_pieces_and_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

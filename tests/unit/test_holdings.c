/* The store's list of outputs, at the size that a busy node reaches. */
#include "support.h"

#include "base/hash.h"
#include "store/holdings.h"
#include "store/output_table.h"
#include "store/store.h"

#include <malloc.h>

TEST(the_table_agrees_with_a_plain_array_through_growth_and_shrinking)
{
    enum { ATTEMPTS = 5000, ROUNDS = 6, STEPS = 4 * ATTEMPTS };
    SFS_AUTO(sfs_output_table_free) struct sfs_output_table table = {0};
    bool present[ATTEMPTS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        for (int step = 0; step < STEPS; step++) {
            uint64_t attempt = round < 2 ? (uint64_t)step % ATTEMPTS : random_below(ATTEMPTS);
            bool wanted = round % 2 == 0;
            assert_int_equal(sfs_output_table_find(&table, attempt) != NULL, present[attempt]);
            if (wanted && !present[attempt])
                SUCCEEDS(sfs_output_table_add(&table, (struct sfs_output_row){attempt}, &problem));
            if (!wanted && present[attempt])
                sfs_output_table_remove(&table, attempt);
            present[attempt] = wanted;
        }
        struct sfs_row_position at = {0};
        for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++)
            if (present[attempt])
                assert_int_equal(MADE(sfs_output_table_next(&table, &at))->attempt, attempt);
        assert_null(sfs_output_table_next(&table, &at));
        assert_true(round % 2 == 0 || table.page_count <= 2);
    }
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void assert_copy(struct sfs_store *store, uint64_t shuffle, size_t expected)
{
    size_t count;
    SFS_AUTO_FREE struct sfs_holding *copy =
        MADE(sfs_holdings_copy(store, shuffle, &count, &problem));
    assert_int_equal(count, expected);
    for (size_t i = 0; i < count; i++) {
        assert_true(shuffle == SFS_ALL_SHUFFLES || copy[i].shuffle == shuffle);
        assert_true(
            i == 0 || copy[i - 1].shuffle < copy[i].shuffle ||
            (copy[i - 1].shuffle == copy[i].shuffle && copy[i - 1].attempt < copy[i].attempt));
    }
}

TEST(many_holdings_take_few_bytes_each_and_are_copied_in_order)
{
    enum { SHUFFLES = 8, MAPS = 400000, MOST_BYTES_EACH = 32 };
    for (int scattered = 0; scattered < 2; scattered++) {
        struct sfs_store *store = bare_store();
        size_t before = heap_in_use();
        /* A running node adds them in order, and a restart as the directory lists them. */
        for (uint64_t i = 0; i < MAPS; i++) {
            struct sfs_holding holding = {SHUFFLES - i % SHUFFLES, scattered ? sfs_mix(i) : i};
            SUCCEEDS(sfs_holding_add(store, store->home, holding, NULL, &problem));
        }
        print_message("%.1f bytes a map\n", (double)(heap_in_use() - before) / MAPS);
        assert_true(heap_in_use() - before <= (size_t)MAPS * MOST_BYTES_EACH);
        assert_copy(store, SFS_ALL_SHUFFLES, MAPS);
        assert_copy(store, 3, MAPS / SHUFFLES);
        assert_copy(store, SHUFFLES + 1, 0);
        sfs_store_close(store);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_agrees_with_a_plain_array_through_growth_and_shrinking),
        IN_DIRECTORY(many_holdings_take_few_bytes_each_and_are_copied_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

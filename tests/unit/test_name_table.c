#include "support.h"

#include "base/name_table.h"

#include <stdio.h>

enum { NAMES = 1500, ROUNDS = 12 };

/* Every name that may be used, in order, and what the table should have under it. */
static struct expected {
    char name[NAME_MAX + 1];
    size_t length;
    bool is_present;
    char value[SFS_LONGEST_NAMED_VALUE];
} sorted[NAMES];

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct expected *)a)->name, ((const struct expected *)b)->name);
}

/* Leading zeros and runs of digits are where version order differs from that of bytes. */
static void make_names(void)
{
    for (size_t i = 0; i < NAMES; i++) {
        size_t length = random_below(20) == 0 ? NAME_MAX - 5 : random_below(6);
        for (size_t at = 0; at < length; at++)
            sorted[i].name[at] = "0019a.\xff"[random_below(7)];
        (void)snprintf(sorted[i].name + length, 6, "-%zu", i);
    }
    qsort(sorted, NAMES, sizeof *sorted, by_name);
}

static void change(struct sfs_name_table *table, struct expected *entry, bool puts)
{
    if (!(entry->is_present = puts)) {
        sfs_name_table_remove(table, entry->name);
        return;
    }
    entry->length = random_below(10) == 0 ? SFS_LONGEST_NAMED_VALUE : random_below(60);
    for (size_t at = 0; at < entry->length; at++)
        entry->value[at] = (char)random_below(256);
    SUCCEEDS(sfs_name_table_put(table, entry->name, (struct sfs_slice){entry->value, entry->length},
                                &problem));
}

static void assert_same(const struct sfs_name_table *table)
{
    struct sfs_name_cursor walk = sfs_name_table_after(table, "");
    struct sfs_slice value;
    size_t count = 0;
    for (const struct expected *entry = sorted; entry < sorted + NAMES; entry++) {
        assert_int_equal(sfs_name_table_find(table, entry->name, &value) != NULL,
                         entry->is_present);
        if (entry->is_present) {
            assert_bytes(value, (struct sfs_slice){entry->value, entry->length});
            assert_string_equal(MADE(sfs_name_cursor_next(&walk, &value)), entry->name);
            count++;
        }
        struct sfs_name_cursor after = sfs_name_table_after(table, entry->name), ahead = walk;
        assert_ptr_equal(sfs_name_cursor_next(&after, &value),
                         sfs_name_cursor_next(&ahead, &value));
    }
    assert_null(sfs_name_cursor_next(&walk, &value));
    assert_int_equal(table->count, count);
}

TEST(it_agrees_with_a_sorted_array_as_it_grows_and_shrinks)
{
    SFS_AUTO(sfs_name_table_clear) struct sfs_name_table table = {0};
    make_names();
    for (size_t round = 0; round < ROUNDS; round++) {
        assert_same(&table);
        for (size_t i = 0; i < NAMES; i++)
            change(&table, &sorted[random_below(NAMES)],
                   random_below(10) < (round % 6 < 3 ? 9 : 1));
    }
    for (size_t i = 0; i < NAMES; i++)
        change(&table, &sorted[i], false);
    assert_same(&table);
    assert_int_equal(table.bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_a_sorted_array_as_it_grows_and_shrinks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

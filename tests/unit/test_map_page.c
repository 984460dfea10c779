#include "support.h"

#include "messages/map_page.h"

#include <stdio.h>

static void discard(struct sfs_roster **roster)
{
    sfs_roster_discard(*roster);
}
#define ROSTER(name) SFS_AUTO(discard) struct sfs_roster *(name) = MADE(sfs_roster_new(0, &problem))

/* Returns how many of the maps fit. */
static size_t write_page(const struct sfs_roster_entry *maps, size_t count, struct sfs_buffer *page)
{
    SFS_AUTO(sfs_page_writer_free) struct sfs_page_writer writer = {0};
    size_t added = 0;
    while (added < count && !sfs_page_is_full(&writer))
        sfs_page_add(&writer, maps[added++]);
    page->length = 0;
    SUCCEEDS(sfs_page_finish(&writer, page, &problem));
    return added;
}

/* Returns the length of its pages. */
static size_t assert_round_trip(const struct sfs_roster *sent, size_t expected_pages)
{
    ROSTER(received);
    SFS_AUTO_BUFFER struct sfs_buffer page = {0};
    size_t length = 0;
    for (size_t pages = 0; pages < expected_pages; pages++, length += page.length) {
        size_t left = sent->count - received->count;
        assert_true(write_page(sent->maps + received->count, left, &page) > 0 || pages == 0);
        SUCCEEDS(sfs_page_read(sfs_buffer_slice(&page), received, &problem));
    }
    assert_int_equal(received->count, sent->count);
    for (size_t i = 0; i < sent->count; i++) {
        struct sfs_roster_entry a = sent->maps[i], b = received->maps[i];
        assert_string_equal(a.name, b.name);
        assert_true(a.content == b.content && a.attempt == b.attempt && a.node == b.node &&
                    a.empty == b.empty && a.lost == b.lost);
    }
    return length;
}

TEST(no_maps_are_one_page)
{
    ROSTER(none);
    (void)assert_round_trip(none, 1);
}

TEST(any_maps_come_back_even_with_the_longest_names)
{
    ROSTER(roster);
    for (size_t i = 1; i <= 6000; i++) {
        char name[SFS_NAME_SIZE];
        (void)snprintf(name, sizeof name, "%zu-%0250d", i, 0);
        uint64_t attempt = random_below(UINT64_MAX);
        struct sfs_roster_entry entry = {name,
                                         random_below(2) ? attempt : i,
                                         attempt,
                                         random_below(500),
                                         random_below(2),
                                         random_below(2)};
        SUCCEEDS(sfs_roster_add(roster, entry, &problem));
    }
    (void)assert_round_trip(roster, 2);
}

TEST(an_ordinary_map_takes_a_few_bytes)
{
    ROSTER(roster);
    uint64_t attempts[100];
    for (size_t node = 0; node < SFS_COUNT(attempts); node++)
        attempts[node] = random_below(UINT64_MAX);
    for (size_t i = 0; i <= SFS_MAPS_PER_PAGE; i++) {
        char name[SFS_NAME_SIZE];
        (void)snprintf(name, sizeof name, "part-%zu", i);
        uint64_t node = random_below(SFS_COUNT(attempts)), attempt = ++attempts[node];
        SUCCEEDS(sfs_roster_add(roster, (struct sfs_roster_entry){name, attempt, attempt, node},
                                &problem));
    }
    assert_true(assert_round_trip(roster, 2) < 3 * roster->count);
}

TEST(each_sound_copy_comes_back_with_the_readers_own_first)
{
    const struct sfs_map maps[] = {
        {"a", 10, .copy_count = 3, .copies = {{1, 10}, {2, 20, SFS_DAMAGED}, {3, 30}}},
        {"b", 11, .copy_count = 2, .copies = {{1, 11}, {3, 31, SFS_UNREACHABLE}}}};
    ROSTER(roster);
    SFS_AUTO_BUFFER struct sfs_buffer page = {0};
    (void)write_page((struct sfs_roster_entry[]){sfs_roster_entry_of(&maps[0], 3),
                                                 sfs_roster_entry_of(&maps[1], 3)},
                     2, &page);
    SUCCEEDS(sfs_page_read(sfs_buffer_slice(&page), roster, &problem));
    const struct sfs_roster_entry *a = &roster->maps[0], *b = &roster->maps[1];
    assert_true(a->content == 10 && a->node == 3 && a->attempt == 30 && a->copy_count == 2);
    assert_int_equal(sfs_copy_after(a->copies, a->copy_count, 3)->attempt, 10);
    assert_true(b->node == 1 && b->attempt == 11 && b->copy_count == 0);
}

static int read_names(const char *first, const char *second)
{
    ROSTER(roster);
    SFS_AUTO_BUFFER struct sfs_buffer page = {0};
    (void)write_page((struct sfs_roster_entry[]){{first}, {second}}, 2, &page);
    return sfs_page_read(sfs_buffer_slice(&page), roster, &problem);
}

TEST(names_must_be_file_names_in_order)
{
    SUCCEEDS(read_names("a9", "a10"));
    FAILS(read_names("a10", "a9"), EPROTO);
    FAILS(read_names("a", "a"), EPROTO);
    FAILS(read_names("", "a"), EPROTO);
    FAILS(read_names("a", "b/c"), EPROTO);
    FAILS(read_names("..", "a"), EPROTO);
}

TEST(a_cut_page_is_refused)
{
    ROSTER(roster);
    SFS_AUTO_BUFFER struct sfs_buffer page = {0};
    (void)write_page((struct sfs_roster_entry[]){{"a"}, {"b"}}, 2, &page);
    for (size_t length = 0; length < page.length; length++)
        FAILS(sfs_page_read((struct sfs_slice){page.bytes, length}, roster, &problem), EPROTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_maps_are_one_page),
        cmocka_unit_test(any_maps_come_back_even_with_the_longest_names),
        cmocka_unit_test(an_ordinary_map_takes_a_few_bytes),
        cmocka_unit_test(each_sound_copy_comes_back_with_the_readers_own_first),
        cmocka_unit_test(names_must_be_file_names_in_order),
        cmocka_unit_test(a_cut_page_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

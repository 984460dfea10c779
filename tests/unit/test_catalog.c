/* What a node answers from memory, and when it stops. */
#include "cluster.h"

#include "simulation/clock.h"

static bool has_map(const char *name)
{
    struct sfs_map_facts facts;
    SUCCEEDS(sfs_map_look_up(&peer.node.attempts, peer.job, name, &facts, PATIENTLY, &problem));
    return facts.committed;
}

static bool remembers_map(const char *name)
{
    struct sfs_map_facts facts;
    return sfs_map_recall_leased(peer.job, name, &facts);
}

static void beat_for_writer(void)
{
    beat(&writer);
}

static void remove_first_map(void)
{
    remove_map(&writer, "a");
}

TEST(a_map_is_asked_for_once_while_the_lease_lasts)
{
    write_map(&writer, "a");
    assert_true(has_map("a"));
    write_map(&writer, "b");
    fake_tracker_run(&tracker, SFS_SHUFFLE_LEASE_MS - 1, beat_everywhere);
    tracker.requests = 0;
    assert_true(has_map("a"));
    assert_int_equal(tracker.requests, 0);
    pass_time(1);
    assert_false(remembers_map("a"));
}

TEST(a_removed_map_is_forgotten_before_the_removal_returns)
{
    write_map(&writer, "a");
    assert_true(has_map("a"));
    remove_first_map();
    assert_false(remembers_map("a"));
    SUCCEEDS(sfs_shuffle_refresh(peer.job, ONCE, &problem));
    assert_false(has_map("a"));
}

TEST(a_node_that_is_cut_off_forgets_it_too)
{
    write_map(&writer, "a");
    assert_true(has_map("a"));
    tracker.while_pending = beat_for_writer;
    remove_first_map();
    assert_false(remembers_map("a"));
    beat(&peer);
    assert_false(remembers_map("a"));
}

TEST(a_reply_that_a_revocation_overtook_gives_no_lease)
{
    write_map(&writer, "a");
    MISHAP(FIND_MAP, 1, .before_reply = remove_first_map);
    assert_true(has_map("a"));
    assert_false(remembers_map("a"));
}

TEST(a_restart_of_the_tracker_ends_every_lease)
{
    write_map(&writer, "a");
    assert_true(has_map("a"));
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    remove_first_map();
    assert_false(remembers_map("a"));
}

TEST(a_name_that_is_used_again_is_another_shuffle)
{
    SUCCEEDS(sfs_shuffle_remove(&writer.node.attempts, writer.job, false, PATIENTLY, &problem));
    assert_null(sfs_shuffle_open(peer.node.catalog, "job", ONCE, &problem));
    SFS_AUTO_SHUFFLE struct sfs_shuffle *created = MADE(sfs_shuffle_create(
        writer.node.catalog, "job", BYTES(""), (struct sfs_owner){0}, false, ONCE, &problem));
    SFS_AUTO_SHUFFLE struct sfs_shuffle *opened =
        MADE(sfs_shuffle_open(peer.node.catalog, "job", ONCE, &problem));
    assert_int_equal(sfs_shuffle_id(opened), sfs_shuffle_id(created));
    assert_true(sfs_shuffle_is_gone(peer.job));
}

TEST(a_bound_whose_reply_is_lost_is_stored_once)
{
    SUCCEEDS(sfs_shuffle_configure(writer.job, BYTES("partitioner=range\n"), false, PATIENTLY,
                                   &problem));
    MISHAP(CONFIGURE, 2, .loses_reply = true);
    SUCCEEDS(sfs_shuffle_configure(writer.job, BYTES("bound=m\n"), true, PATIENTLY, &problem));
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SUCCEEDS(sfs_shuffle_print_settings(writer.job, &text, ONCE, &problem));
    sfs_buffer_put(&text, '\0');
    const char *bound = MADE(strstr(sfs_buffer_slice(&text).bytes, "bound=m\n"));
    assert_null(strstr(bound + 1, "bound=m\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(a_map_is_asked_for_once_while_the_lease_lasts),
        IN_CLUSTER(a_removed_map_is_forgotten_before_the_removal_returns),
        IN_CLUSTER(a_node_that_is_cut_off_forgets_it_too),
        IN_CLUSTER(a_reply_that_a_revocation_overtook_gives_no_lease),
        IN_CLUSTER(a_restart_of_the_tracker_ends_every_lease),
        IN_CLUSTER(a_name_that_is_used_again_is_another_shuffle),
        IN_CLUSTER(a_bound_whose_reply_is_lost_is_stored_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

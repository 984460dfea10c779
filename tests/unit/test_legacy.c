/* Protocol 1, in a cluster that also has nodes of today's protocol. */
#include "cluster.h"

#include "legacy/adapter.h"
#include "legacy/command.h"
#include "legacy/mirror.h"
#include "simulation/clock.h"

enum { OLD_NODE = 9, OLD_ATTEMPT = 77, NUMBERS_BEFORE_COMMAND = 10 };

static bool give_up_holding(void *unused)
{
    (void)unused;
    pass_time(SFS_LONGEST_HOLD_MS);
    return true;
}

/* The reply's errno. The tracker's holds run out, since no node confirms a revocation. */
static uint64_t ask(enum sfs_legacy_operation operation, uint64_t number, const char *text)
{
    SFS_AUTO_BUFFER struct sfs_buffer request = {0};
    SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
    bool is_about_attempt = operation == SFS_LEGACY_BEGIN || operation == SFS_LEGACY_CLOSING;
    const uint64_t numbers[NUMBERS_BEFORE_COMMAND + 10] = {
        [NUMBERS_BEFORE_COMMAND] = operation, 0,     OLD_NODE, sfs_shuffle_id(writer.job),
        is_about_attempt ? OLD_ATTEMPT : 0,   number};
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        sfs_put_number(&request, numbers[i]);
    sfs_put_text(&request, is_about_attempt ? "a" : "");
    sfs_put_text(&request, text);
    sfs_put_text(&request, "");
    struct sfs_adapter *adapter = MADE(sfs_adapter_new(tracker.service, &problem));
    struct sfs_tracker *interface = sfs_adapter_interface(adapter);
    SUCCEEDS(interface->call(interface, sfs_buffer_slice(&request), &reply,
                             &(struct sfs_wait){.cancelled = give_up_holding}, &problem));
    sfs_adapter_free(adapter);
    return sfs_get_number(&(struct sfs_cursor){sfs_buffer_slice(&reply)});
}

TEST(new_settings_that_wait_for_a_lease_to_end_succeed)
{
    assert_int_equal(ask(SFS_LEGACY_HEARTBEAT, 0, "old:1"), 0);
    uint64_t version = sfs_shuffle_summary(writer.job).settings_version;
    assert_int_equal(ask(SFS_LEGACY_CONFIGURE, version, "partitions=7"), 0);
    assert_int_equal(ask(SFS_LEGACY_CONFIGURE, version, "partitions=8"), EAGAIN);
}

TEST(a_removal_that_waits_for_a_lease_to_end_succeeds)
{
    assert_int_equal(ask(SFS_LEGACY_HEARTBEAT, 0, "old:1"), 0);
    assert_int_equal(ask(SFS_LEGACY_REMOVE, 0, ""), 0);
    assert_int_equal(ask(SFS_LEGACY_REMOVE, 0, ""), ENOENT);
}

/* Of the only open attempt, with which a mirror ends. */
static uint8_t mirrored_closing(void)
{
    SFS_AUTO_BUFFER struct sfs_buffer mirror = {0};
    const struct sfs_state *state = fake_tracker_state(&tracker);
    assert_true(sfs_mirror_encode(&(struct sfs_recent_changes){0}, state->shuffles, 0, &mirror));
    SUCCEEDS(sfs_buffer_check(&mirror, &problem));
    return (uint8_t)mirror.bytes[mirror.length - 1];
}

TEST(an_old_nodes_close_is_mirrored_with_the_number_that_an_old_tracker_gave)
{
    assert_int_equal(ask(SFS_LEGACY_HEARTBEAT, 0, "old:1"), 0);
    assert_int_equal(ask(SFS_LEGACY_BEGIN, sfs_shuffle_summary(writer.job).settings_version, ""),
                     0);
    for (uint64_t closing = 1; closing <= 3; closing++) {
        assert_int_equal(ask(SFS_LEGACY_CLOSING, closing, ""), 0);
        assert_int_equal(mirrored_closing(), closing);
    }
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    assert_int_equal(mirrored_closing(), 3);
}

TEST(a_new_nodes_close_keeps_its_number_through_a_restart_of_the_tracker)
{
    assert_int_equal(ask(SFS_LEGACY_HEARTBEAT, 0, "old:1"), 0);
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = begin(&writer, SFS_ON_CLOSE, "a");
    beat_everywhere();
    assert_false(sfs_legacy_may_commit(mirrored_closing()));
    (void)close_file(attempt);
    uint8_t closing = mirrored_closing();
    assert_true(sfs_legacy_may_commit(closing));
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    assert_int_equal(mirrored_closing(), closing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(new_settings_that_wait_for_a_lease_to_end_succeed),
        IN_CLUSTER(a_removal_that_waits_for_a_lease_to_end_succeeds),
        IN_CLUSTER(an_old_nodes_close_is_mirrored_with_the_number_that_an_old_tracker_gave),
        IN_CLUSTER(a_new_nodes_close_keeps_its_number_through_a_restart_of_the_tracker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

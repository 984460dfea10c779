/* What the tracker makes of copies, with requests that are lost, late or forgotten. */
#include "cluster.h"

#include "node/registration.h"

enum { COPY = 8, LATER_COPY = 9 };

static uint64_t original; /* the id of the writer's attempt */
static struct sfs_written written = {.digest = {{1, 2}}};

static void begin_with_two_replicas(void)
{
    Sfs__Configure configure = {
        SFS_IS(configure), .settings = sfs_field_of(BYTES("partitions=1\nreplicas=2")),
        .replaces_version = sfs_shuffle_summary(writer.job).settings_version};
    SFS_ASKING(exchange, CONFIGURE, configure, &configure);
    SUCCEEDS(sfs_exchange_identify(&exchange, &problem));
    SUCCEEDS(sfs_shuffle_ask(writer.job, &exchange, PATIENTLY, &problem));
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = begin(&writer, SFS_ON_CALL, "a");
    original = sfs_attempt_entry(attempt)->id;
}

static Sfs__RefusalKind commit(void)
{
    struct sfs_verdict verdict;
    (void)sfs_register_commit(writer.job, (struct sfs_commit){"a", original, 0, &written}, &verdict,
                              ONCE, &problem);
    assert_true(verdict.answered);
    return verdict.refusal;
}

/* Returns whether it counts. */
static bool add_copy(uint64_t attempt, uint64_t staged_for, uint64_t lane0)
{
    Sfs__Digest digest = {SFS_IS(digest), .lane0 = lane0, .lane1 = 2};
    Sfs__AddCopy add = {SFS_IS(add_copy), .map = "a", .digest = &digest, .attempt = attempt,
                        .staged_for = staged_for};
    SFS_ASKING(exchange, ADD_COPY, add_copy, &add);
    exchange.request.shuffle = sfs_shuffle_id(peer.job);
    return sfs_link_ask(peer.node.link, &exchange, ONCE, &problem) == 0 &&
           exchange.reply->committed->counts;
}

static size_t count_kept_on_peer(void)
{
    SFS_ASKING(exchange, LIST_ASSIGNED, list_assigned, SFS_NOTHING);
    SUCCEEDS(sfs_link_ask(peer.node.link, &exchange, ONCE, &problem));
    return exchange.reply->assignment->n_open_attempts + exchange.reply->assignment->n_shuffles;
}

static void report_damaged(uint64_t attempt)
{
    Sfs__ReportCopies report = {SFS_IS(report_copies), .damaged = &attempt, .n_damaged = 1};
    SFS_ASKING(exchange, REPORT_COPIES, report_copies, &report);
    SUCCEEDS(sfs_shuffle_ask(peer.job, &exchange, ONCE, &problem));
}

static uint64_t wanted_of(const struct member *member)
{
    return sfs_state_member(fake_tracker_state(&tracker), member->node.runtime->self)
        ->copies_wanted;
}

TEST(a_commit_needs_its_staged_copy_which_may_be_reported_twice)
{
    begin_with_two_replicas();
    assert_int_equal(commit(), SFS__REFUSAL_KIND__TOO_FEW_COPIES);
    assert_true(add_copy(COPY, original, 1) && add_copy(COPY, original, 1));
    assert_int_equal(count_kept_on_peer(), 1);
    assert_int_equal(commit(), 0);
    assert_int_equal(facts_of("a").map.copy_count, 2);
    assert_true(add_copy(COPY, original, 1));
    assert_false(add_copy(LATER_COPY, 0, 1));
}

TEST(a_restart_forgets_staged_copies_so_that_none_counts_after_its_deletion)
{
    begin_with_two_replicas();
    assert_true(add_copy(COPY, original, 1));
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    beat(&peer);
    assert_int_equal(count_kept_on_peer(), 0);
    beat(&writer);
    assert_int_equal(commit(), SFS__REFUSAL_KIND__TOO_FEW_COPIES);
}

TEST(a_report_that_arrives_after_its_node_has_reconciled_does_not_count)
{
    begin_with_two_replicas();
    MISHAP(ADD_COPY, 1, .loses_request = true);
    assert_false(add_copy(COPY, original, 1));
    assert_int_equal(count_kept_on_peer(), 0);
    SUCCEEDS(fake_tracker_deliver_late(&tracker, &problem));
    assert_int_equal(commit(), SFS__REFUSAL_KIND__TOO_FEW_COPIES);
}

TEST(a_damaged_copy_is_wanted_from_the_other_node_and_replaced_only_by_the_same_records)
{
    begin_with_two_replicas();
    assert_true(add_copy(COPY, original, 1));
    assert_int_equal(commit(), 0);
    report_damaged(COPY);
    assert_true(wanted_of(&writer) == 1 && wanted_of(&peer) == 0);
    assert_false(add_copy(LATER_COPY, 0, 99));
    assert_true(add_copy(LATER_COPY, 0, 1));
    struct sfs_map map = facts_of("a").map;
    assert_true(map.copy_count == 2 && map.copies[1].attempt == LATER_COPY);
    assert_int_equal(wanted_of(&writer), 0);
    report_damaged(LATER_COPY);
    remove_map(&peer, "a");
    assert_int_equal(wanted_of(&writer), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(a_commit_needs_its_staged_copy_which_may_be_reported_twice),
        IN_CLUSTER(a_restart_forgets_staged_copies_so_that_none_counts_after_its_deletion),
        IN_CLUSTER(a_report_that_arrives_after_its_node_has_reconciled_does_not_count),
        IN_CLUSTER(
            a_damaged_copy_is_wanted_from_the_other_node_and_replaced_only_by_the_same_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* An attempt's states and closes, against a tracker that loses, delays and refuses. */
#include "cluster.h"

#include <semaphore.h>

enum { ALWAYS = 1000 };

#define ATTEMPT(variable, kind, name)                                                              \
    SFS_AUTO_ATTEMPT struct sfs_attempt *variable = begin(&writer, kind, name)

static void assert_counts(const struct sfs_attempt *attempt, const char *map)
{
    struct sfs_map_facts facts = facts_of(map);
    assert_int_equal(sfs_attempt_state(attempt), SFS_COMMITTED);
    assert_true(facts.committed && !facts.lost && !facts.failed && !facts.being_written);
    assert_true(sfs_map_has_attempt(&facts.map, sfs_attempt_entry(attempt)->id));
    assert_false(reconcile());
    assert_int_equal(count_outputs(&writer), 1);
}

static void assert_no_trace(const char *map)
{
    struct sfs_map_facts facts = facts_of(map);
    assert_true(!facts.committed && !facts.failed && !facts.being_written);
    assert_int_equal(count_outputs(&writer), 0);
}

static void assert_failed(const char *map)
{
    struct sfs_map_facts facts = facts_of(map);
    assert_true(!facts.committed && facts.failed && !facts.being_written);
}

TEST(a_short_map_costs_two_requests)
{
    ATTEMPT(attempt, SFS_ON_CLOSE, "a");
    sfs_attempt_stay_open(attempt, close_file(attempt), ONCE);
    (void)close_file(attempt);
    SUCCEEDS(sfs_attempt_commit(attempt, NULL, ONCE, &problem));
    assert_int_equal(tracker.requests, 2);
    assert_counts(attempt, "a");
}

TEST(a_long_map_costs_three_requests)
{
    ATTEMPT(attempt, SFS_ON_CLOSE, "a");
    sfs_attempt_stay_open(attempt, close_file(attempt), ONCE);
    fake_tracker_run(&tracker, 3 * (int64_t)SFS_SHUFFLE_LEASE_MS, beat_everywhere);
    SUCCEEDS(sfs_attempt_write(attempt, SFS_APPEND, BYTES("more\n"), ONCE, &problem));
    (void)close_file(attempt);
    SUCCEEDS(sfs_attempt_commit(attempt, NULL, ONCE, &problem));
    assert_int_equal(tracker.requests, 3);
    assert_counts(attempt, "a");
}

TEST(a_draft_costs_two_requests_once_the_settings_are_fixed)
{
    ATTEMPT(first, SFS_DRAFT, "a.tmp");
    assert_int_equal(tracker.requests, 1);
    ATTEMPT(second, SFS_DRAFT, "b.tmp");
    SUCCEEDS(sfs_attempt_commit(second, "b", ONCE, &problem));
    assert_int_equal(tracker.requests, 1 + 2);
    assert_int_equal(sfs_attempt_state(first), SFS_WRITING);
}

static struct sfs_attempt *closed;

static void commit_closed(void)
{
    beat_everywhere();
    SUCCEEDS(sfs_attempt_commit(closed, NULL, ONCE, &problem));
}

static void keep_closed_open(void)
{
    beat_everywhere();
    sfs_attempt_stay_open(closed, 1, ONCE);
}

static int look_elsewhere(const char *map, struct sfs_map_facts *facts)
{
    return sfs_map_look_up(&peer.node.attempts, peer.job, map, facts, ONCE, &problem);
}

TEST(a_look_elsewhere_waits_for_a_closed_map_but_not_for_an_open_one)
{
    ATTEMPT(attempt, SFS_ON_CLOSE, "a");
    struct sfs_map_facts facts;
    SUCCEEDS(look_elsewhere("a", &facts));
    assert_true(facts.being_written);
    (void)close_file(closed = attempt);
    FAILS(look_elsewhere("a", &facts), EIO);
    tracker.while_pending = commit_closed;
    SUCCEEDS(look_elsewhere("a", &facts));
    assert_true(facts.committed);
}

TEST(a_reader_that_waits_hears_at_once_that_a_close_was_not_the_last)
{
    ATTEMPT(attempt, SFS_ON_CLOSE, "a");
    (void)close_file(closed = attempt);
    tracker.while_pending = keep_closed_open;
    struct sfs_map_facts facts;
    SUCCEEDS(look_elsewhere("a", &facts));
    assert_true(facts.being_written);
    assert_int_equal(tracker.requests,
                     1 + 1 + 2); /* the beginning, that news, and the look twice */
}

TEST(a_close_outlasts_a_restart_of_the_tracker)
{
    ATTEMPT(attempt, SFS_ON_CLOSE, "a");
    beat(&writer); /* so the next one will say that it is open */
    (void)close_file(attempt);
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    struct sfs_map_facts facts;
    FAILS(look_elsewhere("a", &facts), EIO);
    assert_problem_mentions("may have been closed");
    SUCCEEDS(sfs_attempt_commit(attempt, NULL, ONCE, &problem));
    assert_counts(attempt, "a");
}

TEST(lost_replies_are_made_good_by_asking_again)
{
    MISHAP(BEGIN, 2, .loses_reply = true);
    ATTEMPT(attempt, SFS_ON_CLOSE, "a");
    MISHAP(COMMIT, 2, .loses_reply = true);
    SUCCEEDS(sfs_attempt_commit(attempt, NULL, PATIENTLY, &problem));
    assert_int_equal(tracker.requests, 6);
    assert_counts(attempt, "a");
}

static int try_to_begin(const char *map)
{
    struct sfs_attempt_options options = {SFS_ON_CLOSE, map};
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt =
        sfs_attempt_begin(&writer.node.attempts, writer.job, options, PATIENTLY, &problem);
    return attempt ? 0 : -1;
}

TEST(a_beginning_that_is_never_answered_is_ended)
{
    MISHAP(BEGIN, ALWAYS, .loses_reply = true);
    FAILS(try_to_begin("a"), EIO);
    assert_failed("a");
}

TEST(a_heartbeat_ends_an_attempt_that_nobody_writes)
{
    ATTEMPT(live, SFS_ON_CALL, "live");
    MISHAP(BEGIN, ALWAYS, .loses_request = true);
    FAILS(try_to_begin("a"), EIO);
    SUCCEEDS(fake_tracker_deliver_late(&tracker, &problem));
    assert_true(facts_of("a").being_written);
    beat_everywhere();
    assert_failed("a");
    SUCCEEDS(sfs_attempt_commit(live, NULL, ONCE, &problem));
}

TEST(a_refused_beginning_leaves_no_trace)
{
    MISHAP(BEGIN, 1, .refusal = SFS__REFUSAL_KIND__NO_SPACE);
    FAILS(try_to_begin("a"), ENOSPC);
    assert_int_equal(tracker.requests, 1);
    assert_no_trace("a");
    assert_null(writer.node.attempts.registry.entries);
}

TEST(an_attempt_takes_the_settings_that_it_fixes)
{
    tracker.while_pending = NULL; /* so the writer still believes in the old ones */
    FAILS(sfs_shuffle_configure(peer.job, BYTES("partitions=7"), false, &(struct sfs_wait){0},
                                &problem),
          EIO);
    tracker.while_pending = beat_everywhere;
    write_map(&writer, "a");
    assert_int_equal(sfs_shuffle_summary(writer.job).partitions, 7);
}

TEST(a_map_whose_commit_is_not_answered_keeps_its_files_if_it_counted)
{
    ATTEMPT(attempt, SFS_ON_CALL, "a");
    MISHAP(COMMIT, ALWAYS, .loses_reply = true);
    FAILS(sfs_attempt_commit(attempt, NULL, PATIENTLY, &problem), EIO);
    assert_int_equal(sfs_attempt_state(attempt), SFS_FAILED);
    assert_false(reconcile());
    assert_true(facts_of("a").committed && !facts_of("a").lost);
    assert_int_equal(count_outputs(&writer), 1);
}

TEST(a_commit_that_arrives_after_its_failure_does_not_count)
{
    ATTEMPT(attempt, SFS_ON_CALL, "a");
    MISHAP(COMMIT, 1, .loses_request = true);
    FAILS(sfs_attempt_commit(attempt, NULL, ONCE, &problem), EIO);
    assert_true(sfs_runtime_take_reconciling(writer.node.runtime));
    assert_false(reconcile());
    assert_int_equal(count_outputs(&writer), 0);
    SUCCEEDS(fake_tracker_deliver_late(&tracker, &problem));
    assert_failed("a");
}

TEST(a_draft_in_doubt_takes_only_the_same_name)
{
    ATTEMPT(draft, SFS_DRAFT, "a.tmp");
    MISHAP(COMMIT, 1, .loses_reply = true);
    FAILS(sfs_attempt_commit(draft, "a", ONCE, &problem), EIO);
    assert_int_equal(sfs_attempt_state(draft), SFS_FINISHED);
    FAILS(sfs_attempt_commit(draft, "b", ONCE, &problem), EBUSY);
    beat_everywhere();
    SUCCEEDS(sfs_attempt_commit(draft, "a", ONCE, &problem));
    assert_counts(draft, "a");
}

TEST(removing_a_draft_in_doubt_spares_the_map_that_it_became)
{
    ATTEMPT(draft, SFS_DRAFT, "a.tmp");
    MISHAP(COMMIT, 1, .loses_reply = true);
    FAILS(sfs_attempt_commit(draft, "a", ONCE, &problem), EIO);
    remove_map(&writer, "a.tmp");
    assert_int_equal(sfs_attempt_state(draft), SFS_ABORTED);
    assert_false(reconcile());
    assert_true(facts_of("a").committed && !facts_of("a").lost);
    assert_int_equal(count_outputs(&writer), 1);
}

TEST(a_refused_commit_fails_a_map)
{
    ATTEMPT(attempt, SFS_ON_CALL, "a");
    MISHAP(COMMIT, 1, .refusal = SFS__REFUSAL_KIND__NO_SPACE);
    FAILS(sfs_attempt_commit(attempt, NULL, PATIENTLY, &problem), ENOSPC);
    FAILS(sfs_attempt_write(attempt, SFS_APPEND, BYTES("more\n"), ONCE, &problem), ENOSPC);
    assert_failed("a");
    assert_int_equal(count_outputs(&writer), 0);
}

TEST(a_draft_outlives_a_refusal_and_may_take_another_name)
{
    ATTEMPT(draft, SFS_DRAFT, "a.tmp");
    MISHAP(BEGIN, 1, .refusal = SFS__REFUSAL_KIND__NO_MEMORY);
    FAILS(sfs_attempt_commit(draft, "a", PATIENTLY, &problem), ENOMEM);
    SUCCEEDS(sfs_attempt_write(draft, SFS_APPEND, BYTES("other\trecords\n"), ONCE, &problem));
    write_map(&peer, "a");
    FAILS(sfs_attempt_commit(draft, "a", PATIENTLY, &problem), EEXIST);
    SUCCEEDS(sfs_attempt_commit(draft, "b", PATIENTLY, &problem));
    assert_counts(draft, "b");
}

TEST(a_twin_succeeds_and_keeps_no_files)
{
    write_map(&peer, "a");
    write_map(&writer, "a");
    assert_int_equal(count_outputs(&writer), 0);
    assert_int_equal(facts_of("a").map.copies[0].node, peer.node.runtime->self);
}

TEST(after_a_silence_a_map_fails_and_a_draft_begins_again)
{
    ATTEMPT(map, SFS_ON_CLOSE, "a");
    ATTEMPT(draft, SFS_NAMED_DRAFT, "b");
    silence_writer();
    uint64_t close;
    FAILS(sfs_attempt_close(map, false, &close, ONCE, &problem)
              ?: sfs_attempt_commit(map, NULL, ONCE, &problem),
          ESTALE);
    assert_failed("a");
    SUCCEEDS(sfs_attempt_commit(draft, NULL, ONCE, &problem));
    assert_counts(draft, "b");
}

static void remove_elsewhere(void)
{
    remove_map(&peer, "a");
}

TEST(a_repeated_commit_does_not_bring_back_a_map_that_was_removed_meanwhile)
{
    ATTEMPT(draft, SFS_NAMED_DRAFT, "a");
    MISHAP(COMMIT, 1, .loses_reply = true, .before_reply = remove_elsewhere);
    FAILS(sfs_attempt_commit(draft, NULL, PATIENTLY, &problem), ESTALE);
    assert_false(facts_of("a").committed);
}

TEST(a_removal_that_overtakes_the_reply_to_a_commit_frees_the_files)
{
    ATTEMPT(attempt, SFS_ON_CALL, "a");
    MISHAP(COMMIT, 1, .before_reply = remove_elsewhere);
    SUCCEEDS(sfs_attempt_commit(attempt, NULL, PATIENTLY, &problem));
    assert_true(sfs_runtime_take_reconciling(writer.node.runtime));
    assert_false(reconcile());
    assert_no_trace("a");
}

TEST(an_abort_leaves_no_trace_and_a_bad_write_a_failure)
{
    ATTEMPT(aborted, SFS_ON_CLOSE, "a");
    sfs_attempt_abort(aborted, ONCE);
    FAILS(sfs_attempt_commit(aborted, NULL, ONCE, &problem), ESTALE);
    assert_no_trace("a");
    ATTEMPT(draft, SFS_DRAFT, "b.tmp");
    FAILS(sfs_attempt_write(draft, 3, BYTES("x"), ONCE, &problem), EINVAL);
    FAILS(sfs_attempt_commit(draft, "b", ONCE, &problem), EINVAL);
    assert_failed("b");
}

static struct sfs_attempt *committing;
static pthread_t aborter;
static sem_t aborter_waits;

static void say_that_aborter_waits(void)
{
    (void)sem_post(&aborter_waits);
}

static void *abort_committing(void *unused)
{
    sfs_attempt_abort(committing, &(struct sfs_wait){.before_waiting = say_that_aborter_waits});
    return unused;
}

static void start_aborter(void)
{
    SUCCEEDS(sem_init(&aborter_waits, 0, 0));
    assert_int_equal(pthread_create(&aborter, NULL, abort_committing, NULL), 0);
    SUCCEEDS(sem_wait(&aborter_waits));
}

TEST(an_abort_waits_for_a_commit_and_does_not_undo_it)
{
    ATTEMPT(draft, SFS_DRAFT, "a.tmp");
    committing = draft;
    MISHAP(COMMIT, 1, .before_reply = start_aborter);
    SUCCEEDS(sfs_attempt_commit(draft, "a", ONCE, &problem));
    assert_int_equal(pthread_join(aborter, NULL), 0);
    assert_counts(draft, "a");
}

TEST(an_abort_during_a_commit_that_is_refused_ends_the_draft)
{
    ATTEMPT(draft, SFS_DRAFT, "a.tmp");
    committing = draft;
    MISHAP(COMMIT, 1, .refusal = SFS__REFUSAL_KIND__COMPLETE, .before_reply = start_aborter);
    FAILS(sfs_attempt_commit(draft, "a", ONCE, &problem), EROFS);
    assert_int_equal(pthread_join(aborter, NULL), 0);
    assert_int_equal(sfs_attempt_state(draft), SFS_ABORTED);
    assert_no_trace("a");
}

static void write_to_committing(void)
{
    FAILS(sfs_attempt_write(committing, SFS_APPEND, BYTES("late\n"), ONCE, &problem), EEXIST);
}

TEST(a_draft_that_missed_bytes_is_not_kept_for_another_try)
{
    ATTEMPT(draft, SFS_DRAFT, "a.tmp");
    committing = draft;
    MISHAP(BEGIN, 1, .refusal = SFS__REFUSAL_KIND__BUSY, .before_reply = write_to_committing);
    FAILS(sfs_attempt_commit(draft, "a", ONCE, &problem), EBUSY);
    FAILS(sfs_attempt_commit(draft, "a", ONCE, &problem), EINVAL);
    assert_failed("a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(a_short_map_costs_two_requests),
        IN_CLUSTER(a_long_map_costs_three_requests),
        IN_CLUSTER(a_draft_costs_two_requests_once_the_settings_are_fixed),
        IN_CLUSTER(a_look_elsewhere_waits_for_a_closed_map_but_not_for_an_open_one),
        IN_CLUSTER(a_reader_that_waits_hears_at_once_that_a_close_was_not_the_last),
        IN_CLUSTER(a_close_outlasts_a_restart_of_the_tracker),
        IN_CLUSTER(lost_replies_are_made_good_by_asking_again),
        IN_CLUSTER(a_beginning_that_is_never_answered_is_ended),
        IN_CLUSTER(a_heartbeat_ends_an_attempt_that_nobody_writes),
        IN_CLUSTER(a_refused_beginning_leaves_no_trace),
        IN_CLUSTER(an_attempt_takes_the_settings_that_it_fixes),
        IN_CLUSTER(a_map_whose_commit_is_not_answered_keeps_its_files_if_it_counted),
        IN_CLUSTER(a_commit_that_arrives_after_its_failure_does_not_count),
        IN_CLUSTER(a_draft_in_doubt_takes_only_the_same_name),
        IN_CLUSTER(removing_a_draft_in_doubt_spares_the_map_that_it_became),
        IN_CLUSTER(a_refused_commit_fails_a_map),
        IN_CLUSTER(a_draft_outlives_a_refusal_and_may_take_another_name),
        IN_CLUSTER(a_twin_succeeds_and_keeps_no_files),
        IN_CLUSTER(after_a_silence_a_map_fails_and_a_draft_begins_again),
        IN_CLUSTER(a_repeated_commit_does_not_bring_back_a_map_that_was_removed_meanwhile),
        IN_CLUSTER(a_removal_that_overtakes_the_reply_to_a_commit_frees_the_files),
        IN_CLUSTER(an_abort_leaves_no_trace_and_a_bad_write_a_failure),
        IN_CLUSTER(an_abort_waits_for_a_commit_and_does_not_undo_it),
        IN_CLUSTER(an_abort_during_a_commit_that_is_refused_ends_the_draft),
        IN_CLUSTER(a_draft_that_missed_bytes_is_not_kept_for_another_try),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

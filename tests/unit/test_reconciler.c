#include "cluster.h"

#include "node/reconciler.h"
#include "store/paths.h"

#include <inttypes.h>
#include <stdio.h>

static int print_action(void *out, enum sfs_action action, uint64_t shuffle, uint64_t attempt,
                        struct sfs_error *err)
{
    static const char *const names[] = {[SFS_DELETE] = "delete",
                                        [SFS_REPORT_DAMAGED] = "report",
                                        [SFS_VERIFY] = "verify",
                                        [SFS_LOOK_AGAIN] = "again"};
    sfs_buffer_printf(out, "%s %" PRIu64 "/%" PRIu64 ";", names[action], shuffle, attempt);
    return sfs_buffer_check(out, err);
}

TEST(the_plan_has_an_action_for_each_disagreement)
{
    const struct sfs_holding held[] = {
        {1, 10}, {1, 11, .damaged = true}, /* assigned as sound, like the missing 12 */
        {1, 20}, {1, 21, .damaged = true}, /* assigned as damaged, like the missing 22 */
        {1, 30}, {1, 31, .damaged = true}, {1, 32, .pending = true}, {1, 33}, {2, 40}};
    Sfs__Assignment__OfShuffle first = {.shuffle = 1,
                                        .sound = (uint64_t[]){12, 10, 11},
                                        .n_sound = 3,
                                        .damaged = (uint64_t[]){20, 21, 22},
                                        .n_damaged = 3};
    Sfs__Assignment assignment = {.shuffles = (Sfs__Assignment__OfShuffle *[]){&first},
                                  .n_shuffles = 1,
                                  .open_attempts = (uint64_t[]){32, 33},
                                  .n_open_attempts = 2};
    SFS_AUTO_BUFFER struct sfs_buffer plan = {0};
    SUCCEEDS(
        sfs_plan_reconciling(&assignment, held, SFS_COUNT(held), print_action, &plan, &problem));
    assert_text(&plan, "report 1/12;report 1/11;verify 1/20;"
                       "delete 1/30;delete 1/31;again 1/33;delete 2/40;");
}

TEST(what_another_node_removes_is_deleted_and_nothing_else)
{
    write_map(&writer, "a");
    write_map(&writer, "b");
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = begin(&writer, SFS_DRAFT, "c.tmp");
    MISHAP(COMMIT, 1, .refusal = SFS__REFUSAL_KIND__BUSY);
    FAILS(sfs_attempt_commit(draft, "c", ONCE, &problem), EBUSY);
    beat_everywhere();
    assert_false(sfs_runtime_take_reconciling(writer.node.runtime));
    remove_map(&peer, "a");
    assert_true(sfs_runtime_take_reconciling(writer.node.runtime));
    assert_false(reconcile());
    assert_int_equal(count_outputs(&writer), 2);
    assert_false(facts_of("b").lost);
}

static void write_another(void)
{
    write_map(&writer, "b");
}

TEST(a_map_that_commits_during_a_run_is_kept)
{
    MISHAP(LIST_ASSIGNED, 1, .before_reply = write_another);
    assert_false(reconcile());
    assert_int_equal(count_outputs(&writer), 1);
}

TEST(many_missing_maps_are_one_report)
{
    char name[] = "a";
    for (; name[0] <= 'e'; name[0]++) {
        write_map(&writer, name);
        sfs_holding_drop(writer.node.runtime->store, facts_of(name).map.content, NULL);
    }
    tracker.requests = 0;
    assert_false(reconcile());
    assert_int_equal(tracker.requests, 2);
    assert_int_equal(MADE(fake_tracker_state(&tracker)->shuffles)->lost, 5);
}

static void restart_writer(void)
{
    sfs_shuffle_release(writer.job);
    bare_node_close(&writer.node);
    SUCCEEDS(bare_node_open(&writer.node, "writer", &tracker.interface, &problem));
    beat(&writer);
    writer.job = MADE(sfs_shuffle_open(writer.node.catalog, "job", ONCE, &problem));
}

TEST(a_damaged_map_heals_only_when_its_bytes_are_right)
{
    write_map(&writer, "a");
    uint64_t attempt = facts_of("a").map.content;
    char data[PATH_MAX];
    (void)snprintf(data, sizeof data, "writer/%s",
                   sfs_path_of((struct sfs_stored_file){NULL, sfs_shuffle_id(writer.job), attempt,
                                                        0, SFS_FILE_DATA})
                       .text);
    flip_byte(data, 0);
    assert_true(sfs_holding_mark_damaged(writer.node.runtime->store, attempt));
    assert_false(reconcile());
    assert_true(facts_of("a").lost);
    restart_writer();
    assert_false(reconcile());
    assert_true(facts_of("a").lost);
    flip_byte(data, 0);
    restart_writer();
    assert_false(reconcile());
    assert_false(facts_of("a").lost);
}

TEST(files_stay_while_a_delayed_commit_could_count)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = begin(&writer, SFS_DRAFT, "a.tmp");
    MISHAP(COMMIT, 1, .loses_request = true);
    FAILS(sfs_attempt_commit(draft, "a", ONCE, &problem), EIO);
    sfs_attempts_abandon(&writer.node.attempts);
    assert_true(reconcile());
    SUCCEEDS(fake_tracker_deliver_late(&tracker, &problem));
    assert_false(reconcile());
    assert_true(facts_of("a").committed && !facts_of("a").lost);
    assert_int_equal(count_outputs(&writer), 1);
}

TEST(nothing_is_deleted_on_the_word_of_a_tracker_that_has_forgotten)
{
    size_t before = tracker.memory.changes.length;
    write_map(&writer, "a");
    tracker.memory.changes.length = before;
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    FAILS(sfs_reconcile(writer.node.runtime, writer.node.link, PATIENTLY, &problem), EIO);
    assert_problem_mentions("back in time");
    assert_int_equal(count_outputs(&writer), 1);

    struct sfs_identity saved;
    SUCCEEDS(sfs_identity_load(writer.node.runtime->store->home->fd, &saved, &problem));
    assert_int_equal(saved.seen.sequence, sfs_link_identity(writer.node.link).seen.sequence);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(the_plan_has_an_action_for_each_disagreement),
        IN_CLUSTER(what_another_node_removes_is_deleted_and_nothing_else),
        IN_CLUSTER(a_map_that_commits_during_a_run_is_kept),
        IN_CLUSTER(many_missing_maps_are_one_report),
        IN_CLUSTER(a_damaged_map_heals_only_when_its_bytes_are_right),
        IN_CLUSTER(files_stay_while_a_delayed_commit_could_count),
        IN_CLUSTER(nothing_is_deleted_on_the_word_of_a_tracker_that_has_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The tracker's rules. After every change, its log and a snapshot must both bring the state back.
 */
#include "support.h"

#include "fakes/memory_storage.h"
#include "fakes/recovery.h"
#include "fakes/requests.h"
#include "tracker/ledger.h"

enum { SHUFFLE = 77, NODE = 1, OTHER_NODE = 2, CHANGED = -1, UNCHANGED = 0 };

static struct memory_storage memory;
static struct sfs_ledger ledger;
static size_t memory_limit;

static struct sfs_shuffle_state *shuffle(void)
{
    return MADE(ledger.state.shuffles);
}

static void record(struct sfs_decision *decision)
{
    SUCCEEDS(sfs_ledger_record(&ledger, decision, &problem));
    SUCCEEDS(check_recovery_from_log(&ledger.state, &memory.storage, &problem));
    SUCCEEDS(check_recovery_from_snapshot(&ledger.state, &problem));
}

/* CHANGED, UNCHANGED or the refusal's errno. */
static int ask(Sfs__Request given)
{
    given.shuffle = SHUFFLE;
    given.node = given.node ?: NODE;
    SFS_AUTO_BUFFER struct sfs_buffer packed = {0};
    SFS_AUTO_REGION struct sfs_region region = {0};
    sfs_message_pack(&given.base, &packed);
    const Sfs__Request *request = MADE(sfs_message_unpack(
        &sfs__request__descriptor, sfs_buffer_slice(&packed), &region, &problem));

    SFS_AUTO_DECISION struct sfs_decision decision = SFS_NO_DECISION;
    struct sfs_occasion occasion = {ledger.state.clock, SHUFFLE, memory_limit};
    struct sfs_refusal refusal;
    if (sfs_decide(&ledger.state, request, occasion, &decision, &refusal) < 0) {
        problem = refusal.error;
        return problem.code;
    }
    record(&decision);
    return decision.logged.change.n_effects + decision.unlogged.change.n_effects > 0 ? CHANGED
                                                                                     : UNCHANGED;
}

#define EXPECT(outcome, ...) assert_int_equal(ask((Sfs__Request){__VA_ARGS__}), outcome)
#define EXPECT_ONCE(...) (EXPECT(CHANGED, __VA_ARGS__), EXPECT(UNCHANGED, __VA_ARGS__))
#define BEGIN(name, id, ...) BEGIN_UNDER(shuffle()->settings.version, name, id, __VA_ARGS__)

static void start(const char *settings)
{
    sfs_state_clear(&ledger.state);
    memory_storage_reset(&memory);
    memory_limit = SFS_GIB;
    SUCCEEDS(sfs_ledger_open(&ledger, &memory.storage, true, &problem));
    EXPECT(CHANGED, HEARTBEAT(.address = "one:1"));
    EXPECT(CHANGED, HEARTBEAT(.address = "two:2"), .node = OTHER_NODE);
    EXPECT(CHANGED, CREATE("job", settings), .id = 1);
}

static void write_map(char *name, uint64_t attempt, uint64_t node)
{
    EXPECT(CHANGED, BEGIN(name, attempt), .node = node);
    EXPECT(CHANGED, COMMIT(name, attempt, 1), .node = node);
}

static void fall_silent(uint64_t node)
{
    SFS_AUTO_DECISION struct sfs_decision decision = SFS_NO_DECISION;
    sfs_decide_silence(MADE(sfs_state_member(&ledger.state, node)), 1, &decision);
    record(&decision);
}

static struct sfs_map map_named(const char *name)
{
    struct sfs_map map;
    assert_true(sfs_state_map(&ledger.state, shuffle(), name, &map));
    return map;
}

static void assert_totals(const char *expected)
{
    SFS_AUTO_BUFFER struct sfs_buffer totals = {0};
    assert_true(sfs_state_encode_totals(shuffle(), &totals));
    assert_text(&totals, expected);
}

TEST(a_repeated_request_changes_nothing)
{
    start("");
    EXPECT(UNCHANGED, CREATE("job", ""), .id = 1);
    EXPECT(EEXIST, CREATE("job", ""), .id = 2);
    EXPECT(UNCHANGED, HEARTBEAT(.address = "one:1"));
    EXPECT_ONCE(BEGIN("a", 5));
    EXPECT_ONCE(CLOSING(5, 1, true));
    EXPECT_ONCE(COMMIT("a", 5, 1));
    EXPECT(UNCHANGED, BEGIN("a", 5));
    EXPECT_ONCE(REPORT(damaged, 5));
    EXPECT_ONCE(REMOVE_MAP("a"), .id = 9);
    EXPECT(ENOENT, REMOVE_MAP("a"), .id = 10);
    EXPECT(CHANGED, BEGIN("b", 6));
    EXPECT_ONCE(END(6, "bad"));
}

TEST(a_late_repeat_does_not_undo_what_came_after_it)
{
    start("");
    uint64_t version = shuffle()->settings.version;
    EXPECT_ONCE(CONFIGURE("partitions=9", version), .id = 2);
    EXPECT(CHANGED, SEAL, .id = 3);
    EXPECT(CHANGED, UNSEAL, .id = 4);
    EXPECT(UNCHANGED, SEAL, .id = 3);
    write_map("a", 5, NODE);
    EXPECT(CHANGED, REMOVE_MAP("a"), .id = 5);
    EXPECT(CHANGED, FAIL_MAP("a", "bad"), .id = 6);
    write_map("a", 6, NODE);
    EXPECT(UNCHANGED, REMOVE_MAP("a"), .id = 5);
    EXPECT(UNCHANGED, FAIL_MAP("a", "bad"), .id = 6);
    EXPECT(CHANGED, SEAL, .id = 7);
    EXPECT(UNCHANGED, UNSEAL, .id = 4);
    EXPECT(CHANGED, REMOVE());
    EXPECT(UNCHANGED, CREATE("job", ""), .id = 1);
}

TEST(settings_are_fixed_by_the_first_map)
{
    start("");
    uint64_t first = shuffle()->settings.version;
    EXPECT(EINVAL, CONFIGURE("partitions=0", first));
    EXPECT(CHANGED, CONFIGURE("partitions=9", first));
    assert_int_equal(shuffle()->settings.partitions, 9);
    EXPECT(EAGAIN, CONFIGURE("partitions=8", first));
    EXPECT(EAGAIN, BEGIN_UNDER(first, "a", 5));
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(EBUSY, CONFIGURE("", shuffle()->settings.version));
}

TEST(a_replay_takes_settings_that_the_parser_would_refuse)
{
    start("");
    const char *text = "partitions=many\nfrom_the_future=yes\n";
    EXPECT(EINVAL, CONFIGURE(text, shuffle()->settings.version));
    SFS_AUTO_DECISION struct sfs_decision decision = SFS_NO_DECISION;
    sfs_effect_settings(&decision.logged, SHUFFLE,
                        (Sfs__Settings){SFS_IS(settings), .text = TEXT(text), .version = 50,
                                        .partitions = 4, .maps_expected = 1});
    record(&decision);
    write_map("a", 5, NODE);
    assert_true(sfs_state_is_complete(shuffle()));
}

TEST(the_first_commit_wins_and_only_its_twin_succeeds_too)
{
    start("");
    for (uint64_t attempt = 5; attempt <= 7; attempt++)
        EXPECT(CHANGED, BEGIN("a", attempt));
    EXPECT(CHANGED, COMMIT("a", 6, 1));
    EXPECT(EEXIST, COMMIT("a", 5, 2));
    EXPECT(CHANGED, COMMIT("a", 7, 1));
    EXPECT(EEXIST, BEGIN("a", 8));
    EXPECT(CHANGED, BEGIN("a", 8, .even_if_committed = true));
    assert_int_equal(map_named("a").copies[0].attempt, 6);
    assert_int_equal(shuffle()->maps.count, 1);
    assert_totals("\1\x0a\2");
}

TEST(a_complete_shuffle_takes_no_new_name_until_one_is_removed)
{
    start("maps=1");
    EXPECT(CHANGED, BEGIN("b", 6));
    write_map("a", 5, NODE);
    EXPECT(EROFS, COMMIT("b", 6, 1));
    EXPECT(EROFS, BEGIN("c", 7));
    EXPECT(EROFS, FAIL_MAP("c", "bad"));
    EXPECT(ENOTEMPTY, REMOVE(.only_if_empty = true));
    uint64_t generation = shuffle()->progress.generation, stamp = shuffle()->stamp;
    EXPECT(CHANGED, REMOVE_MAP("a"));
    EXPECT(CHANGED, COMMIT("b", 6, 1));
    assert_true(shuffle()->progress.generation > generation && shuffle()->stamp != stamp);
}

TEST(sealing_waits_for_open_failed_and_expected_maps)
{
    start("maps=1");
    EXPECT(EBUSY, SEAL);
    start("");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(EBUSY, SEAL);
    EXPECT(CHANGED, END(5, "line 3: bad"));
    EXPECT(EBUSY, SEAL);
    assert_problem_mentions("line 3: bad");
    EXPECT(CHANGED, REMOVE_MAP("a"));
    EXPECT_ONCE(SEAL);
    EXPECT(EROFS, BEGIN("a", 6));
    EXPECT_ONCE(UNSEAL);
    EXPECT(CHANGED, BEGIN("a", 6));
}

TEST(nothing_commits_after_its_removal)
{
    start("");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(CHANGED, BEGIN("b", 6));
    EXPECT(CHANGED, REMOVE_MAP("a"));
    EXPECT(ESTALE, CLOSING(5, 1, true));
    EXPECT(ESTALE, COMMIT("a", 5, 1));
    EXPECT(CHANGED, REMOVE());
    EXPECT(ENOENT, COMMIT("b", 6, 1));
}

TEST(headers_must_agree_while_a_map_has_one)
{
    start("");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(CHANGED, BEGIN("b", 6));
    EXPECT(CHANGED, COMMIT_WITH("a", 5, 1, .header = HEADER("k,v\n", 11)));
    EXPECT(EINVAL, COMMIT_WITH("b", 6, 1, .header = HEADER("v,k\n", 13)));
    assert_problem_mentions("'k,v'");
    EXPECT(CHANGED, REMOVE_MAP("a"));
    EXPECT(CHANGED, COMMIT_WITH("b", 6, 1, .header = HEADER("v,k\n", 13)));
    assert_bytes(sfs_slice_of_field(shuffle()->header.line), BYTES("v,k\n"));
}

TEST(names_and_sizes_must_fit)
{
    start("partitions=1");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(EPROTO, COMMIT("a", 5, 1));
    EXPECT(EPROTO, COMMIT_WITH("a", 5, 1, .header = NULL));
    EXPECT(EINVAL, BEGIN("../a", 6));
    EXPECT(EINVAL, BEGIN("b", 0));
    EXPECT(EINVAL, CREATE(".node", ""));
    EXPECT(EPROTO, SFS_IS(request));
}

TEST(a_silent_node_loses_its_maps_and_attempts)
{
    start("");
    write_map("a", 5, OTHER_NODE);
    EXPECT(CHANGED, BEGIN("b", 6), .node = OTHER_NODE);
    fall_silent(OTHER_NODE);
    assert_int_equal(shuffle()->lost, 1);
    assert_int_equal(map_named("a").copies[0].health, SFS_UNREACHABLE);
    EXPECT(CHANGED, HEARTBEAT(.address = "two:2"), .node = OTHER_NODE);
    assert_int_equal(shuffle()->lost, 0);
    assert_int_equal(map_named("a").copies[0].health, SFS_SOUND);
    EXPECT(ESTALE, COMMIT("b", 6, 1), .node = OTHER_NODE);
    EXPECT(EBUSY, SEAL);
    assert_problem_mentions("two:2 fell silent");
}

TEST(a_node_that_restarts_or_leaves_ends_its_attempts)
{
    start("");
    write_map("a", 5, NODE);
    EXPECT(CHANGED, BEGIN("b", 6));
    EXPECT(CHANGED, HEARTBEAT(), .incarnation = 2);
    EXPECT(ESTALE, COMMIT("b", 6, 1));
    EXPECT(CHANGED, BEGIN("c", 7), .node = OTHER_NODE);
    EXPECT(CHANGED, LEAVE, .node = OTHER_NODE);
    EXPECT(CHANGED, LEAVE);
    assert_null(shuffle()->attempts);
    assert_int_equal(HASH_COUNT(shuffle()->failures), 2);
    assert_int_equal(MADE(sfs_state_member(&ledger.state, OTHER_NODE))->presence,
                     SFS__PRESENCE__LEFT);
    assert_int_equal(MADE(sfs_state_member(&ledger.state, NODE))->presence, SFS__PRESENCE__ALIVE);
}

TEST(only_its_own_node_speaks_for_an_attempt)
{
    start("");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(ESTALE, COMMIT("a", 5, 1), .node = OTHER_NODE);
    EXPECT(UNCHANGED, END(5, ""), .node = OTHER_NODE);
    EXPECT(CHANGED, COMMIT("a", 5, 1));
    EXPECT(UNCHANGED, REPORT(damaged, 5), .node = OTHER_NODE);
}

TEST(late_news_of_a_close_is_ignored)
{
    start("");
    EXPECT(CHANGED, BEGIN("a", 5, .commits_on_close = true));
    uint64_t sequence = ledger.state.sequence;
    EXPECT(CHANGED, CLOSING(5, 2, true));
    EXPECT(UNCHANGED, CLOSING(5, 1, false));
    assert_true(MADE(shuffle()->attempts)->may_commit);
    EXPECT(CHANGED, CLOSING(5, 3, false));
    assert_false(MADE(shuffle()->attempts)->may_commit);
    assert_int_equal(ledger.state.sequence, sequence);
}

TEST(a_lost_map_is_replaced_only_by_the_same_blocks)
{
    start("maps=1");
    write_map("a", 5, NODE);
    EXPECT(CHANGED, REPORT(damaged, 5));
    uint64_t stamp = shuffle()->stamp;
    EXPECT(CHANGED, BEGIN("a", 6), .node = OTHER_NODE);
    EXPECT(EEXIST, COMMIT("a", 6, 2), .node = OTHER_NODE);
    EXPECT(CHANGED, COMMIT("a", 6, 1), .node = OTHER_NODE);
    EXPECT(UNCHANGED, REPORT(damaged, 5));
    struct sfs_map map = map_named("a");
    assert_true(!sfs_map_is_lost(&map) && map.content == 5);
    assert_true(map.copies[0].attempt == 6 && map.copies[0].node == OTHER_NODE);
    assert_int_equal(shuffle()->stamp, stamp);
    assert_totals("\1\x0a\2");
}

TEST(redoing_a_lost_map_across_a_silence_fails_or_counts)
{
    start("");
    write_map("a", 5, NODE);
    EXPECT(CHANGED, REPORT(damaged, 5));
    EXPECT(CHANGED, BEGIN("a", 6), .node = OTHER_NODE);
    fall_silent(OTHER_NODE);
    EXPECT(ESTALE, COMMIT("a", 6, 1), .node = OTHER_NODE);
    EXPECT(CHANGED, HEARTBEAT(), .node = OTHER_NODE);
    EXPECT(ESTALE, COMMIT("a", 6, 1), .node = OTHER_NODE);
    assert_int_equal(shuffle()->lost, 1);
    write_map("a", 6, OTHER_NODE);
    assert_int_equal(shuffle()->lost, 0);
}

TEST(damage_clears_when_the_copy_verifies)
{
    start("");
    write_map("a", 5, NODE);
    EXPECT(CHANGED, REPORT(damaged, 5));
    assert_true(shuffle()->lost == 1 && sfs_state_last_error(shuffle()));
    EXPECT_ONCE(REPORT(sound, 5));
    assert_true(shuffle()->lost == 0 && !sfs_state_last_error(shuffle()));
}

TEST(a_retry_withdraws_only_its_own_error)
{
    start("");
    EXPECT(CHANGED, FAIL_MAP("a", "first"));
    EXPECT(CHANGED, BEGIN("b", 6));
    EXPECT(CHANGED, END(6, "second"));
    assert_string_equal(MADE(sfs_state_last_error(shuffle()))->text, "second");
    write_map("b", 7, OTHER_NODE);
    assert_string_equal(MADE(sfs_state_last_error(shuffle()))->text, "first");
    write_map("a", 8, NODE);
    assert_null(sfs_state_last_error(shuffle()));
}

TEST(totals_are_counted_again_after_a_removal)
{
    start("");
    write_map("a", 5, NODE);
    write_map("b", 6, NODE);
    EXPECT(CHANGED, BEGIN("empty", 7));
    EXPECT(CHANGED, COMMIT_WITH("empty", 7, 0, .header = NO_HEADER));
    assert_totals("\1\x14\4");
    EXPECT(CHANGED, REMOVE_MAP("empty"));
    assert_totals("\1\x14\4");
    uint64_t outdated = shuffle()->stamp;
    EXPECT(CHANGED, REMOVE_MAP("a"));
    assert_false(sfs_state_has_totals(shuffle()));
    EXPECT(UNCHANGED, RECOUNT(SOME_SIZES, outdated));
    EXPECT_ONCE(RECOUNT(SOME_SIZES, shuffle()->stamp));
    write_map("c", 8, NODE);
    assert_totals("\1\x14\4");
    EXPECT(CHANGED, REMOVE_MAP("b"));
    EXPECT(CHANGED, REMOVE_MAP("c"));
    assert_totals("");
}

TEST(at_its_memory_limit_it_refuses_only_what_is_new)
{
    start("");
    size_t empty = ledger.state.bytes;
    write_map("a", 5, NODE);
    EXPECT(CHANGED, BEGIN("b", 6));
    memory_limit = empty;
    EXPECT(ENOMEM, BEGIN("c", 7));
    assert_problem_mentions("--memory");
    EXPECT(ENOMEM, CREATE("other", ""));
    EXPECT(ENOMEM, FAIL_MAP("c", "bad"));
    EXPECT(CHANGED, COMMIT("b", 6, 1));
    EXPECT(CHANGED, REMOVE_MAP("a"));
    EXPECT(CHANGED, REMOVE_MAP("b"));
    assert_int_equal(ledger.state.bytes, empty);
    EXPECT(CHANGED, BEGIN("c", 7));
}

static void start_run(uint64_t id)
{
    SFS_AUTO_DECISION struct sfs_decision decision = SFS_NO_DECISION;
    sfs_decide_start(&ledger.state, NODE, id, 3000, &decision);
    record(&decision);
}

static bool has_seen(uint64_t run, uint64_t run_id, uint64_t sequence)
{
    return sfs_state_has_seen(&ledger.state, &(Sfs__Moment){SFS_IS(moment), run, run_id, sequence});
}

TEST(a_history_knows_the_moments_that_it_passed_through)
{
    start("");
    start_run(100);
    uint64_t last = ledger.state.sequence;
    start_run(200);
    assert_true(has_seen(1, 100, last));
    assert_true(has_seen(2, 200, last + 1));
    assert_false(has_seen(1, 100, last + 1));
    assert_false(has_seen(2, 200, last + 2));
    assert_false(has_seen(2, 201, last));
    assert_false(has_seen(3, 300, last));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_request_changes_nothing),
        cmocka_unit_test(a_late_repeat_does_not_undo_what_came_after_it),
        cmocka_unit_test(settings_are_fixed_by_the_first_map),
        cmocka_unit_test(a_replay_takes_settings_that_the_parser_would_refuse),
        cmocka_unit_test(the_first_commit_wins_and_only_its_twin_succeeds_too),
        cmocka_unit_test(a_complete_shuffle_takes_no_new_name_until_one_is_removed),
        cmocka_unit_test(sealing_waits_for_open_failed_and_expected_maps),
        cmocka_unit_test(nothing_commits_after_its_removal),
        cmocka_unit_test(headers_must_agree_while_a_map_has_one),
        cmocka_unit_test(names_and_sizes_must_fit),
        cmocka_unit_test(a_silent_node_loses_its_maps_and_attempts),
        cmocka_unit_test(a_node_that_restarts_or_leaves_ends_its_attempts),
        cmocka_unit_test(only_its_own_node_speaks_for_an_attempt),
        cmocka_unit_test(late_news_of_a_close_is_ignored),
        cmocka_unit_test(a_lost_map_is_replaced_only_by_the_same_blocks),
        cmocka_unit_test(redoing_a_lost_map_across_a_silence_fails_or_counts),
        cmocka_unit_test(damage_clears_when_the_copy_verifies),
        cmocka_unit_test(a_retry_withdraws_only_its_own_error),
        cmocka_unit_test(totals_are_counted_again_after_a_removal),
        cmocka_unit_test(at_its_memory_limit_it_refuses_only_what_is_new),
        cmocka_unit_test(a_history_knows_the_moments_that_it_passed_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

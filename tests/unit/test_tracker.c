/* The tracker's rules, its snapshots and its mirrors. */
#include "support.h"

#include "tracker/state.h"

enum { SHUFFLE = 77, NODE = 1, OTHER_NODE = 2, CHANGED = -1, UNCHANGED = 0 };

static struct sfs_state state;
static struct sfs_shuffle_state mirror;

static struct sfs_shuffle_state *shuffle(void)
{
    return MADE(state.shuffles);
}

static void assert_same(const struct sfs_shuffle_state *a, const struct sfs_shuffle_state *b)
{
    SFS_AUTO_BUFFER struct sfs_buffer left = {0};
    SFS_AUTO_BUFFER struct sfs_buffer right = {0};
    sfs_shuffle_encode(a, 0, &left);
    sfs_shuffle_encode(b, 0, &right);
    assert_bytes(sfs_buffer_slice(&left), sfs_buffer_slice(&right));
}

static void update(struct sfs_shuffle_state *follower)
{
    SFS_AUTO_BUFFER struct sfs_buffer changes = {0};
    sfs_shuffle_encode(shuffle(), follower->version, &changes);
    SUCCEEDS(sfs_shuffle_merge(follower, sfs_buffer_slice(&changes), false, &problem));
    assert_same(follower, shuffle());
}

/* CHANGED, UNCHANGED or the errno. A mirror and a snapshot must follow every change. */
static int ask(struct sfs_command command)
{
    command.shuffle = SHUFFLE;
    command.node = command.node ?: NODE;
    command.text = command.text.bytes ? command.text : BYTES("");
    int verdict = sfs_state_judge(&state, &command, &problem);
    if (verdict <= 0)
        return verdict < 0 ? problem.code : UNCHANGED;
    SUCCEEDS(sfs_state_apply(&state, &command, &problem));
    if (!state.shuffles)
        return CHANGED;
    update(&mirror);

    SFS_AUTO_BUFFER struct sfs_buffer snapshot = {0};
    SFS_AUTO(sfs_state_clear) struct sfs_state restored = {0};
    sfs_state_encode(&state, &snapshot);
    SUCCEEDS(sfs_state_decode(sfs_buffer_slice(&snapshot), &restored, &problem));
    assert_same(MADE(restored.shuffles), shuffle());
    return CHANGED;
}

#define EXPECT(outcome, ...) assert_int_equal(ask((struct sfs_command){__VA_ARGS__}), outcome)
/* The settings' version is 1, that of the command which made the shuffle. */
#define BEGIN(map, attempt) SFS_OP_BEGIN, .name = {map}, .token = (attempt), .number = 1
#define COMMIT(map, attempt, content)                                                              \
    SFS_OP_COMMIT, .name = {map}, .token = (attempt), .digest = {{content}},                       \
                   .data = BYTES("\1\x0a\2")
#define REMOVE_MAP(map, request) SFS_OP_REMOVE_MAP, .name = {map}, .token = (request)

static void start(const char *settings)
{
    sfs_state_clear(&state);
    sfs_shuffle_clear(&mirror);
    EXPECT(CHANGED, SFS_OP_CREATE, .name = "job", .token = 1, .text = sfs_slice_of(settings));
    EXPECT(CHANGED, SFS_OP_HEARTBEAT, .node = NODE);
    EXPECT(CHANGED, SFS_OP_HEARTBEAT, .node = OTHER_NODE);
}

static struct sfs_map_info info_of(const char *name)
{
    return sfs_map_describe(MADE(sfs_shuffle_find_map(shuffle(), name)), &state.members, NODE);
}

TEST(a_repeated_request_changes_nothing)
{
    start("");
    EXPECT(UNCHANGED, SFS_OP_CREATE, .name = "job", .token = 1);
    EXPECT(EEXIST, SFS_OP_CREATE, .name = "job", .token = 2);
    for (int outcome = CHANGED; outcome <= UNCHANGED; outcome++)
        EXPECT(outcome, BEGIN("a", 5));
    for (int outcome = CHANGED; outcome <= UNCHANGED; outcome++)
        EXPECT(outcome, COMMIT("a", 5, 1));
    for (int outcome = CHANGED; outcome <= UNCHANGED; outcome++)
        EXPECT(outcome, REMOVE_MAP("a", 9));
    EXPECT(ENOENT, REMOVE_MAP("a", 10));
}

TEST(settings_are_fixed_by_the_first_map)
{
    start("");
    EXPECT(EINVAL, SFS_OP_CONFIGURE, .number = 1, .text = BYTES("partitions=0"));
    EXPECT(CHANGED, SFS_OP_CONFIGURE, .number = 1, .text = BYTES("partitions=9"));
    assert_int_equal(mirror.partitions, 9);
    EXPECT(EAGAIN, BEGIN("a", 5));
    EXPECT(CHANGED, SFS_OP_BEGIN, .name = "a", .token = 5, .number = mirror.settings_version);
    EXPECT(EBUSY, SFS_OP_CONFIGURE, .number = mirror.settings_version);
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
    assert_int_equal(info_of("a").attempt, 6);
    assert_int_equal(shuffle()->committed, 1);
    assert_int_equal(MADE(shuffle()->totals)[1].bytes, 10);
}

TEST(a_complete_shuffle_takes_no_new_name_until_one_is_removed)
{
    start("maps=1");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(CHANGED, BEGIN("b", 6));
    EXPECT(CHANGED, COMMIT("a", 5, 1));
    EXPECT(EROFS, COMMIT("b", 6, 1));
    EXPECT(EROFS, BEGIN("c", 7));
    EXPECT(ENOTEMPTY, SFS_OP_REMOVE, .flags = SFS_ONLY_IF_EMPTY);
    uint64_t generation = mirror.generation, stamp = mirror.stamp;
    EXPECT(CHANGED, REMOVE_MAP("a", 9));
    EXPECT(CHANGED, COMMIT("b", 6, 1));
    assert_true(mirror.generation > generation && mirror.stamp != stamp);
}

TEST(sealing_waits_for_open_failed_and_expected_maps)
{
    start("maps=1");
    EXPECT(EBUSY, SFS_OP_SEAL);
    start("");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(EBUSY, SFS_OP_SEAL);
    EXPECT(CHANGED, SFS_OP_END, .name = "a", .token = 5, .text = BYTES("line 3: bad"));
    EXPECT(EBUSY, SFS_OP_SEAL);
    assert_problem_mentions("line 3: bad");
    EXPECT(CHANGED, REMOVE_MAP("a", 9));
    EXPECT(CHANGED, SFS_OP_SEAL);
    EXPECT(EROFS, BEGIN("a", 6));
    EXPECT(CHANGED, SFS_OP_UNSEAL);
    EXPECT(CHANGED, BEGIN("a", 6));
}

TEST(nothing_commits_after_its_removal)
{
    start("");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(CHANGED, BEGIN("b", 6));
    EXPECT(CHANGED, REMOVE_MAP("a", 9));
    EXPECT(ESTALE, COMMIT("a", 5, 1));
    EXPECT(CHANGED, SFS_OP_REMOVE);
    EXPECT(ENOENT, COMMIT("b", 6, 1));
}

TEST(headers_must_agree_and_sizes_must_fit)
{
    start("");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(CHANGED, BEGIN("b", 6));
    EXPECT(CHANGED, COMMIT("a", 5, 1), .number = 11, .text = BYTES("k,v\n"));
    EXPECT(EINVAL, COMMIT("b", 6, 1), .number = 13, .text = BYTES("v,k\n"));
    start("partitions=1");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(EPROTO, COMMIT("a", 5, 1));
    EXPECT(EINVAL, BEGIN("../a", 6));
}

TEST(a_silent_node_loses_its_maps_and_attempts)
{
    start("");
    EXPECT(CHANGED, BEGIN("a", 5), .node = OTHER_NODE);
    EXPECT(CHANGED, BEGIN("b", 6), .node = OTHER_NODE);
    EXPECT(CHANGED, COMMIT("a", 5, 1), .node = OTHER_NODE);
    EXPECT(CHANGED, SFS_OP_SILENT, .node = OTHER_NODE);
    assert_true(info_of("a").lost);
    EXPECT(CHANGED, SFS_OP_HEARTBEAT, .node = OTHER_NODE);
    assert_false(info_of("a").lost);
    EXPECT(ESTALE, COMMIT("b", 6, 1), .node = OTHER_NODE);
}

TEST(a_lost_map_is_replaced_only_by_the_same_blocks)
{
    start("maps=1");
    EXPECT(CHANGED, BEGIN("a", 5));
    EXPECT(CHANGED, COMMIT("a", 5, 1));
    EXPECT(CHANGED, SFS_OP_DAMAGED, .token = 5);
    uint64_t stamp = mirror.stamp;
    EXPECT(CHANGED, BEGIN("a", 6), .node = OTHER_NODE);
    EXPECT(EEXIST, COMMIT("a", 6, 2), .node = OTHER_NODE);
    EXPECT(CHANGED, COMMIT("a", 6, 1), .node = OTHER_NODE);
    EXPECT(UNCHANGED, SFS_OP_DAMAGED, .token = 5);
    struct sfs_map_info info = info_of("a");
    assert_true(!info.lost && info.attempt == 6 && info.node == OTHER_NODE && info.content == 5);
    assert_int_equal(mirror.stamp, stamp);
}

TEST(a_mirror_that_missed_purged_removals_still_catches_up)
{
    start("");
    EXPECT(CHANGED, BEGIN("a", 5));
    SFS_AUTO(sfs_shuffle_clear) struct sfs_shuffle_state late = {0};
    update(&late);
    EXPECT(CHANGED, REMOVE_MAP("a", 9));
    for (uint64_t id = 10; sfs_shuffle_find_map(shuffle(), "a"); id++) {
        assert_true(id < 5000);
        EXPECT(CHANGED, BEGIN("b", id));
        EXPECT(CHANGED, REMOVE_MAP("b", id));
    }
    update(&late);
    assert_null(late.maps);
}

TEST(a_history_knows_the_moments_that_it_passed_through)
{
    start("");
    EXPECT(CHANGED, SFS_OP_RUN, .token = 100);
    uint64_t last = state.sequence;
    EXPECT(CHANGED, SFS_OP_RUN, .token = 200);
    assert_true(sfs_state_has_seen(&state, (struct sfs_moment){1, 100, last}));
    assert_true(sfs_state_has_seen(&state, (struct sfs_moment){2, 200, last + 1}));
    assert_false(sfs_state_has_seen(&state, (struct sfs_moment){1, 100, last + 1}));
    assert_false(sfs_state_has_seen(&state, (struct sfs_moment){2, 200, last + 2}));
    assert_false(sfs_state_has_seen(&state, (struct sfs_moment){2, 201, last}));
    assert_false(sfs_state_has_seen(&state, (struct sfs_moment){3, 300, last}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_request_changes_nothing),
        cmocka_unit_test(settings_are_fixed_by_the_first_map),
        cmocka_unit_test(the_first_commit_wins_and_only_its_twin_succeeds_too),
        cmocka_unit_test(a_complete_shuffle_takes_no_new_name_until_one_is_removed),
        cmocka_unit_test(sealing_waits_for_open_failed_and_expected_maps),
        cmocka_unit_test(nothing_commits_after_its_removal),
        cmocka_unit_test(headers_must_agree_and_sizes_must_fit),
        cmocka_unit_test(a_silent_node_loses_its_maps_and_attempts),
        cmocka_unit_test(a_lost_map_is_replaced_only_by_the_same_blocks),
        cmocka_unit_test(a_mirror_that_missed_purged_removals_still_catches_up),
        cmocka_unit_test(a_history_knows_the_moments_that_it_passed_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

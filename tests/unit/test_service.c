/* What the tracker adds to its rules: admission, leases, waiting for closes, and durability. */
#include "support.h"

#include "fakes/requests.h"
#include "fakes/tracker.h"
#include "simulation/clock.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

enum { WRITER = 1, READER = 2, BYSTANDER = 3, NODES, ANSWERED = 0 };

static struct fake_tracker tracker;
static struct sfs_region replies;
static Sfs__Reply *reply; /* the last */
static uint64_t shuffle, version;
static struct {
    uint64_t run, clock;
} heard[NODES];

/* The kind of refusal, ANSWERED, or -1 if there is no reply. */
static int exchange(struct sfs_tracker *interface, Sfs__Request request, Sfs__Reply **answer,
                    struct sfs_region *region, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer sent = {0};
    SFS_AUTO_BUFFER struct sfs_buffer received = {0};
    request.node = request.node ?: WRITER;
    request.shuffle = shuffle;
    sfs_message_pack(&request.base, &sent);
    SFS_TRY(
        interface->call(interface, sfs_buffer_slice(&sent), &received, &(struct sfs_wait){0}, err));
    *answer = sfs_message_unpack(&sfs__reply__descriptor, sfs_buffer_slice(&received), region, err);
    return !*answer ? -1 : (*answer)->refusal ? (int)(*answer)->refusal->kind : ANSWERED;
}

#define ASK(...)                                                                                   \
    exchange(sfs_service_interface(tracker.service), (Sfs__Request){__VA_ARGS__}, &reply,          \
             &replies, &problem)
#define ANSWERS(...) assert_int_equal(ASK(__VA_ARGS__), ANSWERED)
#define REFUSES(KIND, ...) assert_int_equal(ASK(__VA_ARGS__), SFS__REFUSAL_KIND__##KIND)
#define BEGIN(name, id, ...) BEGIN_UNDER(version, name, id, __VA_ARGS__)

static const Sfs__News *beat(uint64_t node)
{
    ANSWERS(HEARTBEAT(.heard_run = heard[node].run, .heard_clock = heard[node].clock),
            .node = node);
    heard[node].run = reply->now->run;
    heard[node].clock = reply->clock;
    return reply->news;
}

/* The first heartbeat brings the revocations, and the second confirms them. */
static void confirm(uint64_t node)
{
    (void)beat(node);
    assert_int_equal(beat(node)->n_revocations, 0);
}

static void beat_for_writer(void)
{
    (void)beat(WRITER);
}

static const struct sfs_shuffle_state *state_of_shuffle(void)
{
    return MADE(fake_tracker_state(&tracker)->shuffles);
}

static Sfs__Presence presence_of(uint64_t node)
{
    return MADE(sfs_state_member(fake_tracker_state(&tracker), node))->presence;
}

/* Three nodes, and a shuffle with the map "a". Only the writer has a lease. */
static int start(void **fixture)
{
    (void)fixture;
    SUCCEEDS(fake_tracker_open(&tracker, &problem));
    memset(heard, 0, sizeof heard);
    shuffle = 0;
    for (uint64_t node = WRITER; node < NODES; node++)
        (void)beat(node);
    ANSWERS(CREATE("job", ""));
    shuffle = reply->summary->id;
    version = reply->summary->settings->version;
    ANSWERS(BEGIN("a", 5));
    ANSWERS(COMMIT("a", 5, 1));
    return 0;
}

static int stop(void **fixture)
{
    (void)fixture;
    SUCCEEDS(fake_tracker_check_recovery(&tracker, &problem));
    fake_tracker_close(&tracker);
    sfs_region_free(&replies);
    return 0;
}

#define IN_CLUSTER(test) cmocka_unit_test_setup_teardown(test, start, stop)

static void beat_for_reader(void)
{
    (void)beat(READER);
}

/* The least of several tries, in this thread's processor time. */
static int64_t cost_of_watching_ns(void)
{
    int64_t least = INT64_MAX;
    for (int try = 0; try < 20; try++) {
        struct timespec before, after;
        assert_int_equal(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before), 0);
        ANSWERS(OPERATION(WATCH, watch, Watch, watch, ), .node = READER);
        ANSWERS(OPERATION(WATCH, watch, Watch, watch, .name = "job"), .node = READER);
        assert_int_equal(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after), 0);
        least = MIN(least,
                    (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec);
    }
    return least;
}

static void add_maps(uint64_t node, uint64_t first, uint64_t end)
{
    for (uint64_t id = first; id < end; id++) {
        char name[32];
        (void)snprintf(name, sizeof name, "m%" PRIu64, id);
        ANSWERS(BEGIN(name, id), .node = node);
        ANSWERS(COMMIT(name, id, 1), .node = node);
        sfs_region_free(&replies);
    }
}

/* The lost maps come last in the order of names, where a search would take longest to find them. */
TEST(watching_costs_no_more_for_many_maps_than_for_few)
{
    enum { FIRST = 100, MANY = 50000, LOST = 100 };
    add_maps(BYSTANDER, FIRST + MANY, FIRST + MANY + LOST);
    fake_tracker_run(&tracker, 2 * (int64_t)FAKE_TIMEOUT_MS, beat_for_reader);
    int64_t for_few = cost_of_watching_ns();
    size_t length = sfs__reply__get_packed_size(reply);
    add_maps(READER, FIRST, FIRST + MANY);
    int64_t for_many = cost_of_watching_ns();
    print_message("two looks take %" PRId64 " ns, and then %" PRId64 "\n", for_few, for_many);
    assert_int_equal(reply->sight->detail->row->counts->committed, 1 + MANY + LOST);
    assert_int_equal(reply->sight->census->lost, 1 + LOST);
    assert_string_equal(reply->sight->detail->lost[1]->map, "m50100");
    assert_in_range(sfs__reply__get_packed_size(reply), 0, length + 100);
    assert_in_range(for_many, 0, 8 * for_few);
}

TEST(a_removal_is_answered_once_every_holder_of_a_lease_has_confirmed)
{
    ANSWERS(LOOK(), .node = READER);
    REFUSES(PENDING, REMOVE_MAP("a"), .id = 9);
    assert_null(reply->summary);
    confirm(WRITER);
    assert_int_equal(beat(BYSTANDER)->n_revocations, 0);
    assert_int_equal(beat(READER)->n_revocations, 1);
    REFUSES(PENDING, REMOVE_MAP("a"), .id = 9);
    REFUSES(PENDING, FIND_MAP("a"), .node = BYSTANDER);
    (void)beat(READER);
    ANSWERS(REMOVE_MAP("a"), .id = 9);
}

TEST(a_confirmation_covers_only_what_the_node_has_heard)
{
    ANSWERS(SEAL);
    REFUSES(PENDING, UNSEAL, .node = READER);
    confirm(WRITER);
    ANSWERS(LOOK(), .node = READER);
    REFUSES(PENDING, REMOVE_MAP("a"), .node = BYSTANDER);
    (void)beat(READER);
    REFUSES(PENDING, REMOVE(), .node = BYSTANDER);
    confirm(BYSTANDER);
    assert_int_equal(beat(READER)->n_revocations, 1);
    REFUSES(PENDING, LOOK());
    (void)beat(READER);
    REFUSES(NO_SHUFFLE, LOOK());
}

TEST(a_holder_that_does_not_answer_is_waited_out_and_told_when_it_returns)
{
    ANSWERS(LOOK(), .node = READER);
    REFUSES(PENDING, REMOVE_MAP("a"), .id = 9);
    fake_tracker_run(&tracker, FAKE_LEASE_MS - 1, beat_for_writer);
    REFUSES(PENDING, REMOVE_MAP("a"), .id = 9);
    pass_time(1);
    ANSWERS(REMOVE_MAP("a"), .id = 9);
    fake_tracker_run(&tracker, SFS_SHUFFLE_LEASE_MS - FAKE_LEASE_MS, beat_for_writer);
    assert_int_equal(presence_of(READER), SFS__PRESENCE__LEFT);
    assert_int_equal(beat(READER)->n_revocations, 1);
}

TEST(a_lease_that_has_run_out_or_was_given_up_delays_nothing)
{
    fake_tracker_run(&tracker, 2 * (int64_t)SFS_SHUFFLE_LEASE_MS, beat_for_writer);
    (void)beat(READER);
    (void)beat(BYSTANDER);
    ANSWERS(LOOK(), .node = READER);
    ANSWERS(LEAVE, .node = READER);
    ANSWERS(REMOVE(), .node = BYSTANDER);
}

TEST(a_name_is_not_used_again_while_a_node_may_show_its_last_shuffle)
{
    REFUSES(PENDING, REMOVE(), .node = READER);
    shuffle = 0;
    REFUSES(PENDING, LOOK(.name = "job"), .node = READER);
    REFUSES(PENDING, CREATE("job", ""), .node = READER, .id = 9);
    ANSWERS(CREATE("other", ""), .node = READER);
    confirm(WRITER);
    ANSWERS(CREATE("job", ""), .node = READER, .id = 9);
    assert_int_equal(reply->summary->committed, 0);
}

TEST(a_commit_revokes_nothing_and_damage_is_told_without_waiting)
{
    ANSWERS(LOOK(), .node = READER);
    ANSWERS(BEGIN("b", 6));
    ANSWERS(COMMIT("b", 6, 1));
    assert_int_equal(beat(READER)->n_revocations, 0);
    ANSWERS(REPORT(damaged, 6));
    assert_int_equal(beat(READER)->n_revocations, 1);
}

TEST(after_a_restart_any_node_may_hold_a_lease)
{
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    REFUSES(PENDING, REMOVE(), .node = BYSTANDER);
    confirm(WRITER);
    confirm(BYSTANDER);
    (void)beat(READER);
    REFUSES(PENDING, REMOVE(), .node = BYSTANDER);
    (void)beat(READER);
    REFUSES(NO_SHUFFLE, REMOVE(), .node = BYSTANDER);
}

TEST(a_look_waits_for_earlier_closes_on_other_nodes)
{
    ANSWERS(BEGIN("b", 6, .commits_on_close = true));
    assert_false(beat(WRITER)->attempts[0]->awaited);
    ANSWERS(LOOK(), .settle = SETTLE(""));
    ANSWERS(FIND_MAP("a"), .settle = SETTLE("a"), .node = READER);
    REFUSES(PENDING, LOOK(), .settle = SETTLE(""), .node = READER);
    Sfs__Settle again = {SFS_IS(settle), .ticket = reply->refusal->ticket};
    assert_true(beat(WRITER)->attempts[0]->awaited);
    ANSWERS(BEGIN("later", 7, .commits_on_close = true));
    REFUSES(PENDING, LOOK(), .settle = &again, .node = READER);
    ANSWERS(COMMIT("b", 6, 1));
    ANSWERS(LOOK(), .settle = &again, .node = READER);
    assert_int_equal(reply->summary->committed, 2);
}

TEST(a_commit_that_was_answered_outlasts_a_power_cut)
{
    ANSWERS(BEGIN("b", 6));
    memory_storage_lose_power(&tracker.memory);
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    assert_true(state_of_shuffle()->maps.count == 1 && !state_of_shuffle()->attempts);
}

TEST(nobody_hears_of_a_commit_that_cannot_be_made_durable)
{
    ANSWERS(BEGIN("b", 6));
    tracker.memory.fails_sync = true;
    ANSWERS(COMMIT("b", 6, 1)); /* by a snapshot */
    assert_int_equal(tracker.memory.durable_length, tracker.memory.changes.length);
    tracker.memory.is_full = true;
    FAILS(ASK(SEAL), EIO);
    FAILS(ASK(LOOK(), .node = READER), EIO);
    tracker.memory.is_full = false;
    ANSWERS(LOOK(), .node = READER);
    assert_true(reply->summary->progress->sealed);
}

TEST(on_a_full_disk_maps_can_still_fail_and_be_removed)
{
    ANSWERS(BEGIN("b", 6));
    tracker.memory.is_full = true;
    REFUSES(NO_SPACE, BEGIN("c", 7));
    REFUSES(NO_SPACE, COMMIT("b", 6, 1));
    ANSWERS(END(6, "no space"));
    REFUSES(PENDING, REMOVE_MAP("a"));
    assert_int_equal(state_of_shuffle()->maps.count, 0);
}

TEST(strangers_and_nodes_that_know_more_are_refused)
{
    Sfs__Moment later = *reply->now;
    ANSWERS(LOOK(), .seen = &later, .cluster = FAKE_CLUSTER);
    later.sequence++;
    REFUSES(FORGETFUL_TRACKER, LIST_ASSIGNED, .seen = &later);
    REFUSES(OTHER_CLUSTER, LIST_ASSIGNED, .cluster = FAKE_CLUSTER + 1);
    REFUSES(NOT_JOINED, LIST_ASSIGNED, .node = 9);
    REFUSES(NOT_JOINED, LIST_ASSIGNED, .incarnation = 9);
    assert_int_equal(reply->answer_case, SFS__REPLY__ANSWER__NOT_SET);
}

TEST(a_copy_of_a_store_takes_over_only_from_a_node_that_has_gone)
{
    REFUSES(PENDING, HEARTBEAT(.home = 2), .incarnation = 2);
    (void)beat(WRITER);
    REFUSES(DUPLICATE_NODE, HEARTBEAT(.home = 2), .incarnation = 2);
    pass_time(FAKE_LEASE_MS);
    ANSWERS(HEARTBEAT(.home = 2), .incarnation = 2);
    ANSWERS(HEARTBEAT(.home = 2), .incarnation = 3);
    REFUSES(NOT_JOINED, LOOK(), .incarnation = 2);
}

TEST(a_silent_node_stays_a_member_only_while_it_holds_maps)
{
    fake_tracker_run(&tracker, FAKE_TIMEOUT_MS, NULL);
    assert_int_equal(presence_of(WRITER), SFS__PRESENCE__ALIVE);
    fake_tracker_run(&tracker, 10 * (int64_t)FAKE_TIMEOUT_MS, NULL);
    assert_int_equal(presence_of(WRITER), SFS__PRESENCE__SILENT);
    assert_int_equal(presence_of(READER), SFS__PRESENCE__LEFT);
    assert_int_equal(state_of_shuffle()->lost, 1);
}

TEST(a_pause_of_the_tracker_is_not_silence_of_its_nodes)
{
    pass_time(2 * (int64_t)FAKE_TIMEOUT_MS);
    fake_tracker_run(&tracker, FAKE_HEARTBEAT_MS, NULL);
    assert_int_equal(presence_of(WRITER), SFS__PRESENCE__ALIVE);
}

TEST(an_attempt_that_a_silent_node_begins_ends_if_it_stays_silent)
{
    fake_tracker_run(&tracker, 2 * (int64_t)FAKE_TIMEOUT_MS, NULL);
    ANSWERS(BEGIN("b", 6, .commits_on_close = true));
    fake_tracker_run(&tracker, 2 * (int64_t)FAKE_TIMEOUT_MS, NULL);
    (void)beat(READER);
    ANSWERS(FIND_MAP("b"), .settle = SETTLE("b"), .node = READER);
    assert_true(reply->found->failed && !reply->found->being_written);
}

static void *begin_patiently(void *outcome)
{
    SFS_AUTO_REGION struct sfs_region region = {0};
    Sfs__Request request = {BEGIN("b", 7), .settle = SETTLE("b"), .node = READER,
                            .patience_ms = 1000};
    Sfs__Reply *answer;
    struct sfs_error err;
    *(int *)outcome =
        exchange(sfs_service_interface(tracker.service), request, &answer, &region, &err);
    return NULL;
}

TEST(a_request_that_is_held_while_its_node_leaves_has_no_effect)
{
    ANSWERS(BEGIN("b", 6, .commits_on_close = true));
    pthread_t thread;
    int outcome;
    assert_int_equal(pthread_create(&thread, NULL, begin_patiently, &outcome), 0);
    while (!beat(WRITER)->attempts[0]->awaited)
        (void)sched_yield();
    ANSWERS(LEAVE, .node = READER);
    ANSWERS(END(6, ""));
    assert_int_equal(pthread_join(thread, NULL), 0);
    SUCCEEDS(fake_tracker_check_recovery(&tracker, &problem));
    assert_int_equal(outcome, SFS__REFUSAL_KIND__NOT_JOINED);
}

TEST(after_its_goodbye_a_node_can_only_repeat_that)
{
    for (uint64_t node = WRITER; node <= READER; node++) {
        ANSWERS(LEAVE, .node = node);
        REFUSES(NOT_JOINED, BEGIN("b", 6), .node = node);
        REFUSES(NOT_JOINED, HEARTBEAT(), .node = node);
        ANSWERS(LEAVE, .node = node);
    }
}

TEST(a_look_goes_on_waiting_for_a_close_when_the_tracker_restarts)
{
    ANSWERS(BEGIN("b", 6, .commits_on_close = true));
    REFUSES(PENDING, LOOK(), .settle = SETTLE(""), .node = READER);
    Sfs__Settle again = {SFS_IS(settle), .ticket = reply->refusal->ticket};
    for (uint64_t attempt = 7; attempt < 20; attempt++)
        ANSWERS(BEGIN("later", attempt));
    sfs_service_close(tracker.service); /* whose snapshot numbers the changes anew */
    tracker.service = NULL;
    SUCCEEDS(fake_tracker_restart(&tracker, &problem));
    for (uint64_t node = WRITER; node < NODES; node++)
        confirm(node);
    REFUSES(PENDING, LOOK(), .settle = &again, .node = READER);
    ANSWERS(COMMIT("b", 6, 1));
    ANSWERS(LOOK(), .settle = &again, .node = READER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(watching_costs_no_more_for_many_maps_than_for_few),
        IN_CLUSTER(a_removal_is_answered_once_every_holder_of_a_lease_has_confirmed),
        IN_CLUSTER(a_confirmation_covers_only_what_the_node_has_heard),
        IN_CLUSTER(a_holder_that_does_not_answer_is_waited_out_and_told_when_it_returns),
        IN_CLUSTER(a_lease_that_has_run_out_or_was_given_up_delays_nothing),
        IN_CLUSTER(a_name_is_not_used_again_while_a_node_may_show_its_last_shuffle),
        IN_CLUSTER(a_commit_revokes_nothing_and_damage_is_told_without_waiting),
        IN_CLUSTER(after_a_restart_any_node_may_hold_a_lease),
        IN_CLUSTER(a_look_waits_for_earlier_closes_on_other_nodes),
        IN_CLUSTER(a_commit_that_was_answered_outlasts_a_power_cut),
        IN_CLUSTER(nobody_hears_of_a_commit_that_cannot_be_made_durable),
        IN_CLUSTER(on_a_full_disk_maps_can_still_fail_and_be_removed),
        IN_CLUSTER(strangers_and_nodes_that_know_more_are_refused),
        IN_CLUSTER(a_copy_of_a_store_takes_over_only_from_a_node_that_has_gone),
        IN_CLUSTER(a_silent_node_stays_a_member_only_while_it_holds_maps),
        IN_CLUSTER(a_pause_of_the_tracker_is_not_silence_of_its_nodes),
        IN_CLUSTER(an_attempt_that_a_silent_node_begins_ends_if_it_stays_silent),
        IN_CLUSTER(a_request_that_is_held_while_its_node_leaves_has_no_effect),
        IN_CLUSTER(after_its_goodbye_a_node_can_only_repeat_that),
        IN_CLUSTER(a_look_goes_on_waiting_for_a_close_when_the_tracker_restarts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

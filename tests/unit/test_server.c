/* The server and its client on loopback, with a tracker whose calls wait for each other. */
#include "support.h"

#include "base/pool.h"
#include "net/remote.h"
#include "net/server.h"

enum { CALLERS = 100, PATIENCE_MS = 20000 };

static struct {
    struct sfs_store_options store_options;
    struct sfs_store *store;
    struct sfs_listener listener;
    struct sfs_keyring *keyring;
    struct sfs_server *server;
    struct sfs_remote remote;
    struct sfs_remote_tracker tracker;
} rig;

static atomic_int calls_arrived, calls_awaited;

static bool await_calls(int count)
{
    struct sfs_wait wait = sfs_wait_for(PATIENCE_MS);
    for (int delay_ms = 0; calls_arrived < count;)
        if (!sfs_wait_back_off(&wait, &delay_ms))
            return false;
    return true;
}

static int echo_when_all_have_called(struct sfs_tracker *tracker, struct sfs_slice request,
                                     struct sfs_buffer *reply, const struct sfs_wait *wait,
                                     struct sfs_error *err)
{
    (void)tracker;
    (void)wait;
    calls_arrived++;
    if (!await_calls(calls_awaited))
        return SFS_FAIL(err, EIO, "the others never came");
    sfs_buffer_add(reply, request);
    return 0;
}

static bool find_peer(void *context, uint64_t node, char address[SFS_ADDRESS_SIZE])
{
    (void)context;
    (void)node;
    memcpy(address, rig.listener.address, SFS_ADDRESS_SIZE);
    return true;
}

static void start(bool thread_per_connection, bool is_tracker, int awaited)
{
    static struct sfs_server_counters counters;
    static struct sfs_tracker tracker = {echo_when_all_have_called};
    calls_arrived = 0;
    calls_awaited = awaited;
    rig.store_options =
        (struct sfs_store_options){.path = ".",
                                   .budget = MADE(sfs_budget_new(16 * SFS_MIB, &problem)),
                                   .memory = MADE(sfs_cache_new(SFS_MIB, NULL, &problem))};
    rig.store = MADE(sfs_store_open(&rig.store_options, &problem));
    rig.keyring = MADE(sfs_keyring_new(&(struct sfs_key_files){0}, "", &problem));
    struct sfs_server_options options = {rig.keyring, thread_per_connection, rig.store,
                                         .counters = &counters};
    if (is_tracker)
        options.trackers[1] = (struct sfs_tracker_route){"/v7/tracker", &tracker};
    SUCCEEDS(sfs_listen("127.0.0.1:0", &rig.listener, &problem));
    rig.server = MADE(sfs_server_start(&options, &rig.listener, &problem));
    rig.remote = (struct sfs_remote){
        .client = MADE(sfs_http_client_new(&(struct sfs_http_options){PATIENCE_MS}, &problem)),
        .find_peer = find_peer};
    sfs_remote_init(&rig.remote);
    rig.tracker =
        (struct sfs_remote_tracker){rig.remote.client, rig.listener.address, "/v7/tracker"};
}

static void stop(void)
{
    sfs_server_stop(SFS_TAKE(rig.server));
    sfs_http_client_free(rig.remote.client);
    sfs_keyring_free(rig.keyring);
    sfs_store_close(rig.store);
    sfs_cache_free(rig.store_options.memory);
    sfs_budget_free(rig.store_options.budget);
}

static atomic_int waits_announced;

static void announce_wait(void)
{
    waits_announced++;
}

static int call(struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
    struct sfs_wait wait = sfs_wait_for(PATIENCE_MS);
    wait.before_waiting = announce_wait;
    SFS_TRY(sfs_remote_tracker_call(&rig.tracker, BYTES("hello"), &reply, &wait, err));
    return sfs_slice_is(sfs_buffer_slice(&reply), "hello") ? 0 : SFS_FAIL(err, EIO, "a wrong echo");
}

struct caller {
    pthread_t thread;
    int result;
};

static void *run_caller(void *caller)
{
    struct sfs_error err;
    ((struct caller *)caller)->result = call(&err);
    return NULL;
}

static void start_callers(struct caller callers[CALLERS])
{
    for (int i = 0; i < CALLERS; i++)
        SUCCEEDS(sfs_thread_start(&callers[i].thread, run_caller, &callers[i], &problem));
}

/* Returns how many got their echo. */
static int join_callers(struct caller callers[CALLERS])
{
    int answered = 0;
    for (int i = 0; i < CALLERS; i++) {
        assert_int_equal(pthread_join(callers[i].thread, NULL), 0);
        answered += callers[i].result == 0;
    }
    return answered;
}

TEST(more_tracker_calls_than_event_threads_can_wait_for_each_other)
{
    for (int thread_per_connection = 0; thread_per_connection < 2; thread_per_connection++) {
        struct caller callers[CALLERS];
        waits_announced = 0;
        start(thread_per_connection, true, CALLERS);
        start_callers(callers);
        assert_int_equal(join_callers(callers), CALLERS);
        assert_int_equal(waits_announced, CALLERS);
        stop();
    }
}

TEST(the_server_stops_while_tracker_calls_are_returning)
{
    struct caller callers[CALLERS];
    start(false, true, CALLERS + 1);
    start_callers(callers);
    assert_true(await_calls(CALLERS));
    calls_arrived++;
    sfs_server_stop(SFS_TAKE(rig.server));
    (void)join_callers(callers);
    FAILS(call(&problem), EIO);
    assert_false(problem.is_final);
    stop();
}

TEST(a_missing_tracker_route_is_final_and_says_why)
{
    for (int is_tracker = 0; is_tracker < 2; is_tracker++) {
        start(false, is_tracker, 0);
        rig.tracker.path = "/v8/tracker";
        FAILS(call(&problem), EIO);
        assert_true(problem.is_final);
        assert_problem_mentions(is_tracker ? "no such route" : "this node is not the tracker");
        stop();
    }
}

TEST(a_refusal_blames_a_piece_only_when_one_is_the_cause)
{
    start(false, false, 0);
    struct sfs_wait wait = sfs_wait_for(PATIENCE_MS);
    struct sfs_piece pieces[] = {{.attempt = 1}, {.attempt = 2}};
    for (uint64_t is_other_node = 0; is_other_node < 2; is_other_node++) {
        struct sfs_block_request request = {rig.store->identity.node + is_other_node,
                                            .pieces = pieces, .count = 2, .wait = &wait,
                                            .culprit = 1};
        FAILS(rig.remote.blocks.run(&rig.remote.blocks, SFS_BLOCKS_MEASURE, &request, &problem),
              EIO);
        assert_false(problem.is_final);
        assert_int_equal(request.culprit, is_other_node ? SFS_UNKNOWN_PIECE : 0);
    }
    stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(more_tracker_calls_than_event_threads_can_wait_for_each_other),
        IN_DIRECTORY(the_server_stops_while_tracker_calls_are_returning),
        IN_DIRECTORY(a_missing_tracker_route_is_final_and_says_why),
        IN_DIRECTORY(a_refusal_blames_a_piece_only_when_one_is_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

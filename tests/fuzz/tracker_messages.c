/* Input: a digit that picks one of the kinds at the end of this file, and what that kind takes. */
#include "support.h"

#include "base/io.h"
#include "base/pool.h"
#include "fakes/node.h"
#include "fakes/recovery.h"
#include "fakes/requests.h"
#include "fakes/tracker.h"
#include "legacy/adapter.h"
#include "legacy/old_log.h"
#include "messages/map_page.h"
#include "node/facts.h"
#include "tracker/log_file.h"

#include <fcntl.h>
#include <zstd.h>

static struct sfs_error problem;

static bool show_problem(void)
{
    (void)fprintf(stderr, "%s\n", problem.message);
    return false;
}

#define SUCCEEDS(call) REQUIRE((call) >= 0 || show_problem())

/* Ids count from 1 for each input, so that a request can name the shuffle that another made. */
static uint64_t last_id;

int next_id(uint64_t *id, struct sfs_error *err) __asm__("__wrap_sfs_random_id");
int next_id(uint64_t *id, struct sfs_error *err)
{
    (void)err;
    *id = ++last_id;
    return 0;
}

void log_nothing(const char *format, ...) __asm__("__wrap_sfs_log");
void log_nothing(const char *format, ...)
{
    (void)format;
}

static bool always(void *context)
{
    (void)context;
    return true;
}

/* No request of a caller who has gone is held or sent again. */
static const struct sfs_wait no_wait = {.cancelled = always};

static struct sfs_slice take_message(struct sfs_slice *input)
{
    struct sfs_cursor in = {*input};
    size_t length = sfs_get_number(&in);
    *input = in.failed ? sfs_slice_of("") : in.rest;
    return take_bytes(input, length);
}

static void send_request(struct sfs_tracker *tracker, struct sfs_slice request,
                         struct sfs_buffer *reply)
{
    SFS_AUTO_FREE char *copy = exact_copy(request);
    reply->length = 0;
    (void)tracker->call(tracker, (struct sfs_slice){copy, request.length}, reply, &no_wait,
                        &problem);
}

/* Each step is a digit, and for the first two a request after its length. No request may leave a
 * state that the tracker cannot start from. */
static void requests(struct sfs_slice input)
{
    enum { PROTOCOL_2, PROTOCOL_1, LEASES_END, NODES_FALL_SILENT, RESTART, DISK_FILLS, STEPS = 8 };
    SFS_AUTO(fake_tracker_close) struct fake_tracker tracker = {0};
    SUCCEEDS(fake_tracker_open(&tracker, &problem));
    SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
    struct sfs_adapter *adapter = NULL;
    while (input.length > 0) {
        REQUIRE(adapter || (adapter = sfs_adapter_new(tracker.service, &problem)));
        switch (take_byte(&input) % STEPS) {
        case PROTOCOL_2:
            send_request(&tracker.interface, take_message(&input), &reply);
            break;
        case PROTOCOL_1:
            send_request(sfs_adapter_interface(adapter), take_message(&input), &reply);
            break;
        case LEASES_END:
            fake_tracker_run(&tracker, FAKE_LEASE_MS, NULL);
            break;
        case NODES_FALL_SILENT:
            fake_tracker_run(&tracker, 4 * (int64_t)FAKE_TIMEOUT_MS, NULL);
            break;
        case RESTART:
            SUCCEEDS(fake_tracker_check_recovery(&tracker, &problem));
            sfs_adapter_free(SFS_TAKE(adapter));
            SUCCEEDS(fake_tracker_restart(&tracker, &problem));
            break;
        case DISK_FILLS:
            tracker.memory.is_full = !tracker.memory.is_full;
            break;
        default:
            sfs_service_tidy(tracker.service);
        }
    }
    sfs_adapter_free(adapter);
    SUCCEEDS(fake_tracker_check_recovery(&tracker, &problem));
}

/* A tracker whose true replies are altered. */
struct liar {
    struct sfs_tracker interface;
    struct fake_tracker tracker;
    struct sfs_slice input;
};

/* For each reply: pairs of a place and a byte for it, and then more fields, which override. */
static int lie(struct sfs_tracker *interface, struct sfs_slice request, struct sfs_buffer *reply,
               const struct sfs_wait *wait, struct sfs_error *err)
{
    struct liar *liar = SFS_CONTAINER(interface, struct liar, interface);
    SFS_TRY(liar->tracker.interface.call(&liar->tracker.interface, request, reply, wait, err));
    for (struct sfs_slice edits = take_message(&liar->input); edits.length > 0;) {
        size_t place = take_byte(&edits) % reply->length;
        reply->bytes[place] = (char)take_byte(&edits);
    }
    sfs_buffer_add(reply, take_message(&liar->input));
    return 0;
}

static void fill(struct fake_tracker *tracker)
{
    enum { WRITER = 9, SHUFFLE = 2, VERSION = 3 };
    Sfs__Request script[] = {
        {HEARTBEAT(.address = "writer:1")},
        {CREATE("job", "partitions=2\nmaps=1")},
        {BEGIN_UNDER(VERSION, "a", 5)},
        {COMMIT_WITH("a", 5, 1, .sizes = SOME_SIZES, .header = HEADER("k\n", 1))}};
    for (Sfs__Request *request = script; request < script + SFS_COUNT(script); request++) {
        SFS_AUTO_BUFFER struct sfs_buffer packed = {0};
        SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
        request->node = WRITER;
        request->shuffle = SHUFFLE;
        sfs_message_pack(&request->base, &packed);
        send_request(&tracker->interface, sfs_buffer_slice(&packed), &reply);
    }
    const struct sfs_shuffle_state *job = fake_tracker_state(tracker)->shuffles;
    REQUIRE(job && job->maps.count == 1);
}

static int check_name(void *context, const char *name, uint64_t id, struct sfs_error *err)
{
    (void)context, (void)id;
    REQUIRE(sfs_check_file_name(name, err) == 0);
    return 0;
}

/* Its names become those of files. */
static void check_roster(const struct sfs_roster *roster)
{
    for (size_t i = 0; i < roster->count; i++) {
        SUCCEEDS(sfs_check_file_name(roster->maps[i].name, &problem));
        REQUIRE(i == 0 || strverscmp(roster->maps[i - 1].name, roster->maps[i].name) < 0);
    }
}

static void read_everything(struct sfs_shuffle *shuffle)
{
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    REQUIRE(summary.partitions > 0 && summary.partitions <= SFS_MAX_PARTITIONS);
    SFS_AUTO_RECIPE struct sfs_recipe *recipe =
        sfs_shuffle_recipe(shuffle, &summary, &no_wait, &problem);
    REQUIRE(!recipe || recipe->settings.partitions > 0);
    SFS_AUTO_BUFFER struct sfs_buffer header = {0};
    (void)sfs_shuffle_header_line(shuffle, &summary, &header, &no_wait, &problem);
    struct sfs_map_facts facts;
    if (sfs_map_recall_leased(shuffle, "a", &facts) ||
        sfs_map_ask(shuffle, "a", true, &facts, &no_wait, &problem) == 0)
        REQUIRE(!facts.committed || facts.map.copy_count - 1 < SFS_MOST_COPIES);
    SFS_AUTO_ROSTER struct sfs_roster *roster =
        sfs_shuffle_roster(shuffle, &summary, &no_wait, &problem);
    if (roster)
        check_roster(roster);
}

static void replies(struct sfs_slice input)
{
    struct liar liar = {{lie}, .input = input};
    SUCCEEDS(fake_tracker_open(&liar.tracker, &problem));
    fill(&liar.tracker);
    struct bare_node node;
    SUCCEEDS(bare_node_open(&node, NULL, &liar.interface, &problem));
    for (int round = 0; round < 3; round++) {
        (void)sfs_heart_beat(&node.heart, &no_wait, &problem);
        (void)sfs_catalog_list(node.catalog, check_name, NULL, &no_wait, &problem);
        SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
            sfs_shuffle_open(node.catalog, "job", &no_wait, &problem);
        if (shuffle)
            read_everything(shuffle);
        free(sfs_membership_list(node.membership, &(size_t){0}, &problem));
    }
    bare_node_close(&node);
    fake_tracker_close(&liar.tracker);
}

/* The columns of each page, after their length and not compressed. */
static void pages(struct sfs_slice input)
{
    struct sfs_roster *roster = sfs_roster_new(0, &problem);
    REQUIRE(roster);
    while (input.length > 0) {
        struct sfs_slice columns = take_message(&input);
        size_t bound = ZSTD_compressBound(columns.length);
        SFS_AUTO_FREE char *page = exact_room(bound);
        size_t length = ZSTD_compress(page, bound, columns.bytes, columns.length, 1);
        REQUIRE(!ZSTD_isError(length));
        if (sfs_page_read((struct sfs_slice){page, length}, roster, &problem) < 0)
            break;
    }
    check_roster(roster);
    sfs_roster_discard(roster);
}

/* The records of a log of format 1, each after its length and without a checksum. What can be read
 * must survive the upgrade. */
static void old_log(struct sfs_slice input)
{
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    char header[SFS_LOG_HEADER_SIZE];
    sfs_log_header_encode(header, 1, sizeof header);
    sfs_buffer_append(&log, header, sizeof header);
    for (uint64_t number = 1; input.length > 0; number++)
        sfs_log_record_encode(&log, number, take_message(&input));
    SFS_AUTO_FD int store = sfs_open(AT_FDCWD, work_directory(), O_RDONLY, &problem);
    SFS_AUTO_FD int fd = sfs_open(store, SFS_LOG_FILE, O_WRONLY | O_CREAT | O_EXCL, &problem);
    SUCCEEDS(sfs_write_all(fd, sfs_buffer_slice(&log), SFS_LOG_FILE, &problem));
    SFS_AUTO(sfs_state_clear) struct sfs_state state = {0};
    if (sfs_old_log_read(store, &state, &problem) > 0)
        SUCCEEDS(check_recovery_from_snapshot(&state, &problem));
    SUCCEEDS(sfs_remove(store, SFS_LOG_FILE, &problem));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const kinds[])(struct sfs_slice) = {requests, replies, pages, old_log};
    struct sfs_slice input = {(const char *)data, size};
    last_id = 0;
    unsigned kind = take_byte(&input) % SFS_COUNT(kinds);
    kinds[kind](input);
    return 0;
}

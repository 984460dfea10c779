/* Drives the real tracker through one shuffle from many nodes, each with the catalog, link and
 * heartbeats that a mount has, and prints what that costs in requests and bytes. The nodes take
 * turns, ask what a mount asks for `> map/NAME` and `cat reduce/R`, and move no data. */
#include "base/io.h"
#include "base/text.h"
#include "node/heartbeat.h"
#include "node/registration.h"
#include "node/shuffles.h"
#include "node/totals.h"
#include "simulation/clock.h"
#include "tracker/journal.h"
#include "tracker/log_file.h"
#include "tracker/service.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define NODE_MEMORY (256 * SFS_MIB)
enum { CLUSTER = 1, TIMEOUT_MS = 30000, MOST_NODES = 65536 };
enum { BLOCK_BYTES = 100000, BLOCK_RECORDS = 1000 };
enum { MAPS_PER_SECOND = 1000 };

enum phase { JOINING, MAPPING, READING, HEARTBEATS, LATECOMER, PHASES };
static const char *const phase_names[PHASES] = {"joining", "mapping", "reading", "heartbeats",
                                                "latecomer"};

struct traffic {
    uint64_t requests, request_bytes, reply_bytes, largest_reply, pages;
};

struct node {
    struct sfs_runtime *runtime;
    struct sfs_membership *membership;
    struct sfs_link *link;
    struct sfs_catalog *catalog;
    struct sfs_attempts attempts;
    struct sfs_heart heart;
    char address[32];
};

struct simulation {
    uint64_t node_count, map_count, partition_count;
    int folder_fd;
    struct sfs_budget *budget;
    struct sfs_service *service;
    struct sfs_tracker wire; /* which counts */
    struct node *nodes;
    struct sfs_written written;
    enum phase phase;
    struct traffic traffic[PHASES];
    uint64_t largest_log, compacted_log, state_bytes;
};

/* There is one thread, so nothing could end a wait: the tracker is given no time to hold any. */
static int carry(struct sfs_tracker *wire, struct sfs_slice packed, struct sfs_buffer *out,
                 const struct sfs_wait *wait, struct sfs_error *err)
{
    struct simulation *sim = SFS_CONTAINER(wire, struct simulation, wire);
    SFS_AUTO_REGION struct sfs_region region = {0};
    Sfs__Request *request = sfs_message_unpack(&sfs__request__descriptor, packed, &region, err);
    if (!request)
        return -1;
    request->patience_ms = 0;
    Sfs__Reply reply;
    SFS_TRY(sfs_service_answer(sim->service, request, &reply, &region, wait, err));
    sfs_message_pack(&reply.base, out);
    struct traffic *traffic = &sim->traffic[sim->phase];
    traffic->requests++;
    traffic->request_bytes += packed.length;
    traffic->reply_bytes += out->length;
    traffic->largest_reply = MAX(traffic->largest_reply, out->length);
    traffic->pages += reply.answer_case == SFS__REPLY__ANSWER_PAGE;
    return sfs_buffer_check(out, err);
}

static int start_tracker(struct simulation *sim, bool is_new, struct sfs_error *err)
{
    struct sfs_service_options options = {sfs_journal_new(sim->folder_fd, false, err), is_new,
                                          CLUSTER, TIMEOUT_MS, sim->budget};
    return options.storage && (sim->service = sfs_service_open(&options, err)) ? 0 : -1;
}

static int start_node(struct simulation *sim, uint64_t number, struct sfs_error *err)
{
    struct node *node = &sim->nodes[number];
    struct sfs_runtime_options options = {
        .id = sfs_mix(number) >> 1, .memory = NODE_MEMORY, .timeout_ms = TIMEOUT_MS};
    (void)snprintf(node->address, sizeof node->address, "worker%" PRIu64 ":7300", number);
    if (!(node->runtime = sfs_runtime_new(&options, err)) ||
        !(node->membership = sfs_membership_new(err)) ||
        !(node->link = sfs_link_new(node->runtime, node->membership, &sim->wire, true, err)) ||
        !(node->catalog = sfs_catalog_new(node->runtime, node->membership, node->link, err)))
        return -1;
    node->heart = (struct sfs_heart){node->catalog, &node->attempts, node->address};
    return sfs_attempts_init(&node->attempts, node->runtime, node->link, err);
}

static int beat_all(struct simulation *sim, enum phase phase, struct sfs_error *err)
{
    sim->phase = phase;
    for (uint64_t i = 0; i < sim->node_count; i++) {
        struct sfs_wait wait = sfs_wait_for(TIMEOUT_MS);
        SFS_TRY(sfs_heart_beat(&sim->nodes[i].heart, &wait, err));
    }
    return 0;
}

static int create(struct simulation *sim, struct sfs_error *err)
{
    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    for (uint32_t i = 0; i < sim->partition_count; i++)
        SFS_TRY(sfs_sizes_add(&sizes, (struct sfs_block_size){i, BLOCK_BYTES, BLOCK_RECORDS}, err));
    sfs_sizes_encode(&sizes, &sim->written.sizes);
    SFS_TRY(sfs_buffer_check(&sim->written.sizes, err));
    char settings[128];
    (void)snprintf(settings, sizeof settings,
                   "partitions=%" PRIu64 "\nmaps=%" PRIu64 "\nsync=false", sim->partition_count,
                   sim->map_count);
    struct sfs_wait wait = sfs_wait_for(TIMEOUT_MS);
    sim->phase = MAPPING;
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
        sfs_shuffle_create(sim->nodes->catalog, "job", sfs_slice_of(settings),
                           (struct sfs_owner){0}, false, &wait, err);
    return shuffle ? 0 : -1;
}

/* Tasks land on nodes at random, as a scheduler would place them. */
static int write_map(struct simulation *sim, uint64_t number, struct sfs_error *err)
{
    struct node *node = &sim->nodes[sfs_mix(number) % sim->node_count];
    struct sfs_wait wait = sfs_wait_for(TIMEOUT_MS);
    char name[SFS_NAME_SIZE];
    (void)snprintf(name, sizeof name, "part-%05" PRIu64 ".csv", number);
    sim->phase = MAPPING;
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
        sfs_shuffle_open(node->catalog, "job", &wait, err);
    if (!shuffle)
        return -1;
    struct sfs_map_facts facts;
    struct sfs_verdict verdict;
    Sfs__Begin begin = {SFS_IS(begin), .map = name, .attempt = ++node->attempts.last_id,
                        .settings_version = sfs_shuffle_summary(shuffle).settings_version,
                        .commits_on_close = true};
    sim->written.digest = (struct sfs_digest){{sfs_mix(number), sfs_mix(~number)}};
    SFS_TRY(sfs_map_ask(shuffle, name, true, &facts, &wait, err));
    SFS_TRY(sfs_register_attempt(shuffle, begin, &verdict, &wait, err));
    return sfs_register_commit(shuffle, (struct sfs_commit){name, begin.attempt, 0, &sim->written},
                               &verdict, &wait, err);
}

static int measure_log(const struct simulation *sim, uint64_t *size, struct sfs_error *err)
{
    struct stat status;
    if (fstatat(sim->folder_fd, SFS_LOG_FILE, &status, 0) < 0)
        return SFS_FAIL_ERRNO(err, "cannot examine %s", SFS_LOG_FILE);
    *size = MAX(*size, (uint64_t)status.st_size);
    return 0;
}

static int write_maps(struct simulation *sim, struct sfs_error *err)
{
    for (uint64_t number = 0; number < sim->map_count; number++) {
        SFS_TRY(write_map(sim, number, err));
        pass_time(1000 / MAPS_PER_SECOND);
        if ((number + 1) % MAPS_PER_SECOND != 0 && number + 1 < sim->map_count)
            continue;
        SFS_TRY(measure_log(sim, &sim->largest_log, err));
        sfs_service_tidy(sim->service);
        SFS_TRY(beat_all(sim, HEARTBEATS, err));
    }
    return 0;
}

static int read_partition(const struct simulation *sim, struct node *node, uint32_t partition,
                          struct sfs_error *err)
{
    struct sfs_wait wait = sfs_wait_for(TIMEOUT_MS);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
        sfs_shuffle_open(node->catalog, "job", &wait, err);
    if (!shuffle || sfs_shuffle_settle_partitions(&node->attempts, shuffle, &wait, err) < 0)
        return -1;
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    SFS_AUTO_TOTALS struct sfs_totals *totals = sfs_totals_get(NULL, shuffle, true, &wait, err);
    SFS_AUTO_ROSTER struct sfs_roster *roster =
        totals ? sfs_shuffle_roster(shuffle, &summary, &wait, err) : NULL;
    if (!roster)
        return -1;
    if (!summary.complete || roster->count != sim->map_count ||
        sfs_totals_bytes(totals, partition) != sim->map_count * BLOCK_BYTES)
        return SFS_FAIL(err, EIO, "a reader was not told of all that was committed");
    return 0;
}

/* A node's roster is dropped once it has read its share, since all are in this one process. */
static int read_partitions(struct simulation *sim, struct sfs_error *err)
{
    sim->phase = READING;
    for (uint64_t number = 0; number < sim->node_count; number++) {
        struct node *node = &sim->nodes[number];
        for (uint64_t i = number; i < sim->partition_count; i += sim->node_count) {
            if (i / sim->node_count % 100 == 0)
                SFS_TRY(sfs_heart_beat(&node->heart, &(struct sfs_wait){INT64_MAX}, err));
            SFS_TRY(read_partition(sim, node, (uint32_t)i, err));
        }
        struct sfs_wait wait = sfs_wait_for(TIMEOUT_MS);
        SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
            sfs_shuffle_open(node->catalog, "job", &wait, err);
        if (!shuffle)
            return -1;
        sfs_cache_drop_all(node->runtime->memory, sfs_shuffle_id(shuffle), 0);
    }
    return 0;
}

static int restart_tracker(struct simulation *sim, struct sfs_error *err)
{
    sfs_service_close(SFS_TAKE(sim->service));
    SFS_TRY(measure_log(sim, &sim->compacted_log, err));
    SFS_TRY(start_tracker(sim, false, err));
    sim->state_bytes = sfs_service_count(sim->service).state_bytes;
    return beat_all(sim, JOINING, err) ?: beat_all(sim, JOINING, err);
}

static int run(struct simulation *sim, const char *folder, struct sfs_error *err)
{
    if (mkdir(folder, 0700) < 0)
        return SFS_FAIL_ERRNO(err, "cannot make %s", folder);
    SFS_TRY(sim->folder_fd = sfs_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, err));
    if (!(sim->nodes = sfs_calloc(sim->node_count + 1, sizeof *sim->nodes, err)) ||
        !(sim->budget = sfs_budget_new(SFS_GIB, err)) || start_tracker(sim, true, err) < 0)
        return -1;
    for (uint64_t number = 0; number <= sim->node_count; number++)
        SFS_TRY(start_node(sim, number, err));
    /* In the second round each hears of those that joined after it. */
    SFS_TRY(beat_all(sim, JOINING, err) ?: beat_all(sim, JOINING, err));
    SFS_TRY(create(sim, err));
    SFS_TRY(write_maps(sim, err));
    SFS_TRY(read_partitions(sim, err));
    SFS_TRY(restart_tracker(sim, err));
    struct node *latecomer = &sim->nodes[sim->node_count];
    struct sfs_wait wait = sfs_wait_for(TIMEOUT_MS);
    sim->phase = LATECOMER;
    return sfs_heart_beat(&latecomer->heart, &wait, err) ?: read_partition(sim, latecomer, 0, err);
}

static void print_row(const char *name, const struct traffic *traffic, struct sfs_buffer *out)
{
    sfs_buffer_printf(
        out, "%-15s %14" PRIu64 " %14" PRIu64 " %14" PRIu64 " %14" PRIu64 " %14" PRIu64 "\n", name,
        traffic->requests, traffic->request_bytes, traffic->reply_bytes, traffic->largest_reply,
        traffic->pages);
}

static int report(const struct simulation *sim, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    sfs_buffer_printf(&out,
                      "state in memory %14" PRIu64 "\nlog, compacted  %14" PRIu64
                      "\nlog, at most    %14" PRIu64 "\n\n%-15s %14s %14s %14s %14s %14s\n",
                      sim->state_bytes, sim->compacted_log, sim->largest_log, "phase", "requests",
                      "request bytes", "reply bytes", "largest reply", "pages of maps");
    struct traffic all = {0};
    for (int phase = 0; phase < PHASES; phase++) {
        const struct traffic *each = &sim->traffic[phase];
        print_row(phase_names[phase], each, &out);
        all =
            (struct traffic){all.requests + each->requests, all.request_bytes + each->request_bytes,
                             all.reply_bytes + each->reply_bytes,
                             MAX(all.largest_reply, each->largest_reply), all.pages + each->pages};
    }
    print_row("in all", &all, &out);
    SFS_TRY(sfs_buffer_check(&out, err));
    return sfs_write_all(STDOUT_FILENO, sfs_buffer_slice(&out), "the report", err);
}

static void free_simulation(struct simulation *sim)
{
    for (struct node *node = sim->nodes; node && node <= sim->nodes + sim->node_count; node++) {
        sfs_heart_clear(&node->heart);
        sfs_catalog_free(node->catalog);
        sfs_link_free(node->link);
        sfs_membership_free(node->membership);
        sfs_runtime_free(node->runtime);
    }
    free(sim->nodes);
    sfs_service_close(sim->service);
    sfs_budget_free(sim->budget);
    sfs_scope_close(&sim->folder_fd);
    sfs_buffer_free(&sim->written.sizes);
}

static bool parse(const char *word, uint64_t most, uint64_t *count)
{
    return sfs_parse_count(sfs_slice_of(word), count) && *count > 0 && *count <= most;
}

int main(int argc, char **argv)
{
    SFS_AUTO(free_simulation) struct simulation sim = {.folder_fd = -1, .wire.call = carry};
    if (argc != 5 || !parse(argv[2], MOST_NODES, &sim.node_count) ||
        !parse(argv[3], SFS_MAX_MAPS, &sim.map_count) ||
        !parse(argv[4], SFS_MAX_PARTITIONS, &sim.partition_count)) {
        (void)fputs("usage: simulate-tracker NEW_FOLDER NODES MAPS PARTITIONS\n", stderr);
        return 2;
    }
    struct sfs_error err;
    if (run(&sim, argv[1], &err) == 0 && report(&sim, &err) == 0)
        return 0;
    (void)fprintf(stderr, "simulate-tracker: %s\n", err.message);
    return 1;
}

/* Drives the real tracker through one shuffle as if from many nodes, and prints what that costs in
 * requests and bytes. Nodes take turns and all are busy at once, so each hears of every map. */
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "model/settings.h"
#include "tracker/journal.h"
#include "tracker/local.h"

#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>

enum { CLUSTER = 1, TIMEOUT_MS = 30000, MOST_NODES = 65536 };
enum { BLOCK_BYTES = 100000, BLOCK_RECORDS = 1000 };
/* The daemon tidies once a second, so this stands for a thousand commits a second. */
enum { MAPS_BETWEEN_TIDIES = 1000 };

enum phase { JOINING, MAPPING, READING, HEARTBEATS, LATECOMER, PHASES };
static const char *const phase_names[PHASES] = {"joining", "mapping", "reading", "heartbeats",
                                                "latecomer"};

struct traffic {
    uint64_t requests, request_bytes, reply_bytes, largest_reply;
};

struct simulation {
    uint64_t node_count, map_count, partition_count;
    int folder_fd;
    struct sfs_local_tracker *tracker;
    struct sfs_request *nodes;  /* what each would say that it knows; the last is the latecomer */
    struct sfs_members members; /* one copy serves all, since replies come in order */
    uint64_t shuffle, settings_version;
    struct sfs_buffer sent, received;
    struct sfs_reply reply; /* the latest */
    struct traffic traffic[PHASES];
    uint64_t largest_log, compacted_log, state_bytes;
};

static uint64_t id_of(uint64_t seed)
{
    return sfs_mix(seed) >> 1;
}

static int absorb(struct simulation *sim, struct sfs_request *node, struct sfs_error *err)
{
    const struct sfs_reply *reply = &sim->reply;
    SFS_TRY(sfs_members_merge(&sim->members, reply->members, err));
    node->cluster = reply->cluster;
    node->seen = reply->now;
    node->members_version = sim->members.version;
    if (!reply->shuffle)
        return 0;
    node->known.shuffle = reply->shuffle;
    node->known.run = reply->now.run;
    node->known.totals_version = reply->totals_version;
    if (reply->changes.length > 0) {
        struct sfs_cursor in = {reply->changes};
        (void)sfs_get_number(&in); /* the version that they follow */
        node->known.version = sfs_get_number(&in);
    }
    return 0;
}

static int ask(struct simulation *sim, enum phase phase, uint64_t index, struct sfs_command command,
               struct sfs_error *err)
{
    struct sfs_request *node = &sim->nodes[index];
    node->command = command;
    node->command.node = id_of(index);
    node->command.shuffle = sim->shuffle;
    node->known.wants_totals = phase == READING || phase == LATECOMER;
    sim->sent.length = sim->received.length = 0;
    sfs_request_encode(node, &sim->sent);
    SFS_TRY(sfs_buffer_check(&sim->sent, err));
    struct sfs_tracker *tracker = sfs_local_tracker_interface(sim->tracker);
    struct sfs_wait wait = sfs_wait_for(TIMEOUT_MS);
    SFS_TRY(tracker->call(tracker, sfs_buffer_slice(&sim->sent), &sim->received, &wait, err));
    SFS_TRY(sfs_reply_decode(sfs_buffer_slice(&sim->received), &sim->reply, err));
    if (sim->reply.refusal.code)
        return SFS_FAIL(err, sim->reply.refusal.code, "%s", sim->reply.refusal.message);

    struct traffic *traffic = &sim->traffic[phase];
    traffic->requests++;
    traffic->request_bytes += sim->sent.length + SFS_CHECKSUM_SIZE;
    traffic->reply_bytes += sim->received.length + SFS_CHECKSUM_SIZE;
    traffic->largest_reply = MAX(traffic->largest_reply, sim->received.length + SFS_CHECKSUM_SIZE);
    return absorb(sim, node, err);
}

static int beat_all(struct simulation *sim, enum phase phase, struct sfs_error *err)
{
    for (uint64_t node = 0; node < sim->node_count; node++) {
        char address[SFS_ADDRESS_SIZE];
        (void)snprintf(address, sizeof address, "worker-%04" PRIu64 ":7300", node);
        struct sfs_command beat = {.operation = SFS_OP_HEARTBEAT, .text = sfs_slice_of(address)};
        SFS_TRY(ask(sim, phase, node, beat, err));
    }
    return 0;
}

static int create(struct simulation *sim, struct sfs_error *err)
{
    char text[128];
    (void)snprintf(text, sizeof text, "partitions=%" PRIu64 "\nmaps=%" PRIu64 "\nsync=false\n",
                   sim->partition_count, sim->map_count);
    struct sfs_command command = {
        .operation = SFS_OP_CREATE, .token = 1, .name = "job", .text = sfs_slice_of(text)};
    SFS_TRY(ask(sim, MAPPING, 0, command, err));
    sim->shuffle = sim->reply.shuffle;
    sim->settings_version = sim->nodes[0].known.version;
    return 0;
}

static int measure_log(const struct simulation *sim, uint64_t *size, struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(sim->folder_fd, SFS_JOURNAL_FILE, O_RDONLY, err);
    return fd < 0 ? -1 : sfs_file_size(fd, SFS_JOURNAL_FILE, size, err);
}

static int commit(struct simulation *sim, uint64_t map, struct sfs_slice sizes,
                  struct sfs_error *err)
{
    struct sfs_command command = {.operation = SFS_OP_BEGIN,
                                  .token = id_of(MOST_NODES + 1 + map),
                                  .number = sim->settings_version};
    (void)snprintf(command.name, sizeof command.name, "part-%06" PRIu64, map);
    SFS_TRY(ask(sim, MAPPING, map % sim->node_count, command, err));
    command.operation = SFS_OP_COMMIT;
    command.number = 0;
    command.digest = (struct sfs_digest){{sfs_mix(command.token), sfs_mix(~command.token)}};
    command.data = sizes;
    return ask(sim, MAPPING, map % sim->node_count, command, err);
}

static int commit_all(struct simulation *sim, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer sizes = {0};
    SFS_AUTO_SIZES struct sfs_sizes blocks = {0};
    for (uint32_t partition = 0; partition < sim->partition_count; partition++)
        SFS_TRY(sfs_sizes_add(&blocks,
                              (struct sfs_block_size){partition, BLOCK_BYTES, BLOCK_RECORDS}, err));
    sfs_sizes_encode(&blocks, &sizes);
    SFS_TRY(sfs_buffer_check(&sizes, err));
    for (uint64_t map = 0; map < sim->map_count; map++) {
        SFS_TRY(commit(sim, map, sfs_buffer_slice(&sizes), err));
        if ((map + 1) % MAPS_BETWEEN_TIDIES != 0 && map + 1 < sim->map_count)
            continue;
        uint64_t size;
        SFS_TRY(measure_log(sim, &size, err));
        sim->largest_log = MAX(sim->largest_log, size);
        sfs_local_tracker_tidy(sim->tracker);
    }
    return 0;
}

static uint64_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static int restart(struct simulation *sim, struct sfs_error *err)
{
    sfs_local_tracker_close(SFS_TAKE(sim->tracker));
    SFS_TRY(measure_log(sim, &sim->compacted_log, err));
    uint64_t before = heap_in_use();
    sim->tracker = sfs_local_tracker_open(sim->folder_fd, CLUSTER, false, TIMEOUT_MS, err);
    sim->state_bytes = heap_in_use() - before;
    return sim->tracker ? 0 : -1;
}

/* The latest reply must be the whole shuffle. */
static int verify(const struct simulation *sim, struct sfs_error *err)
{
    SFS_AUTO(sfs_shuffle_clear) struct sfs_shuffle_state mirror = {0};
    SFS_AUTO_SIZES struct sfs_sizes totals = {0};
    SFS_TRY(sfs_shuffle_merge(&mirror, sim->reply.changes, true, err));
    SFS_TRY(sfs_sizes_decode(sim->reply.totals, sim->partition_count, &totals, err));
    if (!sfs_shuffle_is_complete(&mirror) || HASH_COUNT(mirror.maps) != sim->map_count ||
        sfs_sizes_bytes(&totals, 0, (uint32_t)sim->partition_count) !=
            sim->map_count * sim->partition_count * BLOCK_BYTES)
        return SFS_FAIL(err, EIO, "the restarted tracker does not have all that was committed");
    return 0;
}

static int run(struct simulation *sim, const char *folder, struct sfs_error *err)
{
    const struct sfs_command look = {.operation = SFS_OP_LOOK};
    if (mkdir(folder, 0700) < 0)
        return SFS_FAIL_ERRNO(err, "cannot make %s", folder);
    SFS_TRY(sim->folder_fd = sfs_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, err));
    if (!(sim->nodes = sfs_calloc(sim->node_count + 1, sizeof *sim->nodes, err)) ||
        !(sim->tracker = sfs_local_tracker_open(sim->folder_fd, CLUSTER, true, TIMEOUT_MS, err)))
        return -1;
    /* In the second round each hears of those that joined after it. */
    SFS_TRY(beat_all(sim, JOINING, err));
    SFS_TRY(beat_all(sim, JOINING, err));
    SFS_TRY(create(sim, err));
    SFS_TRY(commit_all(sim, err));
    for (uint64_t partition = 0; partition < sim->partition_count; partition++)
        SFS_TRY(ask(sim, READING, partition % sim->node_count, look, err));
    SFS_TRY(beat_all(sim, HEARTBEATS, err));
    SFS_TRY(restart(sim, err));
    SFS_TRY(ask(sim, LATECOMER, sim->node_count, look, err));
    return verify(sim, err);
}

static int report(const struct simulation *sim, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    sfs_buffer_printf(&out,
                      "state in memory %14" PRIu64 "\nlog, compacted  %14" PRIu64
                      "\nlog, at most    %14" PRIu64 "\n\n%-15s %14s %14s %14s %14s\n",
                      sim->state_bytes, sim->compacted_log, sim->largest_log, "phase", "requests",
                      "request bytes", "reply bytes", "largest reply");
    for (int phase = 0; phase < PHASES; phase++) {
        const struct traffic *traffic = &sim->traffic[phase];
        sfs_buffer_printf(&out, "%-15s %14" PRIu64 " %14" PRIu64 " %14" PRIu64 " %14" PRIu64 "\n",
                          phase_names[phase], traffic->requests, traffic->request_bytes,
                          traffic->reply_bytes, traffic->largest_reply);
    }
    SFS_TRY(sfs_buffer_check(&out, err));
    return sfs_write_all(STDOUT_FILENO, sfs_buffer_slice(&out), "the report", err);
}

static void free_simulation(struct simulation *sim)
{
    sfs_local_tracker_close(sim->tracker);
    sfs_scope_close(&sim->folder_fd);
    sfs_members_clear(&sim->members);
    sfs_buffer_free(&sim->sent);
    sfs_buffer_free(&sim->received);
    free(sim->nodes);
}

static bool parse(const char *word, uint64_t most, uint64_t *count)
{
    return sfs_parse_count(sfs_slice_of(word), count) && *count > 0 && *count <= most;
}

int main(int argc, char **argv)
{
    SFS_AUTO(free_simulation) struct simulation sim = {.folder_fd = -1};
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

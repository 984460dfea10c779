#include "node/internal.h"

#include "model/plugins.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>

enum { MOST_WAITING_THREADS = 4096 };
#define LARGEST_DEFAULT_CACHE (4 * SFS_GIB)

struct sfs_wait sfs_node_wait(const struct sfs_node *node)
{
    return sfs_wait_for(node->reading.timeout_ms);
}

struct sfs_wait sfs_node_wait_again(const struct sfs_node *node, const struct sfs_wait *caller)
{
    return sfs_wait_renewed(caller, node->reading.timeout_ms);
}

int sfs_node_store_fd(const struct sfs_node *node)
{
    return node->store->root_fd;
}

struct sfs_budget *sfs_node_budget(const struct sfs_node *node)
{
    return node->reading.budget;
}

/* At once, so that `status` names the map by the time that the read fails. */
static void report_damage(void *context, uint64_t shuffle, uint64_t attempt)
{
    struct sfs_error ignored;
    SFS_AUTO_JOB struct sfs_job *job = sfs_job_by_id(context, shuffle, false, &ignored);
    struct sfs_wait wait = sfs_brief_wait(NULL);
    struct sfs_command command = {.operation = SFS_OP_DAMAGED, .token = attempt};
    if (job && sfs_job_command(job, command, &wait, &ignored) < 0)
        sfs_job_request_reconciling(job);
}

static int find_map(void *context, const char *shuffle, const char *map,
                    struct sfs_map_place *place, struct sfs_error *err)
{
    struct sfs_node *node = context;
    struct sfs_wait wait = sfs_brief_wait(NULL);
    SFS_AUTO_JOB struct sfs_job *job = sfs_job_open(node, shuffle, &wait, err);
    if (!job)
        return -1;
    struct sfs_name_state state = sfs_job_name_state(job, map);
    if (!state.committed)
        return SFS_FAIL(err, ENOENT, "no map '%s' has committed", map);
    struct sfs_piece piece = sfs_piece_of(&state.map, 0);
    SFS_TRY(job->origin.locate(&job->origin, &piece, err));
    *place = (struct sfs_map_place){job->id, piece.attempt, sfs_job_summary(job).partitions, ""};
    if (piece.node != node->reading.self && !sfs_node_find_peer(node, piece.node, place->elsewhere))
        return SFS_FAIL(err, EIO, "the node of map '%s' is silent", map);
    return 0;
}

static int open_store(struct sfs_node *node, struct sfs_error *err)
{
    const struct sfs_node_options *options = node->options;
    struct sfs_read_context *reading = &node->reading;
    size_t memory = sfs_node_options_budget(options);
    if (!(reading->budget = sfs_budget_new(memory, err)) ||
        !(reading->memory =
              sfs_cache_new(MAX(memory - memory / 4, 8 * SFS_MIB), reading->budget, err)))
        return -1;
    struct sfs_store_options store = {options->store,  false,         reading->budget,
                                      reading->memory, report_damage, node};
    if (!(node->store = sfs_store_open(&store, err)))
        return -1;
    struct statvfs disk;
    if (fstatvfs(node->store->root_fd, &disk) < 0)
        return SFS_FAIL_ERRNO(err, "cannot examine the disk of %s", options->store);
    size_t cache_size =
        options->cache_size ?: MIN(disk.f_bavail * disk.f_frsize / 4, LARGEST_DEFAULT_CACHE);
    reading->self = node->store->identity.node;
    reading->local = &node->store->source;
    reading->scratch_fd = node->store->scratch_fd;
    node->cluster = node->store->identity.cluster;
    node->seen = node->store->identity.seen;
    bool made = (reading->disk = sfs_cache_new(cache_size, NULL, err)) &&
                (reading->workers = sfs_pool_new(sfs_core_count(), err)) &&
                (reading->waiters = sfs_pool_new(MOST_WAITING_THREADS, err));
    return made ? 0 : -1;
}

/* A node told to join its own address is the tracker, so one command line serves every host. */
static bool is_tracker(const struct sfs_node *node)
{
    const struct sfs_node_options *options = node->options;
    return !options->join || strcmp(options->join, node->address) == 0 ||
           (options->listen && strcmp(options->join, options->listen) == 0);
}

static int open_tracker(struct sfs_node *node, struct sfs_error *err)
{
    const struct sfs_node_options *options = node->options;
    if (options->listen || options->join) {
        node->remote.client = sfs_http_client_new(&node->access, node->reading.timeout_ms, err);
        if (!node->remote.client)
            return -1;
    }
    node->tracker = &node->remote.tracker;
    if (!is_tracker(node))
        return 0;
    uint64_t self = node->reading.self;
    if (node->cluster && node->cluster != self)
        return SFS_FAIL(err, EXDEV,
                        "the store %s belongs to the cluster %016" PRIx64
                        "; give --join with its tracker, or use a new store",
                        options->store, node->cluster);
    node->local_tracker = sfs_local_tracker_open(node->store->root_fd, self, !node->cluster,
                                                 node->reading.timeout_ms, err);
    if (!node->local_tracker)
        return SFS_FAIL_WITHIN(err, "cannot open the store %s", options->store);
    node->tracker = sfs_local_tracker_interface(node->local_tracker);
    return 0;
}

static int start(struct sfs_node *node, struct sfs_error *err)
{
    const struct sfs_node_options *options = node->options;
    SFS_TRY(sfs_node_options_check(options, err));
    for (size_t i = 0; i < SFS_MOST_PLUGINS && options->plugins[i]; i++)
        SFS_TRY(sfs_plugins_load(options->plugins[i], err));
    uint64_t first_attempt;
    SFS_TRY(sfs_random_id(&first_attempt, err));
    node->next_attempt = first_attempt;
    SFS_TRY(open_store(node, err));

    struct sfs_listener listener = {.fd = -1};
    if (options->listen)
        SFS_TRY(sfs_listen(options->listen, &listener, err));
    SFS_AUTO_FD int listening = listener.fd;
    (void)snprintf(node->address, sizeof node->address, "%s",
                   options->advertise ?: listener.address);
    SFS_TRY(open_tracker(node, err));
    struct sfs_server_options server = {.access = &node->access,
                                        .thread_per_connection = options->thread_per_connection,
                                        .store = node->store,
                                        .find_map = find_map,
                                        .print_metrics = sfs_node_print_metrics,
                                        .context = node,
                                        .counters = &node->served};
    if (node->local_tracker)
        server.trackers[0] = (struct sfs_tracker_route){SFS_PATH_TRACKER, node->tracker};
    if (sfs_take_fd(&listening) >= 0 && !(node->server = sfs_server_start(&server, &listener, err)))
        return -1;
    return sfs_upkeep_start(node, err);
}

struct sfs_node *sfs_node_start(const struct sfs_node_options *options, struct sfs_error *err)
{
    struct sfs_node *node = sfs_calloc(1, sizeof *node, err);
    if (!node)
        return NULL;
    *node = (struct sfs_node){
        .options = options,
        .access = {options->secret_file, options->tls_cert, options->tls_key, options->tls_ca},
        .reading = {.remote = &node->remote.blocks,
                    .max_in_flight = options->max_in_flight,
                    .max_peers = options->max_peers,
                    .timeout_ms = (int64_t)options->timeout_ms,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .changed = PTHREAD_COND_INITIALIZER},
        .remote = {.tracker_address = options->join,
                   .tracker_path = SFS_PATH_TRACKER,
                   .find_peer = sfs_node_find_peer,
                   .context = node},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER};
    sfs_remote_init(&node->remote);
    if (start(node, err) == 0)
        return node;
    sfs_node_stop(node);
    return NULL;
}

void sfs_node_stop(struct sfs_node *node)
{
    if (!node)
        return;
    struct sfs_read_context *reading = &node->reading;
    sfs_upkeep_stop(node);
    sfs_server_stop(node->server);
    while (node->jobs) {
        SFS_AUTO_JOB struct sfs_job *job = sfs_job_retain(node->jobs);
        sfs_job_retire(job);
    }
    sfs_pool_free(reading->waiters);
    sfs_pool_free(reading->workers);
    sfs_local_tracker_close(node->local_tracker);
    sfs_http_client_free(node->remote.client);
    sfs_cache_free(reading->disk);
    sfs_cache_free(reading->memory);
    sfs_store_close(node->store);
    sfs_budget_free(reading->budget);
    sfs_members_clear(&node->members);
    free(node);
}

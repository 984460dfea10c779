#include "node/node.h"

#include "base/log.h"
#include "bucket/objects.h"
#include "model/plugins.h"
#include "net/remote.h"
#include "net/server.h"
#include "node/copier.h"
#include "node/locator.h"
#include "node/shuffles.h"
#include "node/upkeep.h"
#include "node/watch/document.h"
#include "node/watch/views.h"

#include <stdio.h>

struct sfs_node {
    const struct sfs_node_options *options;
    char address[SFS_ADDRESS_SIZE]; /* empty if it does not listen */

    /* In the order in which they are made, each from those before it. */
    struct sfs_runtime *runtime;
    struct sfs_keyring *keyring;
    struct sfs_membership *membership;
    struct sfs_remote remote;
    struct sfs_objects objects;
    struct sfs_seat *seat;
    struct sfs_link *link;
    struct sfs_catalog *catalog;
    struct sfs_replicator replicator;
    struct sfs_attempts attempts;
    struct sfs_drain drain;
    struct sfs_mover mover;
    struct sfs_copier *copier;
    struct sfs_read_context reading;
    struct sfs_server_counters served;
    struct sfs_server *server;
    struct sfs_vitals vitals;
    struct sfs_upkeep *upkeep;
};

struct sfs_runtime *sfs_node_runtime(struct sfs_node *node)
{
    return node->runtime;
}

struct sfs_catalog *sfs_node_catalog(struct sfs_node *node)
{
    return node->catalog;
}

struct sfs_attempts *sfs_node_attempts(struct sfs_node *node)
{
    return &node->attempts;
}

struct sfs_read_context *sfs_node_reading(struct sfs_node *node)
{
    return &node->reading;
}

int sfs_node_drain(struct sfs_node *node, struct sfs_error *err)
{
    if (sfs_seat_is_local(node->seat))
        return SFS_FAIL(err, EBUSY,
                        "this node is the tracker, and the cluster cannot do without it; with "
                        "--etcd another could take over");
    sfs_seat_yield(node->seat);
    return sfs_drain_begin(&node->drain, err);
}

int sfs_node_reload(struct sfs_node *node, struct sfs_error *err)
{
    if (sfs_keyring_reload(node->keyring, err) == 0) {
        sfs_log("has read its credentials again");
        return 0;
    }
    sfs_error_prefix(err, "the old credentials stay in force");
    sfs_log("%s", err->message);
    return -1;
}

bool sfs_node_is_tracker(struct sfs_node *node)
{
    struct sfs_seat_status seat;
    sfs_seat_describe(node->seat, &seat);
    return seat.is_here;
}

struct sfs_drain *sfs_node_draining(struct sfs_node *node)
{
    return &node->drain;
}

int sfs_node_status(struct sfs_node *node, struct sfs_node_status *status, struct sfs_error *err)
{
    struct sfs_runtime *runtime = node->runtime;
    *status = (struct sfs_node_status){.id = runtime->self,
                                       .incarnation = sfs_link_incarnation(node->link),
                                       .cluster = sfs_link_identity(node->link).cluster,
                                       .address = node->address,
                                       .store = runtime->store,
                                       .bucket = runtime->bucket,
                                       .maps_moved = runtime->maps_moved,
                                       .zone = runtime->zone,
                                       .duty = runtime->duty,
                                       .tracker_answers = runtime->tracker_answers,
                                       .memory_budget = sfs_budget_limit(runtime->budget),
                                       .memory_used = sfs_budget_used(runtime->budget),
                                       .cache_bytes = sfs_cache_cost(runtime->disk),
                                       .written_bytes = runtime->written_bytes,
                                       .commits = runtime->commits,
                                       .copies_made = runtime->copies_made,
                                       .failed_attempts = runtime->failed_attempts,
                                       .fetched_bytes = node->remote.fetched_bytes,
                                       .fetch_requests = node->remote.fetch_requests,
                                       .fetch_retries = node->reading.retries,
                                       .served_bytes = node->served.bytes,
                                       .served_requests = node->served.requests,
                                       .served_largest_reply = node->served.largest_reply,
                                       .refused_requests = node->served.refused,
                                       .commit_times = &runtime->commit_times,
                                       .fetch_times = &node->remote.fetch_times};
    sfs_seat_describe(node->seat, &status->tracker);
    /* A tracker that was not elected has given the cluster its own id. */
    if (node->options->join)
        status->tracker.node = status->cluster;
    status->members = sfs_membership_list(node->membership, &status->member_count, err);
    return status->members ? 0 : -1;
}

int sfs_node_watch(struct sfs_node *node, const char *shuffle, const struct sfs_wait *wait,
                   struct sfs_buffer *out, struct sfs_error *err)
{
    SFS_AUTO_NODE_STATUS struct sfs_node_status status = {0};
    SFS_TRY(sfs_node_status(node, &status, err));
    Sfs__Watch watch = {SFS_IS(watch), .name = (char *)shuffle, .only_nodes = true};
    return sfs_watch_print(&status, node->link, &watch, (struct sfs_clearance){true, true}, wait,
                           out, err);
}

static int answer_view(void *context, const struct sfs_view_request *request,
                       struct sfs_view_reply *reply, struct sfs_error *err)
{
    struct sfs_node *node = context;
    SFS_AUTO_NODE_STATUS struct sfs_node_status status = {0};
    SFS_TRY(sfs_node_status(node, &status, err));
    return sfs_answer_view(&status, node->link, request, reply, err);
}

static int take_order(void *node, struct sfs_slice order, struct sfs_buffer *outcome,
                      struct sfs_error *err)
{
    return sfs_copier_take_order(((struct sfs_node *)node)->copier, order, outcome, err);
}

static int find_map(void *context, const char *shuffle_name, const char *map,
                    struct sfs_map_place *place, struct sfs_error *err)
{
    struct sfs_node *node = context;
    struct sfs_wait wait = sfs_brief_wait(NULL);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
        sfs_shuffle_open(node->catalog, shuffle_name, &wait, err);
    struct sfs_map_facts facts;
    if (!shuffle || (!sfs_map_recall_leased(shuffle, map, &facts) &&
                     sfs_map_ask(shuffle, map, false, &facts, &wait, err) < 0))
        return -1;
    if (sfs_shuffle_summary(shuffle).is_private && !node->options->secret_file)
        return SFS_FAIL(err, EACCES, "the shuffle is private, and this node has no --secret-file");
    if (!facts.committed)
        return SFS_FAIL(err, ENOENT, "no map '%s' has committed", map);
    struct sfs_piece piece = {0};
    SFS_TRY(sfs_locate(shuffle, &facts.map, &piece, err));
    *place = (struct sfs_map_place){sfs_shuffle_id(shuffle), piece.attempt,
                                    sfs_shuffle_summary(shuffle).partitions, ""};
    struct sfs_bucket *bucket = node->runtime->bucket;
    if (sfs_is_object_store(piece.node) && !(bucket && bucket->id == piece.node))
        return SFS_FAIL(err, EIO, "map '%s' is in an object store that this node lacks", map);
    if (sfs_is_object_store(piece.node))
        place->bucket = &bucket->volume;
    else if (piece.node != node->runtime->self &&
             !sfs_membership_find(node->membership, piece.node, place->elsewhere))
        return SFS_FAIL(err, EIO, "the node of map '%s' is silent", map);
    return 0;
}

static int open_remote(struct sfs_node *node, struct sfs_error *err)
{
    const struct sfs_node_options *options = node->options;
    struct sfs_key_files files = {
        options->secret_file,
        options->view_token_file,
        {[SFS_PEERS] = {options->tls_cert, options->tls_key, options->tls_ca},
         [SFS_ETCD] = {options->etcd.cert, options->etcd.key, options->etcd.ca}}};
    if (!(node->keyring = sfs_keyring_new(&files, node->address, err)) ||
        !(node->membership = sfs_membership_new(err)))
        return -1;
    node->remote =
        (struct sfs_remote){.find_peer = sfs_membership_find, .context = node->membership};
    sfs_remote_init(&node->remote);
    node->objects = (struct sfs_objects){.store = node->runtime->store,
                                         .bucket = node->runtime->bucket,
                                         .find_peer = sfs_membership_find,
                                         .context = node->membership};
    SFS_TRY(sfs_objects_open(&node->objects, err));
    if (!options->listen && !options->join && !options->etcd.urls)
        return 0;
    struct sfs_http_options http = {node->runtime->timeout_ms, options->tls_cert || options->tls_ca,
                                    node->keyring, SFS_PEERS};
    node->remote.client = sfs_http_client_new(&http, err);
    return node->remote.client ? 0 : -1;
}

static int open_modules(struct sfs_node *node, struct sfs_error *err)
{
    struct sfs_runtime *runtime = node->runtime;
    SFS_TRY(open_remote(node, err));
    if (!(node->seat = sfs_seat_new(node->options, runtime, node->remote.client, node->keyring,
                                    node->address, err)))
        return -1;
    bool is_local = sfs_seat_is_local(node->seat);
    runtime->can_hold_maps = is_local || node->address[0];
    struct sfs_tracker *tracker = sfs_seat_tracker(node->seat);
    if (!(node->link = sfs_link_new(runtime, node->membership, tracker, is_local, err)) ||
        !(node->catalog = sfs_catalog_new(runtime, node->membership, node->link, err)))
        return -1;
    node->reading = (struct sfs_read_context){.self = runtime->self,
                                              .local = &runtime->store->source,
                                              .remote = &node->remote.blocks,
                                              .objects = &node->objects.blocks,
                                              .budget = runtime->budget,
                                              .memory = runtime->memory,
                                              .disk = runtime->disk,
                                              .scratch = &runtime->store->scratch,
                                              .workers = runtime->workers,
                                              .waiters = runtime->waiters,
                                              .max_in_flight = node->options->max_in_flight,
                                              .max_peers = node->options->max_peers,
                                              .timeout_ms = runtime->timeout_ms,
                                              .suspects = &runtime->bad_sources,
                                              .lock = PTHREAD_MUTEX_INITIALIZER,
                                              .changed = PTHREAD_COND_INITIALIZER};
    SFS_TRY(sfs_attempts_init(&node->attempts, runtime, node->link, err));
    node->replicator = (struct sfs_replicator){runtime, node->membership, &node->remote};
    node->attempts.replicator = &node->replicator;
    sfs_drain_init(&node->drain, &node->attempts);
    sfs_mover_init(&node->mover, &node->attempts, node->membership);
    node->copier =
        sfs_copier_new(&node->attempts, &node->remote.blocks, node->options->repair_rate, err);
    return node->copier ? 0 : -1;
}

/* Takes the listener's socket. */
static int serve(struct sfs_node *node, const struct sfs_listener *listener, struct sfs_error *err)
{
    struct sfs_server_options server = {.keyring = node->keyring,
                                        .thread_per_connection =
                                            node->options->thread_per_connection,
                                        .store = node->runtime->store,
                                        .find_map = find_map,
                                        .take_order = take_order,
                                        .answer_view = answer_view,
                                        .context = node,
                                        .counters = &node->served};
    sfs_seat_add_routes(node->seat, &server);
    return (node->server = sfs_server_start(&server, listener, err)) ? 0 : -1;
}

static int start(struct sfs_node *node, struct sfs_error *err)
{
    const struct sfs_node_options *options = node->options;
    SFS_TRY(sfs_node_options_check(options, err));
    for (size_t i = 0; i < SFS_MOST_PLUGINS && options->plugins[i]; i++)
        SFS_TRY(sfs_plugins_load(options->plugins[i], err));
    struct sfs_runtime_options runtime = {.store = options->store,
                                          .memory = sfs_node_options_budget(options),
                                          .disk_cache = options->cache_size,
                                          .timeout_ms = (int64_t)options->timeout_ms,
                                          .merge_maps = options->merge_maps,
                                          .zone = options->zone,
                                          .disks = options->disks,
                                          .bucket = options->bucket,
                                          .reserve = options->reserve,
                                          .user_quota = options->user_quota,
                                          .makes_private = options->makes_private};
    if (!(node->runtime = sfs_runtime_new(&runtime, err)))
        return -1;

    struct sfs_listener listener = {.fd = -1};
    if (options->listen)
        SFS_TRY(sfs_listen(options->listen, &listener, err));
    SFS_AUTO_FD int listening = listener.fd;
    (void)snprintf(node->address, sizeof node->address, "%s",
                   options->advertise ?: listener.address);
    SFS_TRY(open_modules(node, err));
    if (sfs_take_fd(&listening) >= 0)
        SFS_TRY(serve(node, &listener, err));
    node->vitals = (struct sfs_vitals){&node->attempts, &node->remote.fetched_bytes,
                                       &node->served.bytes, PTHREAD_MUTEX_INITIALIZER};
    node->upkeep = sfs_upkeep_start(node->catalog, &node->drain, &node->mover, node->seat,
                                    &node->vitals, node->address, err);
    if (!node->upkeep)
        return -1;
    sfs_copier_start(node->copier);
    return 0;
}

struct sfs_node *sfs_node_start(const struct sfs_node_options *options, struct sfs_error *err)
{
    struct sfs_node *node = sfs_calloc(1, sizeof *node, err);
    if (!node)
        return NULL;
    node->options = options;
    if (start(node, err) == 0)
        return node;
    sfs_node_stop(node);
    return NULL;
}

void sfs_node_stop(struct sfs_node *node)
{
    if (!node)
        return;
    sfs_copier_stop(node->copier);
    sfs_upkeep_stop(node->upkeep);
    sfs_seat_leave(node->seat);
    sfs_server_stop(node->server);
    sfs_copier_free(node->copier);
    if (node->attempts.runtime)
        sfs_attempts_abandon(&node->attempts);
    sfs_catalog_free(node->catalog);
    sfs_link_free(node->link);
    sfs_seat_free(node->seat);
    sfs_http_client_free(node->remote.client);
    sfs_objects_close(&node->objects);
    sfs_membership_free(node->membership);
    sfs_keyring_free(node->keyring);
    sfs_runtime_free(node->runtime);
    free(node);
}

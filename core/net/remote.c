#include "net/remote.h"

#include "base/pool.h"
#include "base/wire.h"
#include "model/settings.h"

#include <inttypes.h>

#define LONGEST_TRACKER_REPLY SFS_GIB
#define LONGEST_SIZES_REPLY (32 * SFS_MIB)

/* The first release has only these words to tell an unknown route from other refusals. */
static const char first_release_refusal[] = "this node speaks version 1 of the protocol";

struct call {
    struct sfs_remote *remote; /* NULL in a call to the tracker */
    uint64_t node;
    char address[SFS_ADDRESS_SIZE];
    struct sfs_buffer *reply;
    size_t longest;
    struct sfs_frame_receiver receiver;
    const struct sfs_remote_tracker *tracker;
};

static int gather(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    struct call *call = context;
    if (call->reply->length + bytes.length > call->longest)
        return SFS_FAIL(err, EIO, "the reply is too long");
    sfs_buffer_add(call->reply, bytes);
    return sfs_buffer_check(call->reply, err);
}

static int check_reply(struct sfs_buffer *reply, struct sfs_error *err)
{
    struct sfs_slice body = sfs_buffer_slice(reply);
    if (!sfs_checksum_strip(&body))
        return SFS_FAIL(err, EIO, "the reply does not match its checksum");
    reply->length = body.length;
    return 0;
}

static int post_checked(struct call *call, struct sfs_http_request *post, struct sfs_buffer *body,
                        struct sfs_error *err)
{
    sfs_checksum_append(body, 0);
    SFS_TRY(sfs_buffer_check(body, err));
    post->body = sfs_buffer_slice(body);
    post->context = call;
    SFS_TRY(sfs_http_send(call->remote ? call->remote->client : call->tracker->client, post, err));
    return call->reply ? check_reply(call->reply, err)
                       : sfs_frame_receiver_finish(&call->receiver, err);
}

static bool tracker_is_deposed(void *context)
{
    const struct sfs_remote_tracker *tracker = ((struct call *)context)->tracker;
    return tracker->is_deposed && tracker->is_deposed(tracker->context);
}

int sfs_remote_tracker_call(const struct sfs_remote_tracker *tracker, struct sfs_slice request,
                            struct sfs_buffer *reply, const struct sfs_wait *wait,
                            struct sfs_error *err)
{
    struct call call = {.reply = reply, .longest = LONGEST_TRACKER_REPLY, .tracker = tracker};
    struct sfs_http_request post = {.address = tracker->address,
                                    .path = tracker->path,
                                    .is_pointless = tracker_is_deposed,
                                    .is_for_tracker = true,
                                    .receive = gather,
                                    .wait = wait};
    SFS_AUTO_BUFFER struct sfs_buffer body = {0};
    sfs_buffer_add(&body, request);
    if (post_checked(&call, &post, &body, err) == 0)
        return 0;
    if (strstr(err->message, first_release_refusal))
        return SFS_FAIL_FINALLY(err, EIO,
                                "the tracker at %s runs an older release of shufflefs; upgrade "
                                "the tracker first, then the other nodes",
                                post.address);
    return SFS_FAIL_WITHIN(err, "the tracker at %s", post.address);
}

static int receive_frames(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    struct call *call = context;
    call->remote->fetched_bytes += bytes.length;
    return sfs_frame_receiver_feed(&call->receiver, bytes, err);
}

static bool peer_has_left(void *context)
{
    const struct call *call = context;
    char address[SFS_ADDRESS_SIZE];
    return !call->remote->find_peer(call->remote->context, call->node, address) ||
           strcmp(address, call->address) != 0;
}

static int post_to_peer(struct call *call, struct sfs_http_request *post, struct sfs_buffer *body,
                        struct sfs_error *err)
{
    struct sfs_remote *remote = call->remote;
    if (!remote->find_peer(remote->context, call->node, call->address) || !remote->client)
        return SFS_FAIL(err, EIO, "peer %s (node %016" PRIx64 ") is %s", call->address, call->node,
                        remote->client ? "silent" : "out of reach without --listen");
    remote->fetch_requests += !call->reply;
    post->address = call->address;
    post->receive = call->reply ? gather : receive_frames;
    post->is_pointless = peer_has_left;
    uint64_t started_us = sfs_histogram_start();
    int result = post_checked(call, post, body, err);
    if (!call->reply)
        sfs_histogram_stop(&remote->fetch_times, started_us);
    return result < 0 ? SFS_FAIL_WITHIN(err, "peer %s", call->address) : 0;
}

/* With a NULL reply, frames go to the request's pieces. */
static int call_peer(struct sfs_block_source *source, enum sfs_block_operation operation,
                     struct sfs_block_request *request, struct sfs_buffer *reply,
                     struct sfs_error *err)
{
    struct sfs_remote *remote = SFS_CONTAINER(source, struct sfs_remote, blocks);
    struct call call = {remote, request->node,       "",
                        reply,  LONGEST_SIZES_REPLY, {.request = request}};
    struct sfs_http_request post = {.path = sfs_block_paths[operation],
                                    .wait = request->wait,
                                    .refused_piece = &request->culprit};
    SFS_AUTO_BUFFER struct sfs_buffer body = {0};
    sfs_block_request_encode(request, &body);
    int result = post_to_peer(&call, &post, &body, err);
    sfs_frame_receiver_free(&call.receiver);
    if (request->culprit >= request->count)
        request->culprit = SFS_UNKNOWN_PIECE;
    return result;
}

int sfs_remote_order_copy(struct sfs_remote *remote, uint64_t node, struct sfs_slice order,
                          struct sfs_buffer *outcome, const struct sfs_wait *wait,
                          struct sfs_error *err)
{
    struct call call = {remote, node, "", outcome, SFS_LONGEST_BLOCKS_BODY};
    SFS_AUTO_BUFFER struct sfs_buffer body = {0};
    sfs_buffer_add(&body, order);
    return post_to_peer(&call, &(struct sfs_http_request){.path = SFS_PATH_COPY, .wait = wait},
                        &body, err);
}

static int measure_pieces(struct sfs_block_source *source, struct sfs_block_request *request,
                          struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
    SFS_TRY(call_peer(source, SFS_BLOCKS_MEASURE, request, &reply, err));
    struct sfs_cursor in = {sfs_buffer_slice(&reply)};
    for (size_t i = 0; i < request->count; i++)
        request->pieces[i].length = sfs_get_at_most(&in, INT64_MAX);
    in.failed |= in.rest.length > 0;
    return sfs_cursor_check(&in, "list of block lengths", err);
}

static int list_blocks(struct sfs_block_source *source, struct sfs_block_request *request,
                       struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
    SFS_TRY(call_peer(source, SFS_BLOCKS_LIST, request, &reply, err));
    return sfs_sizes_decode(sfs_buffer_slice(&reply), SFS_MAX_PARTITIONS, request->sizes, err);
}

static int run(struct sfs_block_source *source, enum sfs_block_operation operation,
               struct sfs_block_request *request, struct sfs_error *err)
{
    if (operation == SFS_BLOCKS_READ)
        return call_peer(source, operation, request, NULL, err);
    return (operation == SFS_BLOCKS_MEASURE ? measure_pieces : list_blocks)(source, request, err);
}

void sfs_remote_init(struct sfs_remote *remote)
{
    remote->blocks.run = run;
}

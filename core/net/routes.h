/* What the server answers, apart from HTTP itself. */
#pragma once

#include "model/names.h"
#include "model/tracker.h"
#include "net/body.h"
#include "net/keyring.h"
#include "net/protocol.h"
#include "store/store.h"

/* Where a named map is. */
struct sfs_map_place {
    uint64_t shuffle, attempt, partitions;
    char elsewhere[SFS_ADDRESS_SIZE]; /* its owner, or empty if this node can serve it */
    struct sfs_volume *bucket;        /* if it is an object */
};

struct sfs_tracker_route {
    const char *path; /* ends with "/tracker" */
    struct sfs_tracker *tracker;
};

/* What a request has shown. On a node without a secret that is always nothing. */
enum sfs_credential { SFS_SHOWED_NOTHING, SFS_SHOWED_VIEW_TOKEN, SFS_SHOWED_SECRET };

/* A GET of the page, its files, the status, the metrics or the health. */
struct sfs_view_request {
    const char *path;
    enum sfs_credential credential;
    /* The decoded value of an argument of the query, or NULL. */
    const char *(*argument)(void *query, const char *name);
    void *query;
};

struct sfs_view_reply {
    unsigned status;
    const char *type; /* a constant */
    struct sfs_buffer body;
};

struct sfs_server_options {
    struct sfs_keyring *keyring;
    bool thread_per_connection;
    struct sfs_store *store;
    /* Unused ones have a NULL path, as all have on a node that can never be the tracker.
     * A call gets a thread of its own, so it may wait for other calls. */
    struct sfs_tracker_route trackers[4];
    int (*find_map)(void *context, const char *shuffle, const char *map,
                    struct sfs_map_place *place, struct sfs_error *err);
    /* For a packed CopyOrder. It too gets a thread of its own. */
    int (*take_order)(void *context, struct sfs_slice order, struct sfs_buffer *outcome,
                      struct sfs_error *err);
    /* So does this. A failure is sent as a refusal. */
    int (*answer_view)(void *context, const struct sfs_view_request *request,
                       struct sfs_view_reply *reply, struct sfs_error *err);
    void *context;
    struct sfs_server_counters *counters;
};

struct sfs_server_counters {
    _Atomic uint64_t bytes, requests; /* of block data */
    _Atomic uint64_t largest_reply;
    _Atomic uint64_t refused;
};

struct sfs_answer {
    /* After a success, one of these three is filled. */
    struct sfs_buffer body;
    struct sfs_body *stream;
    char moved_to[SFS_ADDRESS_SIZE];
    /* After a failure that one piece of a request for blocks caused. */
    bool has_culprit;
    size_t culprit;
};

/* `body` has been checked and has lost its checksum. */
int sfs_answer_blocks(const struct sfs_server_options *server, enum sfs_block_operation operation,
                      struct sfs_slice body, struct sfs_answer *answer, struct sfs_error *err);
/* `path` is JOB/MAP/R. */
int sfs_answer_named_block(const struct sfs_server_options *server, const char *path,
                           struct sfs_answer *answer, struct sfs_error *err);

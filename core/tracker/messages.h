/* What nodes ask the tracker and what it answers. A command that changes something is also a
 * record of the tracker's log, so the numbers and the order of fields here are fixed. */
#pragma once

#include "base/wire.h"
#include "codec/digest.h"
#include "model/names.h"
#include "store/identity.h"

enum sfs_operation {
    SFS_OP_LOOK = 0,        /* at the shuffle of that id or, without one, that name */
    SFS_OP_LIST = 1,        /* the id, version and name of each shuffle */
    SFS_OP_HEARTBEAT = 2,   /* text: the node's address; data: ids of shuffles in use */
    SFS_OP_CREATE = 3,      /* name; text: settings; number: owner; token: against repeats */
    SFS_OP_CONFIGURE = 4,   /* text: settings; number: the settings version that they replace */
    SFS_OP_START = 5,       /* fixes the settings; number: their version */
    SFS_OP_BEGIN = 6,       /* the same, and opens attempt `token` of map `name` */
    SFS_OP_CLOSING = 7,     /* number: see sfs_open_attempt */
    SFS_OP_COMMIT = 8,      /* data: sizes; text: header; number: its fingerprint */
    SFS_OP_END = 9,         /* without a commit; text: why it failed, if it did */
    SFS_OP_REMOVE_MAP = 10, /* name; token: against repeats */
    SFS_OP_SEAL = 11,
    SFS_OP_UNSEAL = 12,
    SFS_OP_REMOVE = 13,
    SFS_OP_DAMAGED = 14, /* token: the attempt */
    SFS_OP_RECOUNT = 15, /* data: sizes summed over all maps; number: the stamp of those maps */
    SFS_OP_SILENT = 16,  /* the tracker's own: `node` has missed its heartbeats */
    SFS_OP_RUN = 17,     /* the tracker's own: it has started; token: the id of this run */
    SFS_OPERATIONS
};

enum sfs_command_flag {
    SFS_EVEN_IF_COMMITTED = 1, /* BEGIN: a draft may turn out identical */
    SFS_ONLY_IF_EMPTY = 2,     /* REMOVE */
};

/* Its slices borrow from the message that it was decoded from. */
struct sfs_command {
    uint64_t operation, flags;
    uint64_t node, shuffle, token, number;
    uint64_t time_ns; /* set by the tracker */
    uint64_t spills;
    struct sfs_digest digest;
    char name[SFS_NAME_SIZE];
    struct sfs_slice text, data;
};

/* How much the asking node has of one shuffle, so that the reply holds only what is newer. */
struct sfs_known {
    uint64_t shuffle, run, version;
    uint64_t totals_version;
    bool wants_totals;
};

struct sfs_request {
    uint64_t cluster; /* 0 from a node that has not joined one */
    struct sfs_moment seen;
    uint64_t members_version; /* within the run of `seen` */
    struct sfs_known known;
    struct sfs_command command;
};

struct sfs_reply {
    struct sfs_error refusal; /* code 0 if there is none */
    uint64_t cluster;
    struct sfs_moment now;
    uint64_t heartbeat_ms;    /* how often the tracker wants to hear */
    uint64_t removals;        /* rises when something that the node may hold stops counting */
    uint64_t shuffle;         /* the one that `changes` is about, or 0 */
    struct sfs_slice members; /* changes to them */
    struct sfs_slice changes; /* to the shuffle; for LIST, the list */
    uint64_t totals_version;  /* 0 if no totals come */
    uint64_t totals_stamp;    /* of the maps that they sum */
    struct sfs_slice totals;
};

/* One entry of the answer to LIST. */
struct sfs_listed {
    uint64_t id, version;
    char name[SFS_NAME_SIZE];
};

int sfs_listed_decode(struct sfs_cursor *in, struct sfs_listed *listed, struct sfs_error *err);

void sfs_command_encode(const struct sfs_command *command, struct sfs_buffer *out);
void sfs_command_decode(struct sfs_cursor *in, struct sfs_command *command);

void sfs_request_encode(const struct sfs_request *request, struct sfs_buffer *out);
int sfs_request_decode(struct sfs_slice message, struct sfs_request *request,
                       struct sfs_error *err);
void sfs_reply_encode(const struct sfs_reply *reply, struct sfs_buffer *out);
int sfs_reply_decode(struct sfs_slice message, struct sfs_reply *reply, struct sfs_error *err);

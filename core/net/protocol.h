/* Version 1 of what nodes say to each other over HTTP; docs/protocol.md describes it. */
#pragma once

#include "codec/frame.h"
#include "model/block_source.h"

#define SFS_PATH_TRACKER "/v2/tracker"
#define SFS_PATH_COPY "/v1/copy"
#define SFS_PATH_BLOCK "/v1/block/"
#define SFS_PATH_METRICS "/metrics"
#define SFS_PATH_STATUS "/v1/status"
#define SFS_PATH_HEALTH "/healthz"
#define SFS_PATH_PAGE "/page/" /* the files that the page at / loads */
extern const char *const sfs_block_paths[SFS_BLOCK_OPERATIONS];

#define SFS_LONGEST_TRACKER_BODY (48 * SFS_MIB)
#define SFS_LONGEST_BLOCKS_BODY (256 * SFS_KIB)

void sfs_block_request_encode(const struct sfs_block_request *request, struct sfs_buffer *out);
/* Allocates request->pieces, which the caller frees, also after a failure. */
int sfs_block_request_decode(struct sfs_slice body, struct sfs_block_request *request,
                             struct sfs_error *err);

/* In the reply to a read, this comes before each frame's stored bytes. */
enum { SFS_FRAME_HEADER_SIZE = 32 };
void sfs_frame_header_encode(const struct sfs_frame *frame, uint64_t attempt, char *out);

/* Takes the reply to a read, cut at any bytes, and fills the request's pieces. */
struct sfs_frame_receiver {
    struct sfs_block_request *request;
    size_t piece;     /* the one being filled */
    uint64_t covered; /* of its bytes */
    bool has_header;
    struct sfs_frame frame;
    char *room; /* for a frame that spans calls, and one decoded */
    size_t gathered;
};

void sfs_frame_receiver_free(struct sfs_frame_receiver *receiver);
int sfs_frame_receiver_feed(struct sfs_frame_receiver *receiver, struct sfs_slice bytes,
                            struct sfs_error *err);
int sfs_frame_receiver_finish(const struct sfs_frame_receiver *receiver, struct sfs_error *err);

/* The reply to a read: the frames that cover its pieces, as they are stored, each after a header.
 */
#pragma once

#include "net/body.h"
#include "store/handle.h"

/* Takes the request's pieces if it succeeds. Most faults are met here, while they can still be
 * reported, and `request->culprit` then names the piece. */
struct sfs_body *sfs_frame_stream_new(struct sfs_store *store, struct sfs_block_request *request,
                                      _Atomic uint64_t *sent_bytes, struct sfs_error *err);

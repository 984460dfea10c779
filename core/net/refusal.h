/* Why a node refuses a request: as an HTTP status, and as header fields for other nodes. */
#pragma once

#include "base/bytes.h"

#define SFS_FIELD_REFUSAL "Shufflefs-Refusal" /* the name of its kind */
#define SFS_FIELD_PIECE "Shufflefs-Piece"     /* the piece of a request for blocks that caused it */

struct sfs_refusal_kind {
    const char *name;
    unsigned status;
    bool is_final; /* asking again will not help */
};

/* The kind for a failure with this errno. */
const struct sfs_refusal_kind *sfs_refusal_for_code(int code);
/* NULL for a name that this release does not know. */
const struct sfs_refusal_kind *sfs_refusal_by_name(struct sfs_slice name);
/* For a refusal without the fields, as release 0.1 and proxies send. */
const struct sfs_refusal_kind *sfs_refusal_by_status(long status);

/* The JSON of /v1/status, which docs/monitoring.md describes. Thread-safe. */
#pragma once

#include "node/link.h"
#include "node/status.h"

/* How much of a shuffle somebody may be shown, beyond its name, owner and counts. */
struct sfs_clearance {
    bool may_read_records; /* otherwise messages give way to their gist */
    bool may_see_private;
};

/* Asks the tracker once, and briefly. That it does not answer is told in the document, and is no
 * failure. ENOENT if there is no such shuffle. `caller` may be NULL. */
int sfs_watch_print(const struct sfs_node_status *status, struct sfs_link *link, Sfs__Watch *watch,
                    struct sfs_clearance clearance, const struct sfs_wait *caller,
                    struct sfs_buffer *out, struct sfs_error *err);

/* The tracker as a node calls it: in this process, or over the network. Thread-safe. */
#pragma once

#include "base/buffer.h"
#include "base/wait.h"

struct sfs_tracker {
    /* Exchanges the messages of messages/tracker.proto, packed. A refusal is a reply; a failure
     * means that none came, so the outcome is unknown. Every request may be sent again. */
    int (*call)(struct sfs_tracker *tracker, struct sfs_slice request, struct sfs_buffer *reply,
                const struct sfs_wait *wait, struct sfs_error *err);
};

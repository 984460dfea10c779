/* A shuffle as a node of protocol 1 mirrors it. The versions that such a node is given are
 * readings of the state's clock. Not thread-safe. */
#pragma once

#include "tracker/state.h"

/* Which maps have changed lately, so that a mirror can be sent those alone. Zero-initialise it. */
struct sfs_recent_changes {
    struct sfs_recent_change *ring;
    uint64_t count;
    uint64_t complete_since; /* every change after this clock is in the ring */
};

void sfs_recent_changes_clear(struct sfs_recent_changes *recent);
/* Nothing is recorded until this is called. Without memory, mirrors are just sent everything. */
void sfs_recent_changes_start(struct sfs_recent_changes *recent, uint64_t clock);
/* An observer of effects, whose context is the recent changes. */
void sfs_recent_changes_add(void *context, const Sfs__Effect *effect, uint64_t clock);

/* Appends the settings as such a node reads them. False if it must not see the shuffle. */
bool sfs_mirror_settings(const struct sfs_shuffle_state *shuffle, struct sfs_buffer *out);
/* Appends what has changed after version `since`, which is 0 for everything. False as above. */
bool sfs_mirror_encode(const struct sfs_recent_changes *recent,
                       const struct sfs_shuffle_state *shuffle, uint64_t since,
                       struct sfs_buffer *out);

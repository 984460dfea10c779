/* The rules for nodes that join, leave and fall silent. */
#pragma once

#include "tracker/rules/matter.h"

int sfs_decide_heartbeat(const struct sfs_matter *at, const Sfs__Heartbeat *heartbeat);
/* A node that holds copies stays a member, since it is expected back. */
int sfs_decide_leave(const struct sfs_matter *at);

/* What the tracker decides unasked. */
void sfs_decide_start(const struct sfs_state *state, uint64_t self, uint64_t run_id,
                      uint32_t lease_ms, struct sfs_decision *decision);
void sfs_decide_silence(const struct sfs_member_state *member, uint64_t time_ns,
                        struct sfs_decision *decision);
void sfs_decide_departure(const struct sfs_member_state *member, struct sfs_decision *decision);

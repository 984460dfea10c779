/* The node's background threads. Heartbeats have one to themselves, so that a slow disk never
 * makes the node look silent. Another does what the runtime's queue asks for, a third merges
 * small maps, and a fourth has copies made of those that lack one. With an object store, a fifth
 * moves maps there, and a sixth sweeps it. */
#pragma once

#include "node/heartbeat.h"
#include "node/mover.h"
#include "node/seat.h"

struct sfs_upkeep;

/* Joins the cluster, and returns once the store agrees with the tracker. It borrows everything. */
struct sfs_upkeep *sfs_upkeep_start(struct sfs_catalog *catalog, struct sfs_drain *drain,
                                    struct sfs_mover *mover, struct sfs_seat *seat,
                                    struct sfs_vitals *vitals, const char *address,
                                    struct sfs_error *err);
/* Says goodbye to the tracker. Accepts NULL. */
void sfs_upkeep_stop(struct sfs_upkeep *upkeep);

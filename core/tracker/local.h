/* The tracker itself: the state behind its log. Thread-safe. */
#pragma once

#include "model/tracker.h"

struct sfs_local_tracker;

/* `cluster` is this node's id. Without `is_new`, a missing log is an error. */
struct sfs_local_tracker *sfs_local_tracker_open(int store_fd, uint64_t cluster, bool is_new,
                                                 int64_t timeout_ms, struct sfs_error *err);
/* Compacts the log. Accepts NULL. */
void sfs_local_tracker_close(struct sfs_local_tracker *tracker);
struct sfs_tracker *sfs_local_tracker_interface(struct sfs_local_tracker *tracker);

/* Call this at each heartbeat: it notices silent nodes and expired shuffles. */
void sfs_local_tracker_tick(struct sfs_local_tracker *tracker);
/* Call this now and then: it syncs and compacts the log, which can take long. */
void sfs_local_tracker_tidy(struct sfs_local_tracker *tracker);

uint64_t sfs_local_tracker_requests(const struct sfs_local_tracker *tracker);

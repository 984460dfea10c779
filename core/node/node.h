/* One node: its modules wired together, with the tracker if that is here, and a server if it
 * listens. The filesystem and the C API work through the modules that this gives them. */
#pragma once

#include "node/attempts.h"
#include "node/options.h"
#include "node/status.h"
#include "read/fetcher.h"

struct sfs_node;

/* Returns once the node has recovered its store and reached its tracker. It borrows the options
 * until it stops. */
struct sfs_node *sfs_node_start(const struct sfs_node_options *options, struct sfs_error *err);
/* Every shuffle, attempt and file must have been let go. Accepts NULL. */
void sfs_node_stop(struct sfs_node *node);

struct sfs_runtime *sfs_node_runtime(struct sfs_node *node);
struct sfs_catalog *sfs_node_catalog(struct sfs_node *node);
struct sfs_attempts *sfs_node_attempts(struct sfs_node *node);
struct sfs_read_context *sfs_node_reading(struct sfs_node *node);

/* Reads the secret, the token and the certificates again, and logs the outcome. */
int sfs_node_reload(struct sfs_node *node, struct sfs_error *err);

/* Begins a drain, unless the node cannot be done without. */
int sfs_node_drain(struct sfs_node *node, struct sfs_error *err);
bool sfs_node_is_tracker(struct sfs_node *node);
struct sfs_drain *sfs_node_draining(struct sfs_node *node);

int sfs_node_status(struct sfs_node *node, struct sfs_node_status *status, struct sfs_error *err);
/* Appends the JSON of /v1/status: for a shuffle, which the caller must have the right to see, or
 * with "" for the nodes alone. */
int sfs_node_watch(struct sfs_node *node, const char *shuffle, const struct sfs_wait *wait,
                   struct sfs_buffer *out, struct sfs_error *err);

/* One node: a store, its link to the tracker, and its peers. With job.h, attempt.h, file.h and
 * report.h this is what the filesystem and the C API call. All of it is thread-safe. */
#pragma once

#include "node/options.h"

struct sfs_node;

/* Returns once the node has recovered its store and reached its tracker. It borrows the options
 * until it stops. */
struct sfs_node *sfs_node_start(const struct sfs_node_options *options, struct sfs_error *err);
/* Every job, attempt and file must have been let go. Accepts NULL. */
void sfs_node_stop(struct sfs_node *node);

/* A patient wait for as long as --timeout says. */
struct sfs_wait sfs_node_wait(const struct sfs_node *node);

/* The caller's wait, with the whole time-out before it again. */
struct sfs_wait sfs_node_wait_again(const struct sfs_node *node, const struct sfs_wait *caller);
/* One short try, for where there is another way on. `caller` may be NULL. */
struct sfs_wait sfs_brief_wait(const struct sfs_wait *caller);

/* The store's directory, for statfs. */
int sfs_node_store_fd(const struct sfs_node *node);
struct sfs_budget *sfs_node_budget(const struct sfs_node *node);

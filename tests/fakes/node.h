/* A node's modules with no server and no background thread: it beats and reconciles when told. */
#pragma once

#include "node/heartbeat.h"

struct bare_node {
    struct sfs_runtime *runtime;
    struct sfs_membership *membership;
    struct sfs_link *link;
    struct sfs_catalog *catalog;
    struct sfs_attempts attempts;
    struct sfs_heart heart;
};

/* It has not joined yet. With a NULL store it holds nothing. */
int bare_node_open(struct bare_node *node, const char *store, struct sfs_tracker *tracker,
                   struct sfs_error *err);
void bare_node_close(struct bare_node *node);

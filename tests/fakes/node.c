#include "fakes/node.h"

#include "fakes/tracker.h"
#include "node/attempt.h"

int bare_node_open(struct bare_node *node, const char *store, struct sfs_tracker *tracker,
                   struct sfs_error *err)
{
    struct sfs_runtime_options options = {store, .id = 1, .memory = 64 * SFS_MIB,
                                          .timeout_ms = FAKE_TIMEOUT_MS};
    *node = (struct bare_node){sfs_runtime_new(&options, err)};
    if (!node->runtime || !(node->membership = sfs_membership_new(err)) ||
        !(node->link = sfs_link_new(node->runtime, node->membership, tracker, false, err)) ||
        !(node->catalog = sfs_catalog_new(node->runtime, node->membership, node->link, err)))
        return -1;
    node->runtime->can_hold_maps = store != NULL;
    node->heart = (struct sfs_heart){node->catalog, &node->attempts, "node:1", node->runtime->self};
    return sfs_attempts_init(&node->attempts, node->runtime, node->link, err);
}

void bare_node_close(struct bare_node *node)
{
    sfs_attempts_abandon(&node->attempts);
    sfs_heart_clear(&node->heart);
    sfs_catalog_free(node->catalog);
    sfs_link_free(node->link);
    sfs_membership_free(node->membership);
    sfs_runtime_free(node->runtime);
}

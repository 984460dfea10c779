/* What is wrong, in words, so that the page and the command say the same. None of it quotes a
 * user's text. The lists are JSON arrays of sentences, or NULL for lack of memory. */
#pragma once

#include "messages/watching.h"
#include "node/status.h"

/* Why the node cannot serve and write, naming nothing, or NULL if it can. */
const char *sfs_node_ailment(const struct sfs_node_status *status);
/* `census` is NULL if the tracker has not answered. */
json_t *sfs_cluster_problems(const struct sfs_node_status *status,
                             const Sfs__Sight__Census *census);
/* Why its partitions cannot be read yet. */
json_t *sfs_shuffle_holdups(const Sfs__Sight__Row *row);

/* /metrics, in Prometheus's text format. It asks the tracker nothing, and no label holds a user's
 * text. */
#pragma once

#include "node/status.h"

void sfs_metrics_print(const struct sfs_node_status *status, struct sfs_buffer *out);

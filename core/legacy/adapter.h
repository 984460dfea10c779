/* Serves protocol 1 from today's tracker, so that a cluster upgrades node by node. A node of that
 * protocol mirrors each shuffle that it uses, and asks for what has changed. Thread-safe. */
#pragma once

#include "tracker/service.h"

#define SFS_PATH_LEGACY_TRACKER "/v1/tracker"

struct sfs_adapter;

/* Borrows the service. */
struct sfs_adapter *sfs_adapter_new(struct sfs_service *service, struct sfs_error *err);
/* Accepts NULL. */
void sfs_adapter_free(struct sfs_adapter *adapter);
struct sfs_tracker *sfs_adapter_interface(struct sfs_adapter *adapter);

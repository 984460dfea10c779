/* Brings the object store into line with what the tracker counts, as the reconciler does a store.
 * The tracker has one node at a time do this, so it does not depend on who wrote an object. */
#pragma once

#include "node/link.h"

/* Deletes objects and unfinished uploads that nobody can use, and reports those that are missing or
 * sound again. It goes through all of the cluster's objects. */
int sfs_sweep(struct sfs_runtime *runtime, struct sfs_link *link, const struct sfs_wait *wait,
              struct sfs_error *err);

/* How a cluster comes to be in etcd: empty, or moved there from its tracker's store.
 *
 * A move first takes tracker.log into the store's folder `moved`, so that no release can be a
 * tracker from it any more. It deletes the log once etcd has it, and the folder stays as a sign. */
#pragma once

#include "etcd/election.h"
#include "store/store.h"

bool sfs_store_has_moved(const struct sfs_store *store);

/* Gives the id of the cluster in etcd, or 0 if there is none and this store may found it. It fails
 * finally if the store does not belong there. */
int sfs_founding_check(struct sfs_etcd *etcd, const struct sfs_store *store, bool is_candidate,
                       uint64_t *cluster, const struct sfs_wait *wait, struct sfs_error *err);

/* The same for the node that has been elected, which founds the cluster if there is none. */
int sfs_founding_ensure(struct sfs_etcd *etcd, struct sfs_term *term, struct sfs_store *store,
                        uint64_t *cluster, struct sfs_error *err);

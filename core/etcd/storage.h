/* The tracker's storage in etcd: a snapshot, a log of the changes since, and a head that says
 * where those are. A sync writes all that was appended as one batch. */
#pragma once

#include "etcd/election.h"
#include "tracker/storage.h"
#include "volume/scratch.h"

/* Borrows everything. It writes only during the term. A snapshot waits in the scratch directory
 * until it is published. Publishing one without having loaded founds the cluster. */
struct sfs_storage *sfs_etcd_storage_new(struct sfs_etcd *etcd, struct sfs_term *term,
                                         uint64_t cluster, struct sfs_scratch_space *scratch,
                                         struct sfs_error *err);

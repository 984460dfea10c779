/* Heartbeats, which admit nodes, renew their leases and bring them news. Needs the ledger's lock.
 */
#pragma once

#include "tracker/service/visit.h"

int sfs_serve_heartbeat(struct sfs_visit *visit);
/* For a node that has left or restarted. */
void sfs_service_end_leases(struct sfs_service *service, struct sfs_contact *contact);

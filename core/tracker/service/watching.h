/* The service's part in watching. Both need the ledger's lock. */
#pragma once

#include "tracker/service/visit.h"

/* Keeps those that a heartbeat brings. */
void sfs_keep_vitals(struct sfs_visit *visit);
/* It grants no lease, and does not start a shuffle's ttl again. */
int sfs_serve_watch(struct sfs_visit *visit);

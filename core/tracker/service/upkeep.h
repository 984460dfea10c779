/* What the tracker does unasked. */
#pragma once

#include "tracker/service/state.h"

void sfs_service_restart_clocks(struct sfs_service *service, int64_t now);
void sfs_service_compact(struct sfs_service *service, bool is_last);

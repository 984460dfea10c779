/* The range bounds of a job that is given none. */
#pragma once

#include "job.h"

/* Adds them to the settings: from the inputs, or from what the map command makes of some. */
int sfs_job_choose_bounds(const struct sfs_job *job, const struct sfs_sources *sources,
                          struct sfs_settings *settings, struct sfs_error *err);

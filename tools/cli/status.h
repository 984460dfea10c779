#pragma once

#include "base/error.h"

/* Rewrites the message to say what the shuffle still lacks. */
void sfs_explain_time_out(const char *job, struct sfs_error *err);

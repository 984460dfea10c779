/* `shufflefs status JOB --hot-keys`. */
#pragma once

#include "base/error.h"

int sfs_print_hot_keys(const char *job, bool as_json, struct sfs_error *err);

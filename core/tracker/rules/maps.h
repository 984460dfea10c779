/* The rules for attempts, commits and the removal of maps. */
#pragma once

#include "tracker/rules/matter.h"

int sfs_decide_begin(const struct sfs_matter *at, const Sfs__Begin *begin);
int sfs_decide_closing(const struct sfs_matter *at, const Sfs__Closing *closing);
int sfs_decide_commit(const struct sfs_matter *at, const Sfs__Commit *commit);
int sfs_decide_end(const struct sfs_matter *at, const Sfs__End *end);
int sfs_decide_fail_map(const struct sfs_matter *at, const Sfs__FailMap *fail);
int sfs_decide_remove_map(const struct sfs_matter *at, const char *name);

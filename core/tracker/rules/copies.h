/* The rules for copies that nodes have made, or have found damaged. */
#pragma once

#include "tracker/rules/matter.h"

/* A copy that is of no use is no failure: the answer says whether it counts. */
int sfs_decide_add_copy(const struct sfs_matter *at, const Sfs__AddCopy *add);
int sfs_decide_report(const struct sfs_matter *at, const Sfs__ReportCopies *report);

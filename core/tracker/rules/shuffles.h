/* The rules for a shuffle as a whole. */
#pragma once

#include "tracker/rules/matter.h"

int sfs_decide_create(const struct sfs_matter *at, const Sfs__Create *create);
int sfs_decide_configure(const struct sfs_matter *at, const Sfs__Configure *configure);
int sfs_decide_privacy(const struct sfs_matter *at, const Sfs__Privacy *privacy);
int sfs_decide_seal(const struct sfs_matter *at);
int sfs_decide_unseal(const struct sfs_matter *at);
/* Also unasked, at the end of its ttl. */
void sfs_decide_removal(const struct sfs_shuffle_state *shuffle, struct sfs_decision *decision);
int sfs_decide_remove(const struct sfs_matter *at, const Sfs__Remove *remove);
int sfs_decide_recount(const struct sfs_matter *at, const Sfs__Totals *totals);

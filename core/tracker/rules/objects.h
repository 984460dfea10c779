/* The rules for copies in an object store. An object may come to count only while its upload is
 * open, and an id is never open twice. So one that is neither open nor counted can be deleted. */
#pragma once

#include "tracker/rules/matter.h"

int sfs_decide_begin_upload(const struct sfs_matter *at, const Sfs__BeginUpload *begin);
/* An object that is of no use is no failure: the answer says whether the map has one. */
int sfs_decide_add_object(const struct sfs_matter *at, const Sfs__AddObject *add);

/* Gives the map the object of the node's open upload, unless it has a sound one. Returns whether it
 * did. The map must not have been located. */
bool sfs_rule_take_object(const struct sfs_matter *at, uint64_t object, struct sfs_map *map);

/* Effects on members and their uploads. */
#pragma once

#include "tracker/apply/target.h"

int sfs_apply_upload(const struct sfs_target *at, const Sfs__Upload *given);
int sfs_apply_upload_ended(const struct sfs_target *at, const Sfs__Upload *given, bool counts);
int sfs_apply_member(const struct sfs_target *at, const Sfs__Member *given);
void sfs_state_free_member(struct sfs_state *state, struct sfs_member_state *member);

/* Starting an attempt, and telling the tracker of it. */
#pragma once

#include "node/attempt/state.h"

int sfs_attempt_register(struct sfs_attempt *attempt, struct sfs_verdict *verdict,
                         const struct sfs_wait *wait, struct sfs_error *err);
struct sfs_writer_options sfs_attempt_writer_options(struct sfs_attempt *attempt,
                                                     struct sfs_recipe *recipe);

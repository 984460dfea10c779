/* Sorting or merging a very long record takes several copies of it, in memory that the budget may
 * not have. So in the whole process one thread at a time does that, and claims room for them. */
#pragma once

#include "base/budget.h"
#include "base/scope.h"

struct sfs_long_turn {
    struct sfs_claim *claim; /* NULL if no turn was needed */
    size_t claimed;
};

/* Waits for the turn if `length` is long for the claim's budget. The claim may be NULL. */
struct sfs_long_turn sfs_long_turn_begin(struct sfs_claim *claim, size_t length);
void sfs_long_turn_end(const struct sfs_long_turn *turn);
#define SFS_AUTO_LONG_TURN SFS_AUTO(sfs_long_turn_end) __attribute__((unused))

#include "record/long_records.h"

#include "base/bytes.h"

enum { RECORDS_PER_BUDGET = 256, COPIES = 3 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct sfs_long_turn sfs_long_turn_begin(struct sfs_claim *claim, size_t length)
{
    if (!claim || length <= SFS_MIB ||
        length <= sfs_budget_limit(claim->budget) / RECORDS_PER_BUDGET)
        return (struct sfs_long_turn){0};
    pthread_mutex_lock(&lock);
    struct sfs_long_turn turn = {claim, COPIES * length};
    /* Trying makes others spill, which forcing does not. */
    if (!sfs_claim_try(claim, turn.claimed))
        sfs_claim_force(claim, turn.claimed);
    return turn;
}

void sfs_long_turn_end(const struct sfs_long_turn *turn)
{
    if (!turn->claim)
        return;
    sfs_claim_return(turn->claim, turn->claimed);
    pthread_mutex_unlock(&lock);
}

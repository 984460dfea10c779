#include "tracker/decision.h"

void sfs_decision_clear(struct sfs_decision *decision)
{
    sfs_effects_clear(&decision->logged);
    sfs_effects_clear(&decision->unlogged);
}

/* What the rules take besides the state and a request, and what they give. */
#pragma once

#include "tracker/effects.h"

/* All that a decision takes from outside the state. */
struct sfs_occasion {
    uint64_t time_ns;
    uint64_t fresh_id;   /* for a new shuffle */
    size_t memory_limit; /* the state grows no further than this, and its totals half as far */
    uint64_t durable;    /* the sequence of the last change that is */
};

/* With no effects, the request succeeds and changes nothing. */
struct sfs_decision {
    struct sfs_effects logged;
    struct sfs_effects unlogged; /* applied after those; a restart can do without them */
    uint64_t shuffle;            /* that it is about, or 0 */
    bool must_be_durable;        /* before anyone hears of it */
    bool makes_more;             /* so it gets none of the disk's reserve */
};

#define SFS_NO_DECISION ((struct sfs_decision){SFS_NO_EFFECTS, SFS_NO_EFFECTS})
#define SFS_AUTO_DECISION SFS_AUTO(sfs_decision_clear)
void sfs_decision_clear(struct sfs_decision *decision);

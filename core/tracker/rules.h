/* Decides what a request brings about. There is no clock, disk or network here, and the state is
 * only read: the same request on the same state gives the same effects. */
#pragma once

#include "tracker/effects.h"

/* All that a decision takes from outside the state. */
struct sfs_occasion {
    uint64_t time_ns;
    uint64_t fresh_id;   /* for a new shuffle */
    size_t memory_limit; /* the state grows no further than this, and its totals half as far */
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

/* The request's node must be a member, unless this is its heartbeat. */
int sfs_decide(const struct sfs_state *state, const Sfs__Request *request,
               struct sfs_occasion occasion, struct sfs_decision *decision,
               struct sfs_refusal *refusal);

/* What the tracker decides unasked. */
void sfs_decide_start(const struct sfs_state *state, uint64_t self, uint64_t run_id,
                      uint32_t lease_ms, struct sfs_decision *decision);
void sfs_decide_silence(const struct sfs_member_state *member, uint64_t time_ns,
                        struct sfs_decision *decision);
void sfs_decide_departure(const struct sfs_member_state *member, struct sfs_decision *decision);
void sfs_decide_removal(const struct sfs_shuffle_state *shuffle, struct sfs_decision *decision);

/* The tracker decides what counts, and each node brings its store into line with that. */
#pragma once

#include "messages/messages.h"
#include "node/copy_report.h"
#include "store/holdings.h"

enum sfs_action {
    SFS_DELETE,         /* it is held, and does not count */
    SFS_REPORT_DAMAGED, /* it counts as sound, and is missing or damaged */
    SFS_VERIFY,         /* it counts as damaged, and may be sound after all */
    SFS_LOOK_AGAIN,     /* its attempt is open, so a commit that is delayed could still count */
};

typedef int sfs_action_fn(void *context, enum sfs_action action, uint64_t shuffle, uint64_t attempt,
                          struct sfs_error *err);

/* A pure function of what is assigned and what is held, in the order of sfs_holdings_copy. What a
 * live attempt holds is left alone. `held` must be older than the assignment, or a map that has
 * just committed would look unwanted. */
int sfs_plan_reconciling(const Sfs__Assignment *assignment, const struct sfs_holding *held,
                         size_t held_count, sfs_action_fn *act, void *context,
                         struct sfs_error *err);

/* Asks, plans and acts. Returns 1 if it should run again soon. */
int sfs_reconcile(struct sfs_runtime *runtime, struct sfs_link *link, const struct sfs_wait *wait,
                  struct sfs_error *err);

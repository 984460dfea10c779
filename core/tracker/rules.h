/* Decides what a request brings about. There is no clock, disk or network here, and the state is
 * only read: the same request on the same state gives the same effects. */
#pragma once

#include "tracker/rules/members.h"
#include "tracker/rules/shuffles.h"

/* The request's node must be a member, unless this is its heartbeat. */
int sfs_decide(const struct sfs_state *state, const Sfs__Request *request,
               struct sfs_occasion occasion, struct sfs_decision *decision,
               struct sfs_refusal *refusal);

/* The steps that all kinds of request take. Each needs the ledger's lock. */
#pragma once

#include "tracker/service/state.h"

/* One request while it is being answered. */
struct sfs_visit {
    struct sfs_service *service;
    struct sfs_state *state;
    const Sfs__Request *request;
    Sfs__Reply *reply;
    struct sfs_region *region;
    const struct sfs_wait *wait;
    int64_t hold_until_ms;
    struct sfs_contact *contact;
    struct sfs_refusal refusal;
    uint64_t ticket;
    uint64_t must_be_durable;
};

/* Waits for the condition, at most until `until_ms`. False, at once, if the request has been held
 * as long as it may be. */
bool sfs_visit_hold(struct sfs_visit *visit, pthread_cond_t *condition, int64_t until_ms);
/* Has the rules decide the request, and records the outcome. */
int sfs_visit_execute(struct sfs_visit *visit);
/* Notes that the request's node is alive. */
void sfs_visit_hear(struct sfs_visit *visit);

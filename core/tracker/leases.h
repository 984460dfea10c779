/* Which nodes may be answering from memory about which shuffles. A summary comes with a lease on
 * its shuffle, which the node honours for SFS_SHUFFLE_LEASE_MS and only while its heartbeats are
 * being answered. To revoke one, the tracker tells the node in such an answer, and waits until the
 * next heartbeat confirms that or the last one's time has run out. None of this outlasts the
 * process. Not thread-safe. */
#pragma once

#include "tracker/apply.h"

/* The tracker's dealings with one node. */
struct sfs_contact {
    uint64_t node;
    int64_t heard_ms;
    int64_t leased_until_ms; /* when the node stops trusting its leases, unless it is renewed */
    bool holds_old_leases;   /* perhaps, from before the tracker started */
    bool has_news;           /* its heartbeat should be answered now */
    pthread_cond_t woken;    /* for that heartbeat */
    unsigned visitors;       /* requests that are being answered */

    uint64_t awaited_up_to; /* readers wait for the closes that it announced up to this clock */
    uint64_t rival;         /* another incarnation that wants its place */
    bool heard_since_rival;
    uint64_t reconciled_serial; /* of its last request for what it should hold */

    Sfs__Vitals *vitals; /* the last that it told, or NULL */
    int64_t vitals_ms;

    struct sfs_lease *revoked; /* and not confirmed yet */
    UT_hash_handle hh;
};

/* Zero-initialise it. */
struct sfs_leases {
    struct sfs_contact *contacts;
    struct sfs_lease *by_key;
    struct sfs_leased *shuffles;
    struct sfs_lease *binding; /* revoked ones that others wait for */
};

void sfs_leases_clear(struct sfs_leases *leases);

struct sfs_contact *sfs_contact_find(const struct sfs_leases *leases, uint64_t node);
/* NULL for lack of memory. */
struct sfs_contact *sfs_contact_ensure(struct sfs_leases *leases, uint64_t node);
void sfs_contact_wake(struct sfs_contact *contact);
void sfs_contact_forget_vitals(struct sfs_contact *contact);

/* False for lack of memory; the summary must then not be sent. */
bool sfs_lease_grant(struct sfs_leases *leases, struct sfs_contact *contact,
                     const struct sfs_shuffle_state *shuffle, int64_t now_ms);
void sfs_leases_revoke(struct sfs_leases *leases, uint64_t shuffle, enum sfs_outdating how,
                       uint64_t clock);
/* The node has acted on the revocations up to this clock. */
void sfs_leases_confirm(struct sfs_leases *leases, struct sfs_contact *contact, uint64_t clock);
void sfs_leases_tell(const struct sfs_contact *contact, Sfs__News *news, struct sfs_region *region);

/* Until when some node may still show what was taken, up to this clock, from the shuffle of this
 * id or name. In the past if none may. */
int64_t sfs_leases_stale_until(const struct sfs_leases *leases, uint64_t shuffle, const char *name,
                               uint64_t clock);

/* Drops leases that have run out, and contacts that are no members. */
void sfs_leases_expire(struct sfs_leases *leases, const struct sfs_state *state, int64_t now_ms);

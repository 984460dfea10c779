#include "tracker/leases.h"

/* Beyond the node's own term, for clocks that run at slightly different rates. */
enum { MARGIN_MS = 1000 };

/* A shuffle that has leases, even if it has been removed. */
struct sfs_leased {
    uint64_t id, name_hash;
    struct sfs_lease *leases;
    UT_hash_handle hh;
};

struct lease_key {
    uint64_t shuffle, node;
};

struct sfs_lease {
    struct lease_key key;
    struct sfs_leased *shuffle;
    struct sfs_contact *contact;
    int64_t granted_ms;
    bool is_held;             /* granted, and not revoked since */
    uint64_t revoked_at;      /* 0 unless it is among the contact's revoked ones */
    uint64_t binding_at;      /* 0 unless it is among the binding ones */
    int64_t binding_until_ms; /* when the node will have stopped trusting it anyway */
    struct sfs_lease *prev, *next;
    struct sfs_lease *revoked_prev, *revoked_next;
    struct sfs_lease *binding_prev, *binding_next;
    UT_hash_handle hh;
};

struct sfs_contact *sfs_contact_find(const struct sfs_leases *leases, uint64_t node)
{
    struct sfs_contact *contact;
    HASH_FIND(hh, leases->contacts, &node, sizeof node, contact);
    return contact;
}

struct sfs_contact *sfs_contact_ensure(struct sfs_leases *leases, uint64_t node)
{
    struct sfs_contact *contact = sfs_contact_find(leases, node);
    if (contact || !(contact = malloc(sizeof *contact)))
        return contact;
    *contact = (struct sfs_contact){.node = node, .woken = PTHREAD_COND_INITIALIZER};
    HASH_ADD(hh, leases->contacts, node, sizeof node, contact);
    if (!SFS_HASH_ADDED(contact))
        free(SFS_TAKE(contact));
    return contact;
}

void sfs_contact_forget_vitals(struct sfs_contact *contact)
{
    sfs__vitals__free_unpacked(SFS_TAKE(contact->vitals), NULL);
}

void sfs_contact_wake(struct sfs_contact *contact)
{
    contact->has_news = true;
    pthread_cond_broadcast(&contact->woken);
}

static struct sfs_leased *find_leased(const struct sfs_leases *leases, uint64_t id)
{
    struct sfs_leased *shuffle;
    HASH_FIND(hh, leases->shuffles, &id, sizeof id, shuffle);
    return shuffle;
}

static struct sfs_leased *ensure_leased(struct sfs_leases *leases,
                                        const struct sfs_shuffle_state *state)
{
    struct sfs_leased *shuffle = find_leased(leases, state->id);
    if (shuffle || !(shuffle = malloc(sizeof *shuffle)))
        return shuffle;
    *shuffle = (struct sfs_leased){state->id, sfs_hash(state->name, strlen(state->name))};
    HASH_ADD(hh, leases->shuffles, id, sizeof shuffle->id, shuffle);
    if (!SFS_HASH_ADDED(shuffle))
        free(SFS_TAKE(shuffle));
    return shuffle;
}

static struct sfs_lease *add_lease(struct sfs_leases *leases, struct sfs_contact *contact,
                                   const struct sfs_shuffle_state *state)
{
    struct sfs_leased *shuffle = ensure_leased(leases, state);
    struct sfs_lease *lease = shuffle ? malloc(sizeof *lease) : NULL;
    if (!lease)
        return NULL;
    *lease = (struct sfs_lease){{state->id, contact->node}, shuffle, contact};
    HASH_ADD(hh, leases->by_key, key, sizeof lease->key, lease);
    if (SFS_HASH_ADDED(lease))
        DL_APPEND(shuffle->leases, lease);
    else
        free(SFS_TAKE(lease));
    return lease;
}

bool sfs_lease_grant(struct sfs_leases *leases, struct sfs_contact *contact,
                     const struct sfs_shuffle_state *shuffle, int64_t now_ms)
{
    struct lease_key key = {shuffle->id, contact->node};
    struct sfs_lease *lease;
    HASH_FIND(hh, leases->by_key, &key, sizeof key, lease);
    if (!lease && !(lease = add_lease(leases, contact, shuffle)))
        return false;
    lease->is_held = true;
    lease->granted_ms = now_ms;
    return true;
}

void sfs_leases_revoke(struct sfs_leases *leases, uint64_t shuffle, enum sfs_outdating how,
                       uint64_t clock)
{
    const struct sfs_leased *leased = find_leased(leases, shuffle);
    for (struct sfs_lease *lease = leased ? leased->leases : NULL; lease; lease = lease->next) {
        /* One whose revocation is not confirmed may still be in use. */
        if (!lease->is_held && !lease->revoked_at)
            continue;
        if (!lease->revoked_at)
            DL_APPEND2(lease->contact->revoked, lease, revoked_prev, revoked_next);
        lease->is_held = false;
        lease->revoked_at = clock;
        sfs_contact_wake(lease->contact);
        if (how != SFS_FALSIFIES)
            continue;
        if (!lease->binding_at)
            DL_APPEND2(leases->binding, lease, binding_prev, binding_next);
        lease->binding_at = lease->binding_at ?: clock;
        lease->binding_until_ms = lease->contact->leased_until_ms;
    }
}

static void end_revocation(struct sfs_leases *leases, struct sfs_lease *lease)
{
    if (lease->revoked_at)
        DL_DELETE2(lease->contact->revoked, lease, revoked_prev, revoked_next);
    if (lease->binding_at)
        DL_DELETE2(leases->binding, lease, binding_prev, binding_next);
    lease->revoked_at = lease->binding_at = 0;
}

void sfs_leases_confirm(struct sfs_leases *leases, struct sfs_contact *contact, uint64_t clock)
{
    struct sfs_lease *lease, *following;
    DL_FOREACH_SAFE2 (contact->revoked, lease, following, revoked_next)
        if (lease->revoked_at <= clock)
            end_revocation(leases, lease);
        else if (lease->binding_at)
            lease->binding_at = MAX(lease->binding_at, clock + 1);
}

void sfs_leases_tell(const struct sfs_contact *contact, Sfs__News *news, struct sfs_region *region)
{
    for (const struct sfs_lease *lease = contact->revoked; lease; lease = lease->revoked_next) {
        Sfs__News__Revocation revocation = {SFS_IS(news__revocation), .shuffle = lease->key.shuffle,
                                            .clock = lease->revoked_at};
        SFS_PUSH(region, news->revocations, news->n_revocations, SFS_KEEP(region, revocation));
    }
}

int64_t sfs_leases_stale_until(const struct sfs_leases *leases, uint64_t shuffle, const char *name,
                               uint64_t clock)
{
    uint64_t name_hash = name && leases->binding ? sfs_hash(name, strlen(name)) : 0;
    int64_t until_ms = 0;
    for (const struct sfs_lease *lease = leases->binding; lease; lease = lease->binding_next)
        if (lease->binding_at <= clock &&
            (lease->key.shuffle == shuffle || (name && lease->shuffle->name_hash == name_hash)))
            until_ms = MAX(until_ms, lease->binding_until_ms);
    return until_ms;
}

static void free_lease(struct sfs_leases *leases, struct sfs_lease *lease)
{
    end_revocation(leases, lease);
    DL_DELETE(lease->shuffle->leases, lease);
    HASH_DEL(leases->by_key, lease);
    free(lease);
}

static bool is_obsolete(const struct sfs_contact *contact, const struct sfs_state *state,
                        int64_t now_ms)
{
    return !state || (!sfs_state_member(state, contact->node) && contact->visitors == 0 &&
                      now_ms > contact->leased_until_ms);
}

/* With no state, everything goes. */
void sfs_leases_expire(struct sfs_leases *leases, const struct sfs_state *state, int64_t now_ms)
{
    struct sfs_lease *lease, *next_lease;
    HASH_ITER (hh, leases->by_key, lease, next_lease)
        if (now_ms - lease->granted_ms > SFS_SHUFFLE_LEASE_MS + MARGIN_MS ||
            (!lease->is_held && !lease->revoked_at) || is_obsolete(lease->contact, state, now_ms))
            free_lease(leases, lease);
    struct sfs_leased *shuffle, *next_shuffle;
    HASH_ITER (hh, leases->shuffles, shuffle, next_shuffle)
        if (!shuffle->leases) {
            HASH_DEL(leases->shuffles, shuffle);
            free(shuffle);
        }
    struct sfs_contact *contact, *next_contact;
    HASH_ITER (hh, leases->contacts, contact, next_contact)
        if (is_obsolete(contact, state, now_ms)) {
            HASH_DEL(leases->contacts, contact);
            sfs_contact_forget_vitals(contact);
            free(contact);
        }
}

void sfs_leases_clear(struct sfs_leases *leases)
{
    sfs_leases_expire(leases, NULL, 0);
}

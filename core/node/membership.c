#include "node/membership.h"

#include "base/table.h"

#include <stdio.h>

struct member {
    uint64_t id, object_store;
    uint32_t protocol;
    bool silent, stopped;
    Sfs__Duty duty;
    char zone[SFS_ZONE_SIZE];
    UT_hash_handle hh;
    char address[];
};

struct sfs_membership {
    pthread_mutex_t lock;
    struct member *members;
    uint64_t run, version;
};

struct sfs_membership *sfs_membership_new(struct sfs_error *err)
{
    struct sfs_membership *membership = sfs_calloc(1, sizeof *membership, err);
    if (membership)
        pthread_mutex_init(&membership->lock, NULL);
    return membership;
}

static void forget(struct sfs_membership *membership, struct member *member)
{
    HASH_DEL(membership->members, member);
    free(member);
}

void sfs_membership_free(struct sfs_membership *membership)
{
    while (membership && membership->members)
        forget(membership, membership->members);
    free(membership);
}

static struct member *find(const struct sfs_membership *membership, uint64_t id)
{
    struct member *member;
    HASH_FIND(hh, membership->members, &id, sizeof id, member);
    return member;
}

uint64_t sfs_membership_version(struct sfs_membership *membership, uint64_t run)
{
    SFS_LOCKED(&membership->lock);
    return membership->run == run ? membership->version : 0;
}

static int put(struct sfs_membership *membership, const Sfs__Member *given, struct sfs_error *err)
{
    struct member *member = find(membership, given->id);
    if (member)
        forget(membership, member);
    if (given->presence == SFS__PRESENCE__LEFT)
        return 0;
    size_t address_size = strlen(given->address) + 1;
    if (!(member = sfs_calloc(1, sizeof *member + address_size, err)))
        return -1;
    *member = (struct member){given->id,       given->object_store,
                              given->protocol, given->presence == SFS__PRESENCE__SILENT,
                              given->stopped,  given->duty};
    (void)snprintf(member->zone, sizeof member->zone, "%s", given->zone);
    memcpy(member->address, given->address, address_size);
    HASH_ADD(hh, membership->members, id, sizeof member->id, member);
    if (SFS_HASH_ADDED(member))
        return 0;
    free(member);
    return SFS_FAIL_MEMORY(err);
}

int sfs_membership_update(struct sfs_membership *membership, uint64_t run,
                          const Sfs__Members *members, struct sfs_error *err)
{
    SFS_LOCKED(&membership->lock);
    /* Replies can overtake each other. */
    if (run < membership->run ||
        (run == membership->run && members->version <= membership->version) ||
        (!members->whole && membership->version == 0))
        return 0;
    while (members->whole && membership->members)
        forget(membership, membership->members);
    membership->run = run;
    membership->version = 0;
    for (size_t i = 0; i < members->n_members; i++)
        SFS_TRY(put(membership, members->members[i], err));
    membership->version = members->version;
    return 0;
}

bool sfs_membership_find(void *context, uint64_t node, char address[SFS_ADDRESS_SIZE])
{
    struct sfs_membership *membership = context;
    SFS_LOCKED(&membership->lock);
    const struct member *member = find(membership, node);
    (void)snprintf(address, SFS_ADDRESS_SIZE, "%s", member ? member->address : "");
    return member && !member->silent && member->duty != SFS__DUTY__DRAINED && address[0];
}

bool sfs_membership_has_stopped(struct sfs_membership *membership, uint64_t node)
{
    SFS_LOCKED(&membership->lock);
    const struct member *member = find(membership, node);
    return member && member->stopped;
}

static bool can_take_copy(const struct member *member, const struct sfs_choice *choice)
{
    return !member->silent && member->duty == SFS__DUTY__SERVING && member->address[0] &&
           member->protocol >= SFS_PROTOCOL &&
           !sfs_is_among(choice->holders, choice->holder_count, member->id) &&
           !sfs_is_among(choice->excluded, choice->excluded_count, member->id);
}

/* A holder that is being drained leaves its zone free. */
static bool has_new_zone(const struct sfs_membership *membership, const struct member *member,
                         const struct sfs_choice *choice)
{
    for (size_t i = 0; i < choice->holder_count; i++) {
        const struct member *holder = find(membership, choice->holders[i]);
        if (holder && holder->duty == SFS__DUTY__SERVING && strcmp(holder->zone, member->zone) == 0)
            return false;
    }
    return true;
}

uint64_t sfs_membership_choose(struct sfs_membership *membership, const struct sfs_choice *choice)
{
    SFS_LOCKED(&membership->lock);
    uint64_t best = 0, best_rank = 0;
    for (const struct member *member = membership->members; member; member = member->hh.next) {
        if (!can_take_copy(member, choice))
            continue;
        uint64_t rank = (uint64_t)has_new_zone(membership, member, choice) << 62 |
                        (uint64_t)!sfs_suspects_have(choice->suspects, member->id) << 63 |
                        sfs_mix(choice->seed + member->id) >> 2;
        if (rank >= best_rank) {
            best = member->id;
            best_rank = rank;
        }
    }
    return best;
}

struct sfs_peer *sfs_membership_list(struct sfs_membership *membership, size_t *count,
                                     struct sfs_error *err)
{
    SFS_LOCKED(&membership->lock);
    struct sfs_peer *peers = sfs_calloc(HASH_COUNT(membership->members), sizeof *peers, err);
    *count = 0;
    for (const struct member *member = membership->members; peers && member;
         member = member->hh.next) {
        if (sfs_is_object_store(member->id))
            continue;
        struct sfs_peer *peer = &peers[(*count)++];
        *peer = (struct sfs_peer){member->id, member->silent, member->duty};
        memcpy(peer->zone, member->zone, sizeof peer->zone);
        (void)snprintf(peer->address, sizeof peer->address, "%s", member->address);
    }
    return peers;
}

static bool is_running_node(const struct member *member)
{
    return !member->silent && !sfs_is_object_store(member->id);
}

bool sfs_membership_all_reach(struct sfs_membership *membership, uint64_t object_store)
{
    SFS_LOCKED(&membership->lock);
    for (const struct member *member = membership->members; member; member = member->hh.next)
        if (is_running_node(member) && member->object_store != object_store)
            return false;
    return true;
}

bool sfs_membership_is_upgraded(struct sfs_membership *membership)
{
    SFS_LOCKED(&membership->lock);
    for (const struct member *member = membership->members; member; member = member->hh.next)
        if (is_running_node(member) && member->protocol < SFS_PROTOCOL)
            return false;
    return true;
}

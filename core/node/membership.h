/* The nodes of the cluster, as the tracker last described them. Thread-safe. */
#pragma once

#include "messages/messages.h"
#include "model/names.h"
#include "model/suspects.h"

struct sfs_peer {
    uint64_t id;
    bool silent;
    Sfs__Duty duty;
    char address[SFS_ADDRESS_SIZE], zone[SFS_ZONE_SIZE];
};

struct sfs_membership;

struct sfs_membership *sfs_membership_new(struct sfs_error *err);
/* Accepts NULL. */
void sfs_membership_free(struct sfs_membership *membership);

/* The version that it has of that run of the tracker's list, or 0. */
uint64_t sfs_membership_version(struct sfs_membership *membership, uint64_t run);
int sfs_membership_update(struct sfs_membership *membership, uint64_t run,
                          const Sfs__Members *members, struct sfs_error *err);

/* Copies the node's address; false if it is silent, drained or unknown, or does not listen. */
bool sfs_membership_find(void *membership, uint64_t node, char address[SFS_ADDRESS_SIZE]);
/* Whether it has been unmounted, which is known before it falls silent. */
bool sfs_membership_has_stopped(struct sfs_membership *membership, uint64_t node);

struct sfs_choice {
    uint64_t seed;           /* different seeds spread the choices evenly */
    const uint64_t *holders; /* these are not chosen, nor their zones if that can be helped */
    size_t holder_count;
    const uint64_t *excluded;
    size_t excluded_count;
    struct sfs_suspects *suspects; /* are chosen last, whatever their zone */
};

/* A node that can take a copy, or 0 if there is none. */
uint64_t sfs_membership_choose(struct sfs_membership *membership, const struct sfs_choice *choice);

/* For the caller to free. */
struct sfs_peer *sfs_membership_list(struct sfs_membership *membership, size_t *count,
                                     struct sfs_error *err);
/* Whether every node that is alive speaks today's protocol. */
bool sfs_membership_is_upgraded(struct sfs_membership *membership);
/* Whether every node that is alive has that object store. */
bool sfs_membership_all_reach(struct sfs_membership *membership, uint64_t object_store);

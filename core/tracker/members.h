/* The nodes of a cluster, as the tracker keeps them and as each node mirrors them.
 * Not thread-safe. */
#pragma once

#include "base/table.h"
#include "base/wire.h"
#include "model/names.h"

struct sfs_member {
    uint64_t id, version;
    char address[SFS_ADDRESS_SIZE]; /* empty if it does not listen */
    bool silent;
    /* Only on the tracker, and not durable. */
    int64_t heard_ms;
    uint64_t removals;
    UT_hash_handle hh;
};

struct sfs_members {
    struct sfs_member *table;
    uint64_t version;
};

void sfs_members_clear(struct sfs_members *members);
struct sfs_member *sfs_members_find(const struct sfs_members *members, uint64_t id);
struct sfs_member *sfs_members_ensure(struct sfs_members *members, uint64_t id,
                                      struct sfs_error *err);

/* Those that changed after version `since`; nothing at all if none did. */
void sfs_members_encode(const struct sfs_members *members, uint64_t since, struct sfs_buffer *out);
int sfs_members_merge(struct sfs_members *members, struct sfs_slice changes, struct sfs_error *err);

/* Committed maps as readers see them. A roster is immutable once shared. */
#pragma once

#include "base/buffer.h"

#include <stdatomic.h>

struct sfs_map_info {
    const char *name;
    uint64_t content;       /* the same for as long as the map's bytes are, even if it is redone */
    uint64_t attempt, node; /* where to read it */
    uint64_t bytes, time_ns;
    bool lost;
};

struct sfs_roster {
    atomic_uint references;
    size_t count, lost_count;
    uint64_t time_ns; /* of the latest commit */
    struct sfs_map_info maps[];
};

/* Copies the maps and their names, in strverscmp order. */
struct sfs_roster *sfs_roster_new(const struct sfs_map_info *maps, size_t count,
                                  struct sfs_error *err);
struct sfs_roster *sfs_roster_retain(struct sfs_roster *roster);
/* Accepts NULL. */
void sfs_roster_release(struct sfs_roster *roster);
SFS_DEFINE_SCOPED(sfs_roster, sfs_roster_release)
#define SFS_AUTO_ROSTER SFS_AUTO(sfs_roster_release_scoped)

/* Committed maps as the readers of a partition see them: in name order, each with the copy to try
 * first. A roster is immutable once shared. */
#pragma once

#include "base/cache.h"
#include "base/region.h"
#include "model/map.h"

/* Packed, since a roster may hold a million. */
struct __attribute__((packed)) sfs_roster_entry {
    const char *name;
    uint64_t content;
    uint64_t attempt, node;
    bool empty : 1, lost : 1;
    uint8_t copy_count : 3;        /* 0 unless several are sound */
    const struct sfs_copy *copies; /* that one among them */
};

struct sfs_roster {
    struct sfs_cached cached; /* which counts its users */
    struct sfs_roster_entry *maps;
    size_t count, capacity;
    struct sfs_region names;
};

/* Borrows from the map. */
struct sfs_roster_entry sfs_roster_entry_of(const struct sfs_map *map, uint64_t reader);

/* NULL if it has no such map. */
const struct sfs_roster_entry *sfs_roster_find(const struct sfs_roster *roster, const char *name);
/* Fills `copies` with the entry's sound ones, and returns their number. */
size_t sfs_roster_entry_copies(const struct sfs_roster_entry *entry, struct sfs_copy *copies);

/* It is the caller's alone, to fill and then share or discard. */
struct sfs_roster *sfs_roster_new(size_t expected_count, struct sfs_error *err);
/* Copies what the entry points to. */
int sfs_roster_add(struct sfs_roster *roster, struct sfs_roster_entry entry, struct sfs_error *err);
void sfs_roster_discard(struct sfs_roster *roster);
/* Hands it to the cache. Returns it, or one that was there under that key, to be released. */
struct sfs_roster *sfs_roster_share(struct sfs_roster *roster, struct sfs_cache *cache,
                                    struct sfs_cache_key key);
/* The same for one that nobody else will look for: it is charged to the cache while it is used. */
struct sfs_roster *sfs_roster_lend(struct sfs_roster *roster, struct sfs_cache *cache);

struct sfs_roster *sfs_roster_retain(struct sfs_roster *roster);
/* Accepts NULL. */
void sfs_roster_release(struct sfs_roster *roster);
SFS_DEFINE_SCOPED(sfs_roster, sfs_roster_release)
#define SFS_AUTO_ROSTER SFS_AUTO(sfs_roster_release_scoped)

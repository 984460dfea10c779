/* One shuffle's state. The tracker holds the original and each node a mirror, which it brings up
 * to date with what has changed since the version that it has. Not thread-safe. */
#pragma once

#include "codec/digest.h"
#include "model/names.h"
#include "model/roster.h"
#include "model/sizes.h"
#include "tracker/members.h"

enum { SFS_MOST_LOCATIONS = 3, SFS_MOST_OPEN_ATTEMPTS = 4096 /* of one name */ };

struct sfs_open_attempt {
    uint64_t attempt, node;
    uint64_t closing; /* only rises; odd while a close that has returned may prove the last */
};

/* Everything about one name in map/. With none of its three parts it is a tombstone, which tells
 * mirrors of a removal. */
struct sfs_map_state {
    uint64_t version;

    uint64_t attempt; /* the one that counts; 0 if none has committed */
    uint64_t content; /* the first that committed */
    uint64_t locations[SFS_MOST_LOCATIONS], location_count;
    struct sfs_digest digest;
    uint64_t bytes, time_ns;
    bool has_header, damaged;

    char *failure;

    struct sfs_open_attempt *open;
    size_t open_count, open_capacity;

    uint64_t removed_by;               /* the request, which may be repeated */
    struct sfs_map_state *prev, *next; /* in order of version */
    UT_hash_handle hh;
    char name[];
};

struct sfs_shuffle_state {
    uint64_t id, version;
    char name[SFS_NAME_SIZE];
    uint64_t created_by; /* the request, which may be repeated */
    uint64_t owner;      /* the group's id above the user's */
    uint64_t created_ns;

    struct sfs_buffer settings;
    uint64_t settings_version;
    uint64_t partitions, maps_expected, format, ttl_ms;
    bool sync, list_empty;

    struct sfs_buffer header;
    uint64_t header_fingerprint, header_version, maps_with_header;

    bool started, sealed;
    uint64_t generation, committed, spills;
    uint64_t stamp; /* of the committed maps' contents: equal stamps mean equal partitions */
    struct sfs_error last_error;
    uint64_t last_error_ns;

    struct sfs_map_state *maps, *by_version;
    uint64_t oldest_delta; /* a mirror older than this has missed a tombstone */

    uint64_t open_attempts; /* only in mirrors */

    /* Only on the tracker. A removed map's sizes are not kept, so removal spoils the totals. */
    struct sfs_block_size *totals;
    uint64_t totals_version; /* 0 while they are spoiled */
    uint64_t removed_since_purge;
    uint64_t must_be_durable; /* the last command that must be before anyone hears of it */
    int64_t used_ms;
    UT_hash_handle hh, by_name;
};

/* Frees what it holds and zeroes it. */
void sfs_shuffle_clear(struct sfs_shuffle_state *shuffle);

struct sfs_map_state *sfs_shuffle_find_map(const struct sfs_shuffle_state *shuffle,
                                           const char *name);
struct sfs_map_state *sfs_shuffle_ensure_map(struct sfs_shuffle_state *shuffle, const char *name,
                                             struct sfs_error *err);
/* Records that the map changed in this version. */
void sfs_shuffle_touch_map(struct sfs_shuffle_state *shuffle, struct sfs_map_state *map,
                           uint64_t version);
void sfs_shuffle_forget_maps(struct sfs_shuffle_state *shuffle);
void sfs_shuffle_purge_tombstones(struct sfs_shuffle_state *shuffle);

/* Also sets the fields that repeat some of them. */
int sfs_shuffle_set_settings(struct sfs_shuffle_state *shuffle, struct sfs_slice text,
                             struct sfs_error *err);

/* EINVAL if the maps that have committed have another header. */
int sfs_shuffle_check_header(const struct sfs_shuffle_state *shuffle, uint64_t fingerprint,
                             struct sfs_error *err);

static inline bool sfs_shuffle_is_complete(const struct sfs_shuffle_state *shuffle)
{
    return shuffle->sealed ||
           (shuffle->maps_expected && shuffle->committed >= shuffle->maps_expected);
}

static inline bool sfs_map_is_tombstone(const struct sfs_map_state *map)
{
    return !map->attempt && !map->failure && map->open_count == 0;
}

struct sfs_open_attempt *sfs_map_find_open(const struct sfs_map_state *map, uint64_t attempt);
bool sfs_map_is_located_at(const struct sfs_map_state *map, uint64_t node);
/* Of a committed map. It borrows the name, and prefers the location `self`. */
struct sfs_map_info sfs_map_describe(const struct sfs_map_state *map,
                                     const struct sfs_members *members, uint64_t self);

/* What changed after version `since`; everything if that is 0; nothing at all if nothing did. */
void sfs_shuffle_encode(const struct sfs_shuffle_state *shuffle, uint64_t since,
                        struct sfs_buffer *out);
/* Ignores changes that are not newer, unless `afresh`. After a failure the version is 0. */
int sfs_shuffle_merge(struct sfs_shuffle_state *shuffle, struct sfs_slice changes, bool afresh,
                      struct sfs_error *err);

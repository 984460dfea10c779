/* Everything that the tracker knows, and ways to read it. Only apply.h changes it.
 * Not thread-safe. */
#pragma once

#include "base/table.h"
#include "messages/messages.h"
#include "model/names.h"
#include "model/settings.h"
#include "model/sizes.h"
#include "tracker/map_table.h"

enum { SFS_REMEMBERED_REQUESTS = 16384 };

struct sfs_run {
    uint64_t id, first_sequence;
    uint32_t lease_ms;
};

/* See Attempt in state.proto. */
struct sfs_open_attempt {
    uint64_t id, closing_sequence;
    bool may_commit, restates_closing;
    uint64_t changed_at;
    size_t staged_count;
    struct sfs_copy staged[SFS_MOST_REPLICAS - 1]; /* oldest first */
    struct sfs_member_state *member;
    struct sfs_shuffle_state *shuffle;
    struct sfs_open_attempt *prev, *next;               /* of its shuffle */
    struct sfs_open_attempt *member_prev, *member_next; /* of its member */
    UT_hash_handle hh;
    char map[];
};

/* See Upload in state.proto. */
struct sfs_open_upload {
    uint64_t ticket, object;
};

/* See Member in state.proto. */
struct sfs_member_state {
    uint64_t id, incarnation, home, object_store;
    Sfs__Presence presence;
    uint32_t protocol;
    bool stopped;
    Sfs__Duty duty;
    char address[SFS_ADDRESS_SIZE], zone[SFS_ZONE_SIZE];
    uint64_t changed_at;
    uint64_t copies, copies_released, copies_wanted;
    struct sfs_open_attempt *attempts;
    struct sfs_open_upload *uploads;
    size_t upload_count, upload_capacity;
    uint64_t sweeper; /* of an object store: the tracker's own note, which no effect touches */
    UT_hash_handle hh;
};

struct sfs_note {
    const char *text;
    uint64_t time_ns;
    UT_hash_handle hh;
    char map[];
};

/* A node that has copies of a shuffle's maps. */
struct sfs_holder {
    uint64_t node, copies;
};

/* The sum of a shuffle's block sizes. A removed map's are not known, so cannot be taken off. */
struct sfs_totals_state {
    uint64_t stamp;           /* they are right only while this is the shuffle's */
    struct sfs_buffer logged; /* as the last Totals effect gave them */
    struct sfs_tally running; /* takes the place of that when a map is added */
};

struct sfs_shuffle_state {
    uint64_t id, created_ns;
    uint32_t user, group;
    bool is_private;
    Sfs__Settings settings;
    Sfs__Header header;
    Sfs__Progress progress;
    struct sfs_name_table maps;
    struct sfs_open_attempt *attempts;
    struct sfs_note *failures, *warnings;
    struct sfs_note *last_error; /* a table of one at most */
    struct sfs_totals_state totals;

    /* These follow from the maps. */
    uint64_t stamp, bytes;
    uint32_t lost, under_replicated, wanted; /* see placement.h */
    /* So that watching need not search the maps. They may lack some if memory was short. */
    struct sfs_name_table lost_names, under_replicated_names;
    uint32_t with_header, with_records, lacking_key[SFS_MAX_FIELDS];
    struct sfs_holder *holders;
    size_t holder_count, holder_capacity;

    uint64_t changed_at, header_changed_at, placement_changed_at;

    /* The tracker's own notes, which no effect touches. */
    uint64_t must_be_durable; /* the last change that must be before anyone hears of it */
    int64_t used_ms;
    uint64_t running, failed_drafts, longest_idle_ms; /* of its tasks, when somebody last watched */

    UT_hash_handle hh, by_name;
    char name[];
};

/* Zero-initialise it. Every `..._at` is a reading of `clock`. */
struct sfs_state {
    uint64_t sequence; /* of the last change that was logged */
    uint64_t clock;    /* rises with every change, logged or not; it starts anew in each run */
    struct sfs_run *runs;
    size_t run_count, run_capacity;

    struct sfs_member_state *members;
    uint64_t members_changed_at, members_forgotten_at;

    struct sfs_shuffle_state *shuffles, *by_name;
    struct sfs_open_attempt *attempts;
    uint64_t shuffles_removed;
    uint64_t lost, under_replicated; /* of all shuffles */

    uint64_t *requests, request_count; /* a ring of the last ones that took effect */
    size_t bytes, tally_bytes;         /* of memory, roughly */
};

struct sfs_member_state *sfs_state_member(const struct sfs_state *state, uint64_t id);
/* A node of release 0.1 that has not left, or NULL. */
const struct sfs_member_state *sfs_state_legacy_member(const struct sfs_state *state);
struct sfs_shuffle_state *sfs_state_shuffle(const struct sfs_state *state, uint64_t id);
struct sfs_shuffle_state *sfs_state_shuffle_named(const struct sfs_state *state, const char *name);
struct sfs_open_attempt *sfs_state_attempt(const struct sfs_state *state, uint64_t id);
/* The shuffle that a request is about, or NULL. */
struct sfs_shuffle_state *sfs_state_subject(const struct sfs_state *state,
                                            const Sfs__Request *request);

bool sfs_state_has_done(const struct sfs_state *state, uint64_t request);
/* Whether this history passes through that moment, which may be NULL. */
bool sfs_state_has_seen(const struct sfs_state *state, const Sfs__Moment *moment);

/* Marks the sound copies that are on silent nodes as unreachable. */
void sfs_state_locate(const struct sfs_state *state, struct sfs_map *map);
/* Finds and locates a committed map. */
bool sfs_state_map(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                   const char *name, struct sfs_map *map);

size_t sfs_state_count_attempts(const struct sfs_shuffle_state *shuffle, const char *map);
bool sfs_attempt_has_staged(const struct sfs_open_attempt *attempt, uint64_t copy_attempt);
struct sfs_holder *sfs_state_holder(const struct sfs_shuffle_state *shuffle, uint64_t node);
/* The one with that ticket or that object, or NULL. */
struct sfs_open_upload *sfs_member_upload(const struct sfs_member_state *member,
                                          struct sfs_open_upload like);
struct sfs_note *sfs_note_find(struct sfs_note *notes, const char *map);
/* The latest error that no retry has made good, or NULL. */
const struct sfs_note *sfs_state_last_error(const struct sfs_shuffle_state *shuffle);

/* False, appending nothing, if they have to be counted again. */
bool sfs_state_encode_totals(const struct sfs_shuffle_state *shuffle, struct sfs_buffer *out);

static inline bool sfs_state_has_totals(const struct sfs_shuffle_state *shuffle)
{
    return shuffle->totals.stamp == shuffle->stamp;
}

static inline bool sfs_state_is_complete(const struct sfs_shuffle_state *shuffle)
{
    uint32_t expected = shuffle->settings.maps_expected;
    return shuffle->progress.sealed || (expected && shuffle->maps.count >= expected);
}

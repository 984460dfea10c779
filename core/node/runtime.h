/* What every part of a node shares: its id, its store, its memory and its threads. Thread-safe. */
#pragma once

#include "base/cache.h"
#include "base/histogram.h"
#include "base/pool.h"
#include "bucket/bucket.h"
#include "messages/messages.h"
#include "model/suspects.h"
#include "store/store.h"

struct sfs_runtime_options {
    const char *store; /* NULL for a node that holds nothing, which then needs an `id` */
    uint64_t id;
    size_t memory, disk_cache; /* the second may be 0, to go by the free space */
    int64_t timeout_ms;
    size_t merge_maps;
    /* These are borrowed, and may be NULL. */
    const char *zone;
    char *const *disks; /* ending with NULL */
    struct sfs_bucket_options bucket;
    uint64_t reserve, user_quota;
    bool makes_private;
};

/* Once the node has started, only the atomic fields and the suspects change. */
struct sfs_runtime {
    uint64_t self;
    int64_t timeout_ms;
    struct sfs_store *store;
    struct sfs_bucket *bucket; /* NULL without an object store */
    bool makes_private;        /* a shuffle whose settings do not say */
    bool can_hold_maps;        /* false if no peer could fetch them */
    const char *zone;          /* may be empty */
    _Atomic Sfs__Duty duty;
    atomic_bool is_moving_copies;
    struct sfs_suspects bad_sources, bad_targets; /* of reads, and of copies */
    struct sfs_budget *budget;
    struct sfs_cache *memory;    /* within the budget */
    struct sfs_cache *facts;     /* small, and beside the budget, so that writers cannot empty it */
    struct sfs_cache *disk;      /* of computed partitions */
    struct sfs_pool *workers;    /* for work */
    struct sfs_pool *waiters;    /* for tasks that mostly wait */
    atomic_bool tracker_answers; /* the last heartbeat */
    _Atomic uint64_t written_bytes, copies_made, maps_moved, commits, failed_attempts;
    struct sfs_histogram commit_times;
    struct sfs_chores *chores;
};

struct sfs_runtime *sfs_runtime_new(const struct sfs_runtime_options *options,
                                    struct sfs_error *err);
/* Accepts NULL. */
void sfs_runtime_free(struct sfs_runtime *runtime);

/* The caller's wait, or with NULL a patient one, with the whole time-out before it. */
struct sfs_wait sfs_runtime_wait(const struct sfs_runtime *runtime, const struct sfs_wait *caller);

/* For what is known to be under way, and always ends: this only bounds a commit that never does. */
int64_t sfs_runtime_longest_wait_ms(const struct sfs_runtime *runtime);

/* What the tracker has told: small entries go into `facts`, and large ones into `memory`. */
enum sfs_fact {
    SFS_FACT_SETTINGS = 1,
    SFS_FACT_RECIPE,
    SFS_FACT_HEADER,
    SFS_FACT_MAP,
    SFS_FACT_ROSTER,
    SFS_FACT_KNOWN_MAPS,
    SFS_FACT_TOTALS,
    SFS_FACT_COMPUTED_SIZE
};
struct sfs_cache *sfs_runtime_cache_for(const struct sfs_runtime *runtime, size_t cost);
struct sfs_cached *sfs_runtime_recall(const struct sfs_runtime *runtime, struct sfs_cache_key key);

/* The queue by which any module has the node's background thread do something. */
void sfs_runtime_request_reconciling(struct sfs_runtime *runtime);
void sfs_runtime_request_retiring(struct sfs_runtime *runtime, uint64_t shuffle);
/* Each takes the request, if there is one. The second gives 0 if there is none. */
bool sfs_runtime_take_reconciling(struct sfs_runtime *runtime);
uint64_t sfs_runtime_take_retiring(struct sfs_runtime *runtime);
/* Returns at the latest after this long, and at once if there has been a request or a waking. */
void sfs_runtime_await_request(struct sfs_runtime *runtime, int64_t milliseconds);
void sfs_runtime_wake(struct sfs_runtime *runtime);

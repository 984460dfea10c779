/* This node's attempts, as others may see them: by name in map/, in `status`, and by id.
 * Thread-safe. */
#pragma once

#include "node/catalog.h"

enum sfs_attempt_kind {
    SFS_ON_CLOSE, /* commits at its last close */
    SFS_ON_CALL,  /* commits when a caller, who will see the result, says so */
    SFS_DRAFT,    /* gets a map's name only when it commits, so until then only this node knows */
    SFS_NAMED_DRAFT, /* lies in map/ as a draft, but its map is known from the start */
};

/* Embed one in each attempt. */
struct sfs_entry {
    struct sfs_shuffle *shuffle;
    uint64_t id;
    uint64_t file_id; /* shared with the drafts that it replaced, as a truncated file's inode is */
    enum sfs_attempt_kind kind;
    atomic_uint references;
    _Atomic uint64_t size, spills;
    atomic_bool is_registered; /* the tracker may have it open, and somebody here will end that */
    atomic_bool is_hidden; /* a draft from before a restart, which shows once it is written to */
    bool is_folder;        /* of an SFS_DRAFT */
    uint64_t serial;       /* set by the registry, and higher for each later entry */

    /* Private to the registry. */
    char name[SFS_NAME_SIZE];
    char *failure;
    bool listed;
    int64_t added_ms, clocked_ms, grown_ms;
    uint64_t clocked_size;
    UT_hash_handle hh;
};

#define SFS_NO_ENTRIES ((struct sfs_registry){PTHREAD_MUTEX_INITIALIZER, NULL, 1})

struct sfs_registry {
    pthread_mutex_t lock;
    struct sfs_entry *entries; /* oldest first */
    _Atomic uint64_t last_serial;
};

static inline bool sfs_entry_is_draft(const struct sfs_entry *entry)
{
    return entry->kind == SFS_DRAFT || entry->kind == SFS_NAMED_DRAFT;
}

/* The registry takes a reference. */
int sfs_registry_add(struct sfs_registry *registry, struct sfs_entry *entry, const char *name,
                     struct sfs_error *err);
/* Drops that, so the caller must have one of its own. Accepts one that is not there. */
void sfs_registry_remove(struct sfs_registry *registry, struct sfs_entry *entry);

void sfs_registry_rename(struct sfs_registry *registry, struct sfs_entry *entry, const char *name);
/* Copies its name, and returns whether it is still there. */
bool sfs_registry_name(struct sfs_registry *registry, const struct sfs_entry *entry,
                       char name[SFS_NAME_SIZE]);
/* A failed draft stays in map/, or `>>` would start a new one that lacks its first records. Any
 * other attempt leaves it. */
void sfs_registry_note_failure(struct sfs_registry *registry, struct sfs_entry *entry,
                               const char *failure);

struct sfs_entry_filter {
    uint64_t shuffle; /* 0 for all */
    const char *name; /* NULL for all */
    uint64_t newest;  /* none with a higher serial; 0 for all */
    const struct sfs_entry *except;
    uint64_t file_id; /* 0 for all */
    bool only_folders;
};

/* The newest in map/ that passes, with a reference for the caller, or NULL. */
struct sfs_entry *sfs_registry_find(struct sfs_registry *registry, struct sfs_entry_filter filter);
bool sfs_registry_has_registered(struct sfs_registry *registry, uint64_t attempt);

/* Visits a shuffle's entries that show in map/, under the lock. `failure` is NULL unless it has
 * failed. */
typedef int sfs_entry_fn(void *context, const struct sfs_entry *entry, const char *name,
                         const char *failure, struct sfs_error *err);
int sfs_registry_list(struct sfs_registry *registry, uint64_t shuffle, sfs_entry_fn *visit,
                      void *context, struct sfs_error *err);

struct sfs_pace {
    uint64_t age_ms, idle_ms;
    uint64_t rate; /* bytes a second */
};

/* Visits the entries that show in any map/, oldest first, under the lock. Their pace is measured
 * from one call to the next. */
typedef void sfs_pace_fn(void *context, const struct sfs_entry *entry, const char *name,
                         const char *failure, struct sfs_pace pace);
void sfs_registry_clock(struct sfs_registry *registry, sfs_pace_fn *visit, void *context);

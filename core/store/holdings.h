/* The list of a store's outputs, and their deletion. Thread-safe. */
#pragma once

#include "store/handle.h"
#include "store/merged_file.h"
#include "store/paths.h"

/* Packed, since a copy of the list may hold a million. */
struct __attribute__((packed)) sfs_holding {
    uint64_t shuffle, attempt;
    bool pending; /* its attempt is still at work, and decides its fate */
    bool damaged;
};

/* For qsort: by shuffle, and then by attempt. */
int sfs_holding_compare(const void *a, const void *b);

struct sfs_holdings *sfs_holdings_new(struct sfs_error *err);
void sfs_holdings_free(struct sfs_holdings *holdings);

/* Also makes the shuffle's directory. `side` gives the layout, and is NULL if that is not known. A
 * consolidated one without a group is lent one that no pending holding has, in side->group. */
int sfs_holding_add(struct sfs_store *store, struct sfs_disk *disk, struct sfs_holding holding,
                    struct sfs_side_file *side, struct sfs_error *err);
/* Adds those members of a merged file that are not held yet. Returns whether there were any. */
int sfs_holdings_add_merged(struct sfs_store *store, struct sfs_table_id id,
                            const struct sfs_merged_head *head, bool damaged,
                            struct sfs_error *err);
bool sfs_holding_find(struct sfs_store *store, uint64_t attempt, struct sfs_holding *holding);
/* Where its frames are listed now; a merge changes that. ESTALE if it is not held. */
int sfs_holding_locate(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                       struct sfs_table_id *id, struct sfs_error *err);
/* For a pending output of the joined layout, whose caller has copied its files. */
int sfs_holding_move(struct sfs_store *store, uint64_t attempt, struct sfs_disk *disk,
                     struct sfs_error *err);
/* Ends `pending`, and frees its group for the next map. The quotas have counted `bytes` already. */
void sfs_holding_keep(struct sfs_store *store, uint64_t attempt, uint64_t bytes);
/* Lets a merge take it. `durable` says that the merged file must then be synced. */
void sfs_holding_offer(struct sfs_store *store, uint64_t attempt, bool durable);
/* True only the first time. */
bool sfs_holding_mark_damaged(struct sfs_store *store, uint64_t attempt);
/* Marks the other maps in its merged file, if it is in one. */
void sfs_holding_mark_neighbours_damaged(struct sfs_store *store, uint64_t attempt);
void sfs_holding_mark_sound(struct sfs_store *store, uint64_t attempt);
void sfs_holdings_mark_disk(struct sfs_store *store, const struct sfs_disk *disk, bool damaged);
/* Deletes the directories of the shuffles that were dropped while the disk took no writes. */
void sfs_holdings_clear_leftovers(struct sfs_store *store, struct sfs_disk *disk);

/* Deletes the output. `side` lists its frames, and is NULL to read them from its side file. A
 * merged file goes with its last member. */
void sfs_holding_drop(struct sfs_store *store, uint64_t attempt, const struct sfs_side_file *side);

enum { SFS_ALL_SHUFFLES = 0 };

/* The holdings of one shuffle or of all, ordered by shuffle and attempt, for the caller to free. */
struct sfs_holding *sfs_holdings_copy(struct sfs_store *store, uint64_t shuffle, size_t *count,
                                      struct sfs_error *err);

/* The list of a store's outputs, and their deletion. Thread-safe. */
#pragma once

#include "store/side_file.h"
#include "store/store.h"

struct sfs_holding {
    uint64_t shuffle, attempt;
    uint64_t group; /* 0 unless consolidated */
    bool pending;   /* its attempt is still at work, and decides its fate */
    bool damaged;
};

struct sfs_holdings *sfs_holdings_new(struct sfs_error *err);
void sfs_holdings_free(struct sfs_holdings *holdings);

/* Also makes the shuffle's directory. With `wants_group`, lends the holding a file group that no
 * pending one has, and sets holding->group. */
int sfs_holding_add(struct sfs_store *store, struct sfs_holding *holding, bool wants_group,
                    struct sfs_error *err);
bool sfs_holding_find(struct sfs_store *store, uint64_t attempt, struct sfs_holding *holding);
/* Ends `pending`, and frees its group for the next map. */
void sfs_holding_keep(struct sfs_store *store, uint64_t attempt);
/* True only the first time. */
bool sfs_holding_mark_damaged(struct sfs_store *store, uint64_t attempt);
void sfs_holding_mark_sound(struct sfs_store *store, uint64_t attempt);

/* Deletes the output. `side` lists its frames, and is NULL to read them from its side file. */
void sfs_holding_drop(struct sfs_store *store, uint64_t attempt, const struct sfs_side_file *side);

/* A copy of the list, ordered by shuffle and attempt, for the caller to free. */
struct sfs_holding *sfs_holdings_copy(struct sfs_store *store, size_t *count,
                                      struct sfs_error *err);

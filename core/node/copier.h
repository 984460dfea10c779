/* Makes the copies that other nodes order: it fetches each into this node's store, and tells the
 * tracker. Those that no commit waits for are made one at a time, and slowly. Thread-safe. */
#pragma once

#include "node/attempts.h"

struct sfs_copier;

/* Borrows both. The rate is in bytes a second. */
struct sfs_copier *sfs_copier_new(struct sfs_attempts *attempts, struct sfs_block_source *peers,
                                  uint64_t repair_rate, struct sfs_error *err);
/* Until this, orders are refused. Call it once the node has joined and reconciled. */
void sfs_copier_start(struct sfs_copier *copier);
/* Ends the copies that are under way. This and the next accept NULL. */
void sfs_copier_stop(struct sfs_copier *copier);
void sfs_copier_free(struct sfs_copier *copier);

/* Starts a packed CopyOrder unless it has been, waits a second at most, and packs the outcome. */
int sfs_copier_take_order(struct sfs_copier *copier, struct sfs_slice packed,
                          struct sfs_buffer *outcome, struct sfs_error *err);

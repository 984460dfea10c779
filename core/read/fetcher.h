/* Gets pieces of blocks from wherever they are: it splits local from remote, asks several peers
 * at once within one reader's limits, and retries, with another copy where there is one.
 * Thread-safe. */
#pragma once

#include "base/cache.h"
#include "base/pool.h"
#include "model/block_source.h"
#include "model/roster.h"
#include "model/suspects.h"

/* Work that has waited this long for a peer is taken to be stuck, and no longer holds others up. */
enum { SFS_STUCK_MS = 500 };

/* What all readers of a node share. */
struct sfs_read_context {
    uint64_t self;
    struct sfs_block_source *local, *remote, *objects;
    struct sfs_budget *budget;
    struct sfs_cache *memory, *disk;
    struct sfs_scratch_space *scratch;
    struct sfs_pool *workers; /* for decoding */
    struct sfs_pool *waiters; /* for tasks that mostly wait */
    size_t max_in_flight, max_peers;
    int64_t timeout_ms;
    struct sfs_suspects *suspects;
    _Atomic uint64_t retries;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct sfs_load *loads; /* of remote windows, newest first */
    struct sfs_turn *turns; /* of partitions being computed */
};

/* Knows where the maps of one shuffle are. */
struct sfs_locator {
    struct sfs_read_context *context;
    uint64_t shuffle;
    /* For pieces that could not be had: moves each whose copy has gone bad to the next one, and
     * returns 1 if any moved. ESTALE if a map was removed, EIO if one is lost. */
    int (*relocate)(struct sfs_locator *locator, struct sfs_piece *pieces, size_t count,
                    const struct sfs_wait *wait, struct sfs_error *err);
};

enum { SFS_MOST_PEERS = 256 };

struct sfs_fetcher {
    struct sfs_locator *locator;
    const struct shufflefs_codec *codec;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sfs_errand *in_flight;
};

void sfs_fetcher_init(struct sfs_fetcher *fetcher, struct sfs_locator *locator,
                      const struct shufflefs_codec *codec);

/* The longest piece that fits a request: whole frames, and at least one. */
uint64_t sfs_longest_piece(const struct sfs_read_context *context);

static inline struct sfs_piece sfs_piece_of(const struct sfs_roster_entry *map, uint32_t partition)
{
    return (struct sfs_piece){
        .attempt = map->attempt, .partition = partition, .node = map->node, .map = map};
}

/* If the piece needs another copy, puts it at the next of these that is sound. */
void sfs_piece_pass_on(struct sfs_piece *piece, const struct sfs_copy *copies, size_t count);

/* Reorders the pieces. `sizes` is for SFS_BLOCKS_LIST. An error names the map and the peer. */
int sfs_fetch(struct sfs_fetcher *fetcher, enum sfs_block_operation operation,
              struct sfs_piece *pieces, size_t count, struct sfs_sizes *sizes,
              const struct sfs_wait *caller, struct sfs_error *err);

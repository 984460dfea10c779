/* Gives a consumer whole records from a stream that is cut at any bytes. Pieces are consumed where
 * they lie; only a record that spans pieces is carried over. It waits in memory if the budget has
 * room, and otherwise on disk. Not thread-safe. */
#pragma once

#include "base/budget.h"
#include "volume/scratch.h"

/* Returns how many bytes from the start it is done with. `ended` says that no more will come. */
typedef ssize_t sfs_consume_fn(void *context, struct sfs_slice data, bool ended,
                               struct sfs_error *err);

/* Zero-initialise all but the first group. */
struct sfs_carry {
    sfs_consume_fn *consume;
    void *context;
    struct sfs_claim *claim; /* NULL keeps everything in memory */
    struct sfs_scratch parked;
    size_t longest; /* the consumer is shown what waits as soon as it is longer than this */

    struct sfs_buffer held; /* empty while anything is parked */
    size_t claimed;
    size_t retry_at; /* a long record is shown again only after real growth, or time is quadratic */
};

void sfs_carry_free(struct sfs_carry *carry);

int sfs_carry_feed(struct sfs_carry *carry, struct sfs_slice piece, struct sfs_error *err);
/* Shows the consumer what waits, even if that is nothing, as the end of the stream. */
int sfs_carry_end(struct sfs_carry *carry, struct sfs_error *err);

static inline size_t sfs_carry_length(const struct sfs_carry *carry)
{
    return carry->held.length + carry->parked.size;
}

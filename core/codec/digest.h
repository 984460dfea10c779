/* A digest of a map's decoded blocks, by which the tracker tells whether two attempts are the
 * same. Writers cut blocks into frames at different places and encode them on several threads,
 * so the digest is a sum to which any piece can be added in any order: each byte is weighted by
 * its block and offset. It guards against accidents, not adversaries. Part of the store format. */
#pragma once

#include "base/bytes.h"

struct sfs_digest {
    uint64_t lanes[2];
};

/* Adds bytes that lie at `offset` in the block of `partition`. */
void sfs_digest_add(struct sfs_digest *digest, uint32_t partition, uint64_t offset,
                    struct sfs_slice bytes);

static inline void sfs_digest_merge(struct sfs_digest *digest, struct sfs_digest other)
{
    digest->lanes[0] += other.lanes[0];
    digest->lanes[1] += other.lanes[1];
}

static inline bool sfs_digest_equal(struct sfs_digest a, struct sfs_digest b)
{
    return a.lanes[0] == b.lanes[0] && a.lanes[1] == b.lanes[1];
}

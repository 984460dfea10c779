/* Sorts things by partition, then key, and otherwise keeps their order. */
#pragma once

#include "base/bytes.h"

struct sfs_item {
    uint64_t word; /* the thing's partition at first; the sort overwrites it */
    const void *thing;
};

/* The sort's memory for each thing. The caller claims it as things are added. */
enum { SFS_SORT_COST = 2 * sizeof(struct sfs_item), SFS_MOST_ITEMS = 1 << 30 };

typedef struct sfs_slice sfs_key_fn(const void *thing);

/* Both need room for as many items again at `spare`. */
void sfs_sort_by_partition(struct sfs_item *items, struct sfs_item *spare, size_t count);
/* Sorts the items of the first partition, and returns how many those are. It is best to use them
 * before sorting the next, while they are in the cache. */
size_t sfs_sort_next_by_key(struct sfs_item *items, struct sfs_item *spare, size_t count,
                            sfs_key_fn *key_of);

#pragma once

#include "codec/digest.h"
#include "messages/messages.h"
#include "store/quotas.h"

/* An output in this node's store, of which a copy is to be made. */
struct sfs_original {
    struct sfs_payer payer;
    uint64_t attempt;
    const char *map;
    struct sfs_digest digest;
    bool sync;
};

/* For a map that the tracker has listed because of its copy on that node. */
static inline struct sfs_original sfs_original_of(const Sfs__Wanted *wanted,
                                                  const struct sfs_map *map, uint64_t node)
{
    struct sfs_original original = {{wanted->shuffle, wanted->user, wanted->quota},
                                    0,
                                    map->name,
                                    {{map->digest[0], map->digest[1]}},
                                    wanted->sync};
    for (size_t i = 0; i < map->copy_count; i++)
        if (map->copies[i].node == node)
            original.attempt = map->copies[i].attempt;
    return original;
}

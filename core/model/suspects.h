/* Peers that have lately failed this node, long before the tracker finds them silent. Where another
 * node will do, they are passed over. Thread-safe. */
#pragma once

#include "base/wait.h"

#include <stdatomic.h>

/* Set `term_ms`, and zero the rest. */
struct sfs_suspects {
    int64_t term_ms;
    _Atomic int64_t until_ms; /* of the one that is suspected longest */
    pthread_mutex_t lock;
    struct sfs_suspect {
        uint64_t node;
        int64_t until_ms;
    } each[64];
};

void sfs_suspects_add(struct sfs_suspects *suspects, uint64_t node);
bool sfs_suspects_have(struct sfs_suspects *suspects, uint64_t node);

static inline bool sfs_suspects_exist(const struct sfs_suspects *suspects)
{
    return suspects->until_ms > sfs_now_ms();
}

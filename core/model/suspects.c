#include "model/suspects.h"

#include "base/buffer.h"

/* Its own place, or else that of the one whose term ends first. Needs the lock. */
static struct sfs_suspect *place_of(struct sfs_suspects *suspects, uint64_t node)
{
    struct sfs_suspect *place = suspects->each;
    for (struct sfs_suspect *each = place; each < suspects->each + SFS_COUNT(suspects->each);
         each++) {
        if (each->node == node)
            return each;
        if (each->until_ms < place->until_ms)
            place = each;
    }
    return place;
}

void sfs_suspects_add(struct sfs_suspects *suspects, uint64_t node)
{
    SFS_LOCKED(&suspects->lock);
    suspects->until_ms = sfs_now_ms() + suspects->term_ms;
    *place_of(suspects, node) = (struct sfs_suspect){node, suspects->until_ms};
}

bool sfs_suspects_have(struct sfs_suspects *suspects, uint64_t node)
{
    if (!sfs_suspects_exist(suspects))
        return false;
    SFS_LOCKED(&suspects->lock);
    const struct sfs_suspect *suspect = place_of(suspects, node);
    return suspect->node == node && suspect->until_ms > sfs_now_ms();
}

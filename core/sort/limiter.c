#include "sort/limiter.h"

#include "record/keys.h"

int sfs_limiter_add(void *context, uint32_t partition, struct sfs_slice key, struct sfs_slice body,
                    struct sfs_error *err)
{
    struct sfs_limiter *limiter = context;
    struct sfs_slice group = sfs_ranked_key_group(key);
    if (partition != limiter->partition ||
        !sfs_slice_equal(group, sfs_buffer_slice(&limiter->group))) {
        limiter->seen = limiter->group.length = 0;
        limiter->partition = partition;
        sfs_buffer_add(&limiter->group, group);
        SFS_TRY(sfs_buffer_check(&limiter->group, err));
    }
    return limiter->seen++ < limiter->most
               ? limiter->emit(limiter->context, partition, key, body, err)
               : 0;
}

void sfs_limiter_free(struct sfs_limiter *limiter)
{
    sfs_buffer_free(&limiter->group);
}

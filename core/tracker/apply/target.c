#include "tracker/apply/target.h"

enum { ALLOCATION_OVERHEAD = 32 };

int sfs_target_fail_misfit(const struct sfs_target *at)
{
    return SFS_FAIL(at->err, EPROTO, "an effect does not fit the tracker's state");
}

void sfs_target_outdate(const struct sfs_target *at, const struct sfs_shuffle_state *shuffle,
                        enum sfs_outdating how)
{
    if (at->observer && at->observer->outdated)
        at->observer->outdated(at->observer->context, shuffle, how);
}

void *sfs_target_allocate(const struct sfs_target *at, size_t size)
{
    void *memory = sfs_calloc(1, size, at->err);
    at->state->bytes += memory ? size + ALLOCATION_OVERHEAD : 0;
    return memory;
}

void sfs_state_deallocate(struct sfs_state *state, void *memory, size_t size)
{
    state->bytes -= memory ? size + ALLOCATION_OVERHEAD : 0;
    free(memory);
}

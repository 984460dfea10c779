#include "tracker/apply/attempts.h"

#include "tracker/placement.h"

static void release_staged(const struct sfs_state *state, struct sfs_open_attempt *attempt,
                           size_t index)
{
    struct sfs_copy *copy = &attempt->staged[index];
    struct sfs_member_state *member = sfs_state_member(state, copy->node);
    struct sfs_map map;
    if (member && !(sfs_map_table_find(&attempt->shuffle->maps, attempt->map, &map) &&
                    sfs_map_has_attempt(&map, copy->attempt)))
        member->copies_released++;
    memmove(copy, copy + 1, (--attempt->staged_count - index) * sizeof *copy);
}

void sfs_state_release_staged_on(const struct sfs_state *state, uint64_t node)
{
    for (struct sfs_open_attempt *attempt = state->attempts; attempt; attempt = attempt->hh.next)
        for (size_t i = attempt->staged_count; i-- > 0;)
            if (attempt->staged[i].node == node)
                release_staged(state, attempt, i);
}

int sfs_apply_staged(const struct sfs_target *at, const Sfs__StagedCopy *given)
{
    struct sfs_open_attempt *attempt = sfs_state_attempt(at->state, given->of_attempt);
    if (!attempt || !given->copy || sfs_replicas_of(at->shuffle) == 1)
        return sfs_target_fail_misfit(at);
    for (size_t i = attempt->staged_count; i-- > 0;)
        if (attempt->staged[i].node == given->copy->node)
            release_staged(at->state, attempt, i);
    if (attempt->staged_count + 1 >= sfs_replicas_of(at->shuffle))
        release_staged(at->state, attempt, 0);
    attempt->staged[attempt->staged_count++] =
        (struct sfs_copy){given->copy->node, given->copy->attempt};
    return 0;
}

void sfs_state_free_attempt(struct sfs_state *state, struct sfs_open_attempt *attempt)
{
    while (attempt->staged_count > 0)
        release_staged(state, attempt, 0);
    HASH_DEL(state->attempts, attempt);
    DL_DELETE(attempt->shuffle->attempts, attempt);
    DL_DELETE2(attempt->member->attempts, attempt, member_prev, member_next);
    sfs_state_deallocate(state, attempt, sizeof *attempt + strlen(attempt->map) + 1);
}

int sfs_apply_attempt(const struct sfs_target *at, const Sfs__Attempt *given)
{
    struct sfs_open_attempt *attempt = sfs_state_attempt(at->state, given->id);
    if (!attempt) {
        struct sfs_member_state *member = sfs_state_member(at->state, given->node);
        size_t name_size = strlen(given->map) + 1;
        if (!member)
            return sfs_target_fail_misfit(at);
        if (!(attempt = sfs_target_allocate(at, sizeof *attempt + name_size)))
            return -1;
        *attempt =
            (struct sfs_open_attempt){.id = given->id, .member = member, .shuffle = at->shuffle};
        memcpy(attempt->map, given->map, name_size);
        HASH_ADD(hh, at->state->attempts, id, sizeof attempt->id, attempt);
        if (!SFS_HASH_ADDED(attempt)) {
            sfs_state_deallocate(at->state, attempt, sizeof *attempt + name_size);
            return SFS_FAIL_MEMORY(at->err);
        }
        DL_APPEND(at->shuffle->attempts, attempt);
        DL_APPEND2(member->attempts, attempt, member_prev, member_next);
    }
    attempt->may_commit = given->may_commit;
    attempt->closing_sequence = given->closing_sequence;
    attempt->restates_closing = given->restates_closing;
    attempt->changed_at = at->state->clock;
    return 0;
}

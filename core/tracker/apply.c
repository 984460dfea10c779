#include "tracker/apply.h"

#include "tracker/apply/members.h"
#include "tracker/apply/shuffles.h"

enum { MOST_DEPARTED = 1024 };

static int add_run(const struct sfs_target *at, const Sfs__Run *run)
{
    struct sfs_state *state = at->state;
    SFS_TRY(SFS_GROW(state->runs, state->run_capacity, state->run_count, at->err));
    state->runs[state->run_count++] = (struct sfs_run){run->id, run->first_sequence, run->lease_ms};
    return 0;
}

static int apply_effect(const struct sfs_target *at, const Sfs__Effect *effect)
{
    switch (effect->kind_case) {
    case SFS__EFFECT__KIND_RUN:
        return add_run(at, effect->run);
    case SFS__EFFECT__KIND_MEMBER:
        return sfs_apply_member(at, effect->member);
    case SFS__EFFECT__KIND_UPLOAD:
        return sfs_apply_upload(at, effect->upload);
    case SFS__EFFECT__KIND_UPLOAD_COUNTED:
    case SFS__EFFECT__KIND_UPLOAD_ABANDONED:
        return sfs_apply_upload_ended(at, effect->upload,
                                      effect->kind_case == SFS__EFFECT__KIND_UPLOAD_COUNTED);
    case SFS__EFFECT__KIND_MADE:
        return sfs_apply_made(at, effect->shuffle, effect->made);
    default:
        return at->shuffle ? sfs_apply_to_shuffle(at, effect) : sfs_target_fail_misfit(at);
    }
}

int sfs_state_apply(struct sfs_state *state, const Sfs__Change *change,
                    const struct sfs_observer *observer, struct sfs_error *err)
{
    state->sequence = MAX(state->sequence, change->sequence);
    state->clock = MAX(state->clock + 1, state->sequence);
    for (size_t i = 0; i < change->n_effects; i++) {
        const Sfs__Effect *effect = change->effects[i];
        struct sfs_target at = {state, sfs_state_shuffle(state, effect->shuffle), observer, err};
        SFS_TRY(apply_effect(&at, effect));
        if (observer && observer->applied)
            observer->applied(observer->context, effect, state->clock);
    }
    if (change->n_requests > 0 && !state->requests &&
        !(state->requests = sfs_calloc(SFS_REMEMBERED_REQUESTS, sizeof *state->requests, err)))
        return -1;
    for (size_t i = 0; i < change->n_requests; i++)
        state->requests[state->request_count++ % SFS_REMEMBERED_REQUESTS] = change->requests[i];
    return 0;
}

static bool has_departed(const struct sfs_member_state *member)
{
    return member->presence == SFS__PRESENCE__LEFT && member->copies == 0 && !member->attempts;
}

void sfs_state_forget_departed(struct sfs_state *state)
{
    size_t departed = 0;
    struct sfs_member_state *member, *following;
    for (member = state->members; member; member = member->hh.next)
        departed += has_departed(member);
    if (departed <= MOST_DEPARTED)
        return;
    HASH_ITER (hh, state->members, member, following)
        if (has_departed(member))
            sfs_state_free_member(state, member);
    state->members_forgotten_at = state->members_changed_at;
}

void sfs_state_clear(struct sfs_state *state)
{
    while (state->shuffles)
        sfs_state_free_shuffle(state, state->shuffles);
    while (state->members)
        sfs_state_free_member(state, state->members);
    free(state->runs);
    free(state->requests);
    *state = (struct sfs_state){0};
}

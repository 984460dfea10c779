#include "tracker/snapshot.h"

#include "tracker/apply.h"
#include "tracker/effects.h"

enum { EFFECTS_PER_CHANGE = 1024 };

struct snapshot {
    const struct sfs_state *state;
    struct sfs_effects effects;
    sfs_change_fn *emit;
    void *context;
    struct sfs_error *err;
};

static int flush(struct snapshot *snapshot)
{
    SFS_AUTO_BUFFER struct sfs_buffer packed = {0};
    SFS_TRY(sfs_region_check(&snapshot->effects.region, snapshot->err));
    snapshot->effects.change.sequence = snapshot->state->sequence;
    sfs_message_pack(&snapshot->effects.change.base, &packed);
    sfs_effects_clear(&snapshot->effects);
    SFS_TRY(sfs_buffer_check(&packed, snapshot->err));
    return snapshot->emit(snapshot->context, sfs_buffer_slice(&packed), snapshot->err);
}

static int flush_if_full(struct snapshot *snapshot)
{
    return snapshot->effects.change.n_effects < EFFECTS_PER_CHANGE ? 0 : flush(snapshot);
}

static int add_notes(struct snapshot *snapshot, Sfs__Effect__KindCase kind, uint64_t shuffle,
                     const struct sfs_note *note)
{
    for (; note; note = note->hh.next) {
        sfs_effect_note(&snapshot->effects, kind, shuffle, note->map, note->text, note->time_ns);
        SFS_TRY(flush_if_full(snapshot));
    }
    return 0;
}

static int add_shuffle(struct snapshot *snapshot, const struct sfs_shuffle_state *shuffle)
{
    struct sfs_effects *effects = &snapshot->effects;
    sfs_effect_made(effects, shuffle->id, sfs_shuffle_message(shuffle));
    sfs_effect_settings(effects, shuffle->id, shuffle->settings);
    sfs_effect_header(effects, shuffle->id, shuffle->header);
    sfs_effect_progress(effects, shuffle->id, shuffle->progress);
    struct sfs_name_cursor cursor = {&shuffle->maps};
    for (struct sfs_map map; sfs_map_table_next(&cursor, &map);) {
        sfs_effect_map(effects, shuffle->id, &map);
        SFS_TRY(flush_if_full(snapshot));
    }
    for (const struct sfs_open_attempt *each = shuffle->attempts; each; each = each->next) {
        Sfs__Attempt attempt = sfs_attempt_message(each);
        /* Closes that follow will not be in the log, so a replay must assume one. */
        attempt.may_commit |= attempt.restates_closing;
        sfs_effect_attempt(effects, shuffle->id, attempt);
        SFS_TRY(flush_if_full(snapshot));
    }
    SFS_TRY(add_notes(snapshot, SFS__EFFECT__KIND_FAILURE, shuffle->id, shuffle->failures));
    SFS_TRY(add_notes(snapshot, SFS__EFFECT__KIND_WARNINGS, shuffle->id, shuffle->warnings));
    SFS_TRY(add_notes(snapshot, SFS__EFFECT__KIND_LAST_ERROR, shuffle->id, shuffle->last_error));
    sfs_effect_present_totals(effects, shuffle);
    return flush(snapshot);
}

static int add_all(struct snapshot *snapshot)
{
    const struct sfs_state *state = snapshot->state;
    struct sfs_effects *effects = &snapshot->effects;
    for (size_t i = 0; i < state->run_count; i++)
        sfs_effect_run(effects, state->runs[i]);
    for (const struct sfs_member_state *member = state->members; member; member = member->hh.next)
        if (member->presence != SFS__PRESENCE__LEFT)
            sfs_effect_member(effects, sfs_member_message(member));
    uint64_t remembered = MIN(state->request_count, (size_t)SFS_REMEMBERED_REQUESTS);
    for (uint64_t i = state->request_count - remembered; i < state->request_count; i++)
        SFS_PUSH(&effects->region, effects->change.requests, effects->change.n_requests,
                 state->requests[i % SFS_REMEMBERED_REQUESTS]);
    SFS_TRY(flush(snapshot));
    for (const struct sfs_shuffle_state *each = state->shuffles; each; each = each->hh.next)
        SFS_TRY(add_shuffle(snapshot, each));
    return 0;
}

int sfs_snapshot(void *state, sfs_change_fn *emit, void *context, struct sfs_error *err)
{
    struct snapshot snapshot = {state, SFS_NO_EFFECTS, emit, context, err};
    int result = add_all(&snapshot);
    sfs_effects_clear(&snapshot.effects);
    return result;
}

int sfs_replay(void *state, struct sfs_slice change, struct sfs_error *err)
{
    SFS_AUTO_REGION struct sfs_region region = {0};
    const Sfs__Change *message = sfs_message_unpack(&sfs__change__descriptor, change, &region, err);
    return message ? sfs_state_apply(state, message, NULL, err) : -1;
}

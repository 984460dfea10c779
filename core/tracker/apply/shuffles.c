#include "tracker/apply/shuffles.h"

#include "tracker/apply/attempts.h"
#include "tracker/apply/maps.h"
#include "tracker/apply/totals.h"

int sfs_apply_made(const struct sfs_target *at, uint64_t id, const Sfs__Shuffle *made)
{
    struct sfs_state *state = at->state;
    size_t length = strlen(made->name);
    if (at->shuffle || length > NAME_MAX || sfs_state_shuffle_named(state, made->name))
        return sfs_target_fail_misfit(at);
    struct sfs_shuffle_state *shuffle = sfs_target_allocate(at, sizeof *shuffle + length + 1);
    if (!shuffle)
        return -1;
    *shuffle = (struct sfs_shuffle_state){.id = id,
                                          .created_ns = made->created_ns,
                                          .user = made->user,
                                          .group = made->group,
                                          .is_private = made->is_private,
                                          .settings = {SFS_IS(settings)},
                                          .header = {SFS_IS(header)},
                                          .progress = {SFS_IS(progress)},
                                          .changed_at = state->clock,
                                          .header_changed_at = state->clock};
    memcpy(shuffle->name, made->name, length + 1);
    HASH_ADD(hh, state->shuffles, id, sizeof id, shuffle);
    if (SFS_HASH_ADDED(shuffle)) {
        HASH_ADD_KEYPTR(by_name, state->by_name, shuffle->name, length, shuffle);
        if (shuffle->by_name.tbl)
            return 0;
        HASH_DELETE(hh, state->shuffles, shuffle);
    }
    sfs_state_deallocate(state, shuffle, sizeof *shuffle + length + 1);
    return SFS_FAIL_MEMORY(at->err);
}

static int replace_bytes(const struct sfs_target *at, ProtobufCBinaryData *kept,
                         ProtobufCBinaryData given)
{
    uint8_t *copy = NULL;
    if (given.len > 0 && !(copy = sfs_target_allocate(at, given.len)))
        return -1;
    sfs_state_deallocate(at->state, kept->data, kept->len);
    *kept = (ProtobufCBinaryData){given.len, copy ? memcpy(copy, given.data, given.len) : NULL};
    return 0;
}

static void free_note(struct sfs_state *state, struct sfs_note **notes, struct sfs_note *note)
{
    HASH_DEL(*notes, note);
    sfs_state_deallocate(state, note, sizeof *note + strlen(note->map) + strlen(note->text) + 2);
}

static void free_notes(struct sfs_state *state, struct sfs_note **notes)
{
    while (*notes)
        free_note(state, notes, *notes);
}

static int put_note(const struct sfs_target *at, struct sfs_note **notes, const Sfs__Note *given)
{
    struct sfs_note *note = sfs_note_find(*notes, given->map);
    if (note)
        free_note(at->state, notes, note);
    size_t length = strlen(given->map), text_size = strlen(given->text) + 1;
    if (text_size == 1)
        return 0;
    if (!(note = sfs_target_allocate(at, sizeof *note + length + 1 + text_size)))
        return -1;
    note->text = memcpy(stpcpy(note->map, given->map) + 1, given->text, text_size);
    note->time_ns = given->time_ns;
    HASH_ADD_KEYPTR(hh, *notes, note->map, length, note);
    if (SFS_HASH_ADDED(note))
        return 0;
    sfs_state_deallocate(at->state, note, sizeof *note + length + 1 + text_size);
    return SFS_FAIL_MEMORY(at->err);
}

void sfs_state_free_shuffle(struct sfs_state *state, struct sfs_shuffle_state *shuffle)
{
    while (shuffle->attempts)
        sfs_state_free_attempt(state, shuffle->attempts);
    if (shuffle->wanted > 0 || shuffle->lost > 0 || shuffle->under_replicated > 0)
        sfs_count_placements(state, shuffle, -1);
    for (size_t i = 0; i < shuffle->holder_count; i++) {
        struct sfs_member_state *member = sfs_state_member(state, shuffle->holders[i].node);
        member->copies -= shuffle->holders[i].copies;
        member->copies_released += shuffle->holders[i].copies;
    }
    free(shuffle->holders);
    free_notes(state, &shuffle->failures);
    free_notes(state, &shuffle->warnings);
    free_notes(state, &shuffle->last_error);
    sfs_state_clear_totals(state, &shuffle->totals);
    state->bytes -= shuffle->maps.bytes;
    sfs_name_table_clear(&shuffle->maps);
    sfs_state_deallocate(state, shuffle->settings.text.data, shuffle->settings.text.len);
    sfs_state_deallocate(state, shuffle->header.line.data, shuffle->header.line.len);
    HASH_DELETE(hh, state->shuffles, shuffle);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a shuffle is in both tables
    HASH_DELETE(by_name, state->by_name, shuffle);
    sfs_state_deallocate(state, shuffle, sizeof *shuffle + strlen(shuffle->name) + 1);
}

/* Fields that a later release added are not kept, since they lie in the message's memory. */
static int set_settings(const struct sfs_target *at, Sfs__Settings given)
{
    Sfs__Settings *settings = &at->shuffle->settings;
    if (given.partitions == 0 || given.partitions > SFS_MAX_PARTITIONS ||
        given.replicas > SFS_MOST_REPLICAS)
        return sfs_target_fail_misfit(at);
    SFS_TRY(replace_bytes(at, &settings->text, given.text));
    given.base = settings->base;
    given.text = settings->text;
    *settings = given;
    sfs_target_outdate(at, at->shuffle, SFS_FALSIFIES);
    return 0;
}

static int set_header(const struct sfs_target *at, const Sfs__Header *given)
{
    SFS_TRY(replace_bytes(at, &at->shuffle->header.line, given->line));
    at->shuffle->header.fingerprint = given->fingerprint;
    at->shuffle->header_changed_at = at->state->clock;
    sfs_target_outdate(at, at->shuffle, SFS_MISLEADS);
    return 0;
}

static void set_progress(const struct sfs_target *at, Sfs__Progress given)
{
    Sfs__Progress *progress = &at->shuffle->progress;
    if (given.generation != progress->generation)
        sfs_target_outdate(at, at->shuffle, SFS_FALSIFIES);
    given.base = progress->base;
    given.last_commit_ns = MAX(given.last_commit_ns, progress->last_commit_ns);
    *progress = given;
}

int sfs_apply_to_shuffle(const struct sfs_target *at, const Sfs__Effect *effect)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_open_attempt *attempt;
    shuffle->changed_at = at->state->clock;
    switch (effect->kind_case) {
    case SFS__EFFECT__KIND_REMOVED:
        sfs_target_outdate(at, shuffle, SFS_FALSIFIES);
        sfs_state_free_shuffle(at->state, shuffle);
        at->state->shuffles_removed++;
        return 0;
    case SFS__EFFECT__KIND_SETTINGS:
        return set_settings(at, *effect->settings);
    case SFS__EFFECT__KIND_PRIVACY:
        shuffle->is_private = effect->privacy->is_private;
        sfs_target_outdate(at, shuffle, SFS_FALSIFIES);
        return 0;
    case SFS__EFFECT__KIND_HEADER:
        return set_header(at, effect->header);
    case SFS__EFFECT__KIND_PROGRESS:
        set_progress(at, *effect->progress);
        return 0;
    case SFS__EFFECT__KIND_MAP:
        return sfs_apply_map(at, effect->map);
    case SFS__EFFECT__KIND_MAP_REMOVED:
        return sfs_apply_map_removed(at, effect->map_removed);
    case SFS__EFFECT__KIND_ATTEMPT:
        return sfs_apply_attempt(at, effect->attempt);
    case SFS__EFFECT__KIND_ATTEMPT_ENDED:
        if ((attempt = sfs_state_attempt(at->state, effect->attempt_ended->id)))
            sfs_state_free_attempt(at->state, attempt);
        return 0;
    case SFS__EFFECT__KIND_STAGED:
        return sfs_apply_staged(at, effect->staged);
    case SFS__EFFECT__KIND_FAILURE:
        return put_note(at, &shuffle->failures, effect->failure);
    case SFS__EFFECT__KIND_WARNINGS:
        return put_note(at, &shuffle->warnings, effect->warnings);
    case SFS__EFFECT__KIND_LAST_ERROR:
        free_notes(at->state, &shuffle->last_error);
        return put_note(at, &shuffle->last_error, effect->last_error);
    case SFS__EFFECT__KIND_TOTALS:
        return sfs_apply_totals(at, effect->totals);
    case SFS__EFFECT__KIND_TOTALS_ADDED:
        return sfs_apply_totals_added(at, effect->totals_added);
    default:
        return sfs_target_fail_misfit(at);
    }
}

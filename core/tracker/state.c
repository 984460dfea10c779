#include "tracker/state.h"

struct sfs_member_state *sfs_state_member(const struct sfs_state *state, uint64_t id)
{
    struct sfs_member_state *member;
    HASH_FIND(hh, state->members, &id, sizeof id, member);
    return member;
}

struct sfs_shuffle_state *sfs_state_shuffle(const struct sfs_state *state, uint64_t id)
{
    struct sfs_shuffle_state *shuffle;
    HASH_FIND(hh, state->shuffles, &id, sizeof id, shuffle);
    return shuffle;
}

struct sfs_shuffle_state *sfs_state_shuffle_named(const struct sfs_state *state, const char *name)
{
    struct sfs_shuffle_state *shuffle;
    HASH_FIND(by_name, state->by_name, name, strlen(name), shuffle);
    return shuffle;
}

struct sfs_open_attempt *sfs_state_attempt(const struct sfs_state *state, uint64_t id)
{
    struct sfs_open_attempt *attempt;
    HASH_FIND(hh, state->attempts, &id, sizeof id, attempt);
    return attempt;
}

struct sfs_shuffle_state *sfs_state_subject(const struct sfs_state *state,
                                            const Sfs__Request *request)
{
    const char *name = sfs_request_shuffle_name(request);
    return name ? sfs_state_shuffle_named(state, name) : sfs_state_shuffle(state, request->shuffle);
}

bool sfs_state_has_done(const struct sfs_state *state, uint64_t request)
{
    for (size_t i = MIN(state->request_count, (size_t)SFS_REMEMBERED_REQUESTS); i-- > 0;)
        if (state->requests[i] == request)
            return true;
    return false;
}

bool sfs_state_has_seen(const struct sfs_state *state, const Sfs__Moment *moment)
{
    if (!moment || moment->run == 0)
        return true;
    if (moment->run > state->run_count || state->runs[moment->run - 1].id != moment->run_id)
        return false;
    return moment->run == state->run_count
               ? moment->sequence <= state->sequence
               : moment->sequence < state->runs[moment->run].first_sequence;
}

void sfs_state_locate(const struct sfs_state *state, struct sfs_map *map)
{
    for (struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        const struct sfs_member_state *member = sfs_state_member(state, copy->node);
        if (copy->health == SFS_SOUND && (!member || member->presence != SFS__PRESENCE__ALIVE))
            copy->health = SFS_UNREACHABLE;
    }
}

bool sfs_state_map(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                   const char *name, struct sfs_map *map)
{
    if (!sfs_map_table_find(&shuffle->maps, name, map))
        return false;
    sfs_state_locate(state, map);
    return true;
}

const struct sfs_member_state *sfs_state_legacy_member(const struct sfs_state *state)
{
    for (const struct sfs_member_state *each = state->members; each; each = each->hh.next)
        if (each->protocol < SFS_PROTOCOL && each->presence != SFS__PRESENCE__LEFT &&
            !sfs_is_object_store(each->id))
            return each;
    return NULL;
}

size_t sfs_state_count_attempts(const struct sfs_shuffle_state *shuffle, const char *map)
{
    size_t count = 0;
    for (const struct sfs_open_attempt *each = shuffle->attempts; each; each = each->next)
        count += strcmp(each->map, map) == 0;
    return count;
}

bool sfs_attempt_has_staged(const struct sfs_open_attempt *attempt, uint64_t copy_attempt)
{
    for (size_t i = 0; i < attempt->staged_count; i++)
        if (attempt->staged[i].attempt == copy_attempt)
            return true;
    return false;
}

struct sfs_holder *sfs_state_holder(const struct sfs_shuffle_state *shuffle, uint64_t node)
{
    for (size_t i = 0; i < shuffle->holder_count; i++)
        if (shuffle->holders[i].node == node)
            return &shuffle->holders[i];
    return NULL;
}

struct sfs_open_upload *sfs_member_upload(const struct sfs_member_state *member,
                                          struct sfs_open_upload like)
{
    for (size_t i = 0; i < member->upload_count; i++)
        if (member->uploads[i].ticket == like.ticket || member->uploads[i].object == like.object)
            return &member->uploads[i];
    return NULL;
}

struct sfs_note *sfs_note_find(struct sfs_note *notes, const char *map)
{
    struct sfs_note *note;
    HASH_FIND_STR(notes, map, note);
    return note;
}

const struct sfs_note *sfs_state_last_error(const struct sfs_shuffle_state *shuffle)
{
    if (shuffle->last_error || !shuffle->failures)
        return shuffle->last_error;
    /* A note that is replaced goes to the end of its table. */
    const UT_hash_table *table = shuffle->failures->hh.tbl;
    return ELMT_FROM_HH(table, table->tail);
}

bool sfs_state_encode_totals(const struct sfs_shuffle_state *shuffle, struct sfs_buffer *out)
{
    if (!sfs_state_has_totals(shuffle))
        return false;
    sfs_buffer_add(out, sfs_buffer_slice(&shuffle->totals.logged));
    sfs_tally_encode(&shuffle->totals.running, out);
    return true;
}

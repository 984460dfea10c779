#include "tracker/state.h"

int sfs_state_add_shuffle(struct sfs_state *state, struct sfs_shuffle_state *shuffle,
                          struct sfs_error *err)
{
    HASH_ADD(hh, state->shuffles, id, sizeof shuffle->id, shuffle);
    if (!SFS_HASH_ADDED(shuffle))
        return SFS_FAIL_MEMORY(err);
    HASH_ADD_KEYPTR(by_name, state->by_name, shuffle->name, strlen(shuffle->name), shuffle);
    if (shuffle->by_name.tbl)
        return 0;
    HASH_DELETE(hh, state->shuffles, shuffle);
    return SFS_FAIL_MEMORY(err);
}

void sfs_state_remove_shuffle(struct sfs_state *state, struct sfs_shuffle_state *shuffle)
{
    HASH_DELETE(hh, state->shuffles, shuffle);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a shuffle is in both tables
    HASH_DELETE(by_name, state->by_name, shuffle);
    sfs_shuffle_clear(shuffle);
    free(shuffle);
}

int sfs_state_add_run(struct sfs_state *state, struct sfs_run run, struct sfs_error *err)
{
    SFS_TRY(SFS_GROW(state->runs, state->run_capacity, state->run_count, err));
    state->runs[state->run_count++] = run;
    return 0;
}

void sfs_state_clear(struct sfs_state *state)
{
    while (state->shuffles)
        sfs_state_remove_shuffle(state, state->shuffles);
    sfs_members_clear(&state->members);
    free(state->runs);
    *state = (struct sfs_state){0};
}

struct sfs_shuffle_state *sfs_state_find(const struct sfs_state *state,
                                         const struct sfs_command *command)
{
    struct sfs_shuffle_state *shuffle;
    if (command->operation == SFS_OP_CREATE ||
        (command->operation == SFS_OP_LOOK && !command->shuffle))
        HASH_FIND(by_name, state->by_name, command->name, strlen(command->name), shuffle);
    else
        HASH_FIND(hh, state->shuffles, &command->shuffle, sizeof command->shuffle, shuffle);
    return shuffle;
}

bool sfs_state_has_seen(const struct sfs_state *state, struct sfs_moment moment)
{
    if (moment.run == 0)
        return true;
    if (moment.run > state->run_count || state->runs[moment.run - 1].id != moment.run_id)
        return false;
    return moment.run == state->run_count
               ? moment.sequence <= state->sequence
               : moment.sequence < state->runs[moment.run].first_sequence;
}

int sfs_totals_add(struct sfs_shuffle_state *shuffle, struct sfs_slice encoded, uint64_t *bytes,
                   struct sfs_error *err)
{
    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    SFS_TRY(sfs_sizes_decode(encoded, shuffle->partitions, &sizes, err));
    *bytes = sfs_sizes_bytes(&sizes, 0, UINT32_MAX);
    if (sizes.count == 0)
        return 0;
    if (!shuffle->totals &&
        !(shuffle->totals = sfs_calloc(shuffle->partitions, sizeof *shuffle->totals, err)))
        return -1;
    sfs_sizes_sum_into(&sizes, shuffle->totals);
    return 0;
}

void sfs_totals_encode(const struct sfs_shuffle_state *shuffle, struct sfs_buffer *out)
{
    sfs_sums_encode(shuffle->totals, shuffle->totals ? shuffle->partitions : 0, out);
}

static void put_part(struct sfs_buffer *out, struct sfs_buffer *part)
{
    sfs_put_bytes(out, sfs_buffer_slice(part));
    out->failed |= part->failed;
    part->length = 0;
}

void sfs_state_encode(const struct sfs_state *state, struct sfs_buffer *out)
{
    SFS_AUTO_BUFFER struct sfs_buffer part = {0};
    sfs_put_number(out, state->sequence);
    sfs_put_number(out, state->run_count);
    for (size_t i = 0; i < state->run_count; i++) {
        sfs_put_number(out, state->runs[i].id);
        sfs_put_number(out, state->runs[i].first_sequence);
    }
    sfs_members_encode(&state->members, 0, &part);
    put_part(out, &part);
    for (const struct sfs_shuffle_state *shuffle = state->shuffles; shuffle;
         shuffle = shuffle->hh.next) {
        sfs_shuffle_encode(shuffle, 0, &part);
        put_part(out, &part);
        sfs_put_number(out, shuffle->totals_version);
        sfs_totals_encode(shuffle, &part);
        put_part(out, &part);
    }
}

static int decode_shuffle(struct sfs_cursor *in, struct sfs_state *state,
                          struct sfs_shuffle_state *shuffle, struct sfs_error *err)
{
    uint64_t bytes;
    SFS_TRY(sfs_shuffle_merge(shuffle, sfs_get_bytes(in), true, err));
    shuffle->totals_version = sfs_get_number(in);
    SFS_TRY(sfs_totals_add(shuffle, sfs_get_bytes(in), &bytes, err));
    in->failed |= shuffle->version == 0;
    SFS_TRY(sfs_cursor_check(in, "snapshot", err));
    return sfs_state_add_shuffle(state, shuffle, err);
}

int sfs_state_decode(struct sfs_slice snapshot, struct sfs_state *state, struct sfs_error *err)
{
    struct sfs_cursor in = {snapshot};
    state->sequence = sfs_get_number(&in);
    for (size_t count = sfs_get_count(&in); count > 0; count--) {
        struct sfs_run run = {.id = sfs_get_number(&in)};
        run.first_sequence = sfs_get_number(&in);
        SFS_TRY(sfs_state_add_run(state, run, err));
    }
    SFS_TRY(sfs_members_merge(&state->members, sfs_get_bytes(&in), err));
    while (in.rest.length > 0) {
        struct sfs_shuffle_state *shuffle = sfs_calloc(1, sizeof *shuffle, err);
        if (!shuffle)
            return -1;
        if (decode_shuffle(&in, state, shuffle, err) < 0) {
            sfs_shuffle_clear(shuffle);
            free(shuffle);
            return -1;
        }
    }
    return sfs_cursor_check(&in, "snapshot", err);
}

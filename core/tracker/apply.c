#include "tracker/apply.h"

#include "tracker/placement.h"

enum { MOST_DEPARTED = 1024, ALLOCATION_OVERHEAD = 32 };

/* One effect, and what it acts on. */
struct target {
    struct sfs_state *state;
    struct sfs_shuffle_state *shuffle;
    const struct sfs_observer *observer;
    struct sfs_error *err;
};

static int fail_misfit(const struct target *at)
{
    return SFS_FAIL(at->err, EPROTO, "an effect does not fit the tracker's state");
}

static void outdate(const struct target *at, const struct sfs_shuffle_state *shuffle,
                    enum sfs_outdating how)
{
    if (at->observer && at->observer->outdated)
        at->observer->outdated(at->observer->context, shuffle, how);
}

static void *allocate(const struct target *at, size_t size)
{
    void *memory = sfs_calloc(1, size, at->err);
    at->state->bytes += memory ? size + ALLOCATION_OVERHEAD : 0;
    return memory;
}

static void deallocate(struct sfs_state *state, void *memory, size_t size)
{
    state->bytes -= memory ? size + ALLOCATION_OVERHEAD : 0;
    free(memory);
}

static int replace_bytes(const struct target *at, ProtobufCBinaryData *kept,
                         ProtobufCBinaryData given)
{
    uint8_t *copy = NULL;
    if (given.len > 0 && !(copy = allocate(at, given.len)))
        return -1;
    deallocate(at->state, kept->data, kept->len);
    *kept = (ProtobufCBinaryData){given.len, copy ? memcpy(copy, given.data, given.len) : NULL};
    return 0;
}

static int add_run(const struct target *at, const Sfs__Run *run)
{
    struct sfs_state *state = at->state;
    SFS_TRY(SFS_GROW(state->runs, state->run_capacity, state->run_count, at->err));
    state->runs[state->run_count++] = (struct sfs_run){run->id, run->first_sequence, run->lease_ms};
    return 0;
}

static void forget_names(struct sfs_state *state, struct sfs_name_table *names)
{
    state->bytes -= names->bytes;
    sfs_name_table_clear(names);
}

static void count_name(struct sfs_state *state, struct sfs_name_table *names, const char *name,
                       int step)
{
    size_t bytes = names->bytes;
    struct sfs_error lack_of_memory; /* only those who watch are the poorer */
    if (step > 0)
        (void)sfs_name_table_put(names, name, sfs_slice_of(""), &lack_of_memory);
    else
        sfs_name_table_remove(names, name);
    state->bytes += names->bytes - bytes;
    if (names->count == 0)
        forget_names(state, names);
}

/* Adds a map to the counts that also depend on its nodes, or with a `step` of -1 takes it off. */
static void count_placement(struct sfs_state *state, struct sfs_shuffle_state *shuffle,
                            const struct sfs_map *map, int step)
{
    struct sfs_placement placement = sfs_placement_of(state, shuffle, *map);
    if (placement.is_lost) {
        shuffle->lost += step;
        state->lost += step;
        count_name(state, &shuffle->lost_names, map->name, step);
    }
    if (placement.is_under_replicated) {
        shuffle->under_replicated += step;
        state->under_replicated += step;
        count_name(state, &shuffle->under_replicated_names, map->name, step);
    }
    if (placement.source) {
        shuffle->wanted += step;
        placement.source->copies_wanted += step;
    }
}

static void count_placements(struct sfs_state *state, struct sfs_shuffle_state *shuffle, int step)
{
    struct sfs_name_cursor cursor = {&shuffle->maps};
    for (struct sfs_map map; sfs_map_table_next(&cursor, &map);)
        count_placement(state, shuffle, &map, step);
}

static void note_placement(const struct target *at, struct sfs_shuffle_state *shuffle)
{
    shuffle->changed_at = shuffle->placement_changed_at = at->state->clock;
    outdate(at, shuffle, SFS_MISLEADS);
}

static void count_placements_on(const struct target *at, uint64_t node, int step)
{
    for (struct sfs_shuffle_state *shuffle = at->state->shuffles; shuffle;
         shuffle = shuffle->hh.next) {
        if (!sfs_state_holder(shuffle, node))
            continue;
        count_placements(at->state, shuffle, step);
        if (step > 0)
            note_placement(at, shuffle);
    }
}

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

/* A power cut may have taken them, and only copies that count are checked at a start. */
static void release_staged_on(const struct sfs_state *state, uint64_t node)
{
    for (struct sfs_open_attempt *attempt = state->attempts; attempt; attempt = attempt->hh.next)
        for (size_t i = attempt->staged_count; i-- > 0;)
            if (attempt->staged[i].node == node)
                release_staged(state, attempt, i);
}

static int put_upload(const struct target *at, const Sfs__Upload *given)
{
    struct sfs_member_state *member = sfs_state_member(at->state, given->node);
    if (!member || !sfs_state_member(at->state, member->object_store))
        return fail_misfit(at);
    SFS_TRY(SFS_GROW(member->uploads, member->upload_capacity, member->upload_count, at->err));
    member->uploads[member->upload_count++] =
        (struct sfs_open_upload){given->ticket, given->object};
    return 0;
}

static void end_upload(const struct sfs_state *state, struct sfs_member_state *member,
                       struct sfs_open_upload *upload, bool counts)
{
    *upload = member->uploads[--member->upload_count];
    sfs_state_member(state, member->object_store)->copies_released += !counts;
}

static int end_given_upload(const struct target *at, const Sfs__Upload *given, bool counts)
{
    struct sfs_member_state *member = sfs_state_member(at->state, given->node);
    struct sfs_open_upload *upload =
        member ? sfs_member_upload(member, (struct sfs_open_upload){.object = given->object})
               : NULL;
    if (upload)
        end_upload(at->state, member, upload, counts);
    return 0;
}

static int put_member(const struct target *at, const Sfs__Member *given)
{
    struct sfs_state *state = at->state;
    struct sfs_member_state *member = sfs_state_member(state, given->id);
    if (strlen(given->address) >= SFS_ADDRESS_SIZE || strlen(given->zone) >= SFS_ZONE_SIZE)
        return fail_misfit(at);
    if (!member) {
        if (!(member = allocate(at, sizeof *member)))
            return -1;
        member->id = given->id;
        HASH_ADD(hh, state->members, id, sizeof member->id, member);
        if (!SFS_HASH_ADDED(member)) {
            deallocate(state, member, sizeof *member);
            return SFS_FAIL_MEMORY(at->err);
        }
    }
    if (member->incarnation && member->incarnation != given->incarnation)
        release_staged_on(state, member->id);
    while (member->upload_count > 0 && (member->incarnation != given->incarnation ||
                                        member->object_store != given->object_store ||
                                        given->presence != SFS__PRESENCE__ALIVE || given->stopped))
        end_upload(state, member, member->uploads, false);
    bool moves_copies =
        member->copies > 0 && (member->presence != given->presence || member->duty != given->duty ||
                               member->stopped != given->stopped);
    if (moves_copies)
        count_placements_on(at, member->id, -1);
    member->presence = given->presence;
    member->duty = given->duty;
    member->protocol = given->protocol;
    member->incarnation = given->incarnation;
    member->home = given->home;
    member->object_store = given->object_store;
    member->stopped = given->stopped;
    memcpy(member->address, given->address, strlen(given->address) + 1);
    memcpy(member->zone, given->zone, strlen(given->zone) + 1);
    member->changed_at = state->members_changed_at = state->clock;
    if (moves_copies)
        count_placements_on(at, member->id, 1);
    return 0;
}

static int make_shuffle(const struct target *at, uint64_t id, const Sfs__Shuffle *made)
{
    struct sfs_state *state = at->state;
    size_t length = strlen(made->name);
    if (at->shuffle || length > NAME_MAX || sfs_state_shuffle_named(state, made->name))
        return fail_misfit(at);
    struct sfs_shuffle_state *shuffle = allocate(at, sizeof *shuffle + length + 1);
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
    deallocate(state, shuffle, sizeof *shuffle + length + 1);
    return SFS_FAIL_MEMORY(at->err);
}

/* It takes the place of one on the same node, or else of the oldest if there are enough. */
static int stage_copy(const struct target *at, const Sfs__StagedCopy *given)
{
    struct sfs_open_attempt *attempt = sfs_state_attempt(at->state, given->of_attempt);
    if (!attempt || !given->copy || sfs_replicas_of(at->shuffle) == 1)
        return fail_misfit(at);
    for (size_t i = attempt->staged_count; i-- > 0;)
        if (attempt->staged[i].node == given->copy->node)
            release_staged(at->state, attempt, i);
    if (attempt->staged_count + 1 >= sfs_replicas_of(at->shuffle))
        release_staged(at->state, attempt, 0);
    attempt->staged[attempt->staged_count++] =
        (struct sfs_copy){given->copy->node, given->copy->attempt};
    return 0;
}

static void free_attempt(struct sfs_state *state, struct sfs_open_attempt *attempt)
{
    while (attempt->staged_count > 0)
        release_staged(state, attempt, 0);
    HASH_DEL(state->attempts, attempt);
    DL_DELETE(attempt->shuffle->attempts, attempt);
    DL_DELETE2(attempt->member->attempts, attempt, member_prev, member_next);
    deallocate(state, attempt, sizeof *attempt + strlen(attempt->map) + 1);
}

static int put_attempt(const struct target *at, const Sfs__Attempt *given)
{
    struct sfs_open_attempt *attempt = sfs_state_attempt(at->state, given->id);
    if (!attempt) {
        struct sfs_member_state *member = sfs_state_member(at->state, given->node);
        size_t name_size = strlen(given->map) + 1;
        if (!member)
            return fail_misfit(at);
        if (!(attempt = allocate(at, sizeof *attempt + name_size)))
            return -1;
        *attempt =
            (struct sfs_open_attempt){.id = given->id, .member = member, .shuffle = at->shuffle};
        memcpy(attempt->map, given->map, name_size);
        HASH_ADD(hh, at->state->attempts, id, sizeof attempt->id, attempt);
        if (!SFS_HASH_ADDED(attempt)) {
            deallocate(at->state, attempt, sizeof *attempt + name_size);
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

static void free_note(struct sfs_state *state, struct sfs_note **notes, struct sfs_note *note)
{
    HASH_DEL(*notes, note);
    deallocate(state, note, sizeof *note + strlen(note->map) + strlen(note->text) + 2);
}

static void free_notes(struct sfs_state *state, struct sfs_note **notes)
{
    while (*notes)
        free_note(state, notes, *notes);
}

static int put_note(const struct target *at, struct sfs_note **notes, const Sfs__Note *given)
{
    struct sfs_note *note = sfs_note_find(*notes, given->map);
    if (note)
        free_note(at->state, notes, note);
    size_t length = strlen(given->map), text_size = strlen(given->text) + 1;
    if (text_size == 1)
        return 0;
    if (!(note = allocate(at, sizeof *note + length + 1 + text_size)))
        return -1;
    note->text = memcpy(stpcpy(note->map, given->map) + 1, given->text, text_size);
    note->time_ns = given->time_ns;
    HASH_ADD_KEYPTR(hh, *notes, note->map, length, note);
    if (SFS_HASH_ADDED(note))
        return 0;
    deallocate(at->state, note, sizeof *note + length + 1 + text_size);
    return SFS_FAIL_MEMORY(at->err);
}

static size_t bytes_of_totals(const struct sfs_totals_state *totals)
{
    const struct sfs_tally *tally = &totals->running;
    return totals->logged.length + (tally->sums ? tally->partitions * sizeof *tally->sums : 0);
}

/* Leaves the totals of no maps. */
static void clear_totals(struct sfs_state *state, struct sfs_totals_state *totals)
{
    state->tally_bytes -= bytes_of_totals(totals);
    sfs_buffer_free(&totals->logged);
    sfs_tally_clear(&totals->running);
    totals->stamp = 0;
}

static int set_totals(const struct target *at, const Sfs__Totals *given)
{
    struct sfs_totals_state *totals = &at->shuffle->totals;
    clear_totals(at->state, totals);
    sfs_buffer_add(&totals->logged, sfs_slice_of_field(given->sizes));
    at->state->tally_bytes += bytes_of_totals(totals);
    SFS_TRY(sfs_buffer_check(&totals->logged, at->err));
    totals->stamp = given->stamp;
    return 0;
}

static int add_totals(const struct target *at, const Sfs__Totals *added)
{
    struct sfs_totals_state *totals = &at->shuffle->totals;
    at->state->tally_bytes -= bytes_of_totals(totals);
    totals->running.partitions = at->shuffle->settings.partitions;
    int result = sfs_tally_add(&totals->running, sfs_buffer_slice(&totals->logged), at->err)
                     ?: sfs_tally_add(&totals->running, sfs_slice_of_field(added->sizes), at->err);
    sfs_buffer_free(&totals->logged);
    at->state->tally_bytes += bytes_of_totals(totals);
    totals->stamp = added->stamp;
    if (result < 0)
        clear_totals(at->state, totals);
    return result;
}

/* Adds a map to everything that follows from the maps, or with a `step` of -1 takes it off. */
static void count_map(const struct target *at, const struct sfs_map *map, int step)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    uint64_t share = sfs_mix(map->content) * (uint64_t)(int64_t)step;
    if (map->bytes == 0 && sfs_state_has_totals(shuffle))
        shuffle->totals.stamp += share;
    shuffle->stamp += share;
    shuffle->bytes += map->bytes * (uint64_t)(int64_t)step;
    count_placement(at->state, shuffle, map, step);
    shuffle->with_header += map->has_header ? step : 0;
    shuffle->with_records += map->bytes > 0 ? step : 0;
    for (size_t i = 0; i < SFS_MAX_FIELDS; i++)
        shuffle->lacking_key[i] += map->absent_keys >> i & 1 ? step : 0;
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        struct sfs_holder *holder = sfs_state_holder(shuffle, copy->node);
        if (!holder)
            *(holder = &shuffle->holders[shuffle->holder_count++]) =
                (struct sfs_holder){copy->node, 0};
        if ((holder->copies += step) == 0)
            *holder = shuffle->holders[--shuffle->holder_count];
        sfs_state_member(at->state, copy->node)->copies += step;
    }
}

/* Tells the nodes whose copies `successor`, which may be NULL, does not keep. */
static void release_copies(struct sfs_state *state, const struct sfs_map *map,
                           const struct sfs_map *successor)
{
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        bool kept = false;
        for (size_t i = 0; successor && i < successor->copy_count; i++)
            kept |= successor->copies[i].node == copy->node &&
                    successor->copies[i].attempt == copy->attempt;
        sfs_state_member(state, copy->node)->copies_released += !kept;
    }
}

static int put_map(const struct target *at, const Sfs__Map *given)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_map map, before;
    SFS_TRY(sfs_map_from_message(given, &map, at->err));
    for (size_t i = 0; i < map.copy_count; i++) {
        if (!sfs_state_member(at->state, map.copies[i].node))
            return fail_misfit(at);
        SFS_TRY(SFS_GROW(shuffle->holders, shuffle->holder_capacity, shuffle->holder_count + i,
                         at->err));
    }
    bool replaces = sfs_map_table_find(&shuffle->maps, map.name, &before);
    size_t table_bytes = shuffle->maps.bytes;
    SFS_TRY(sfs_map_table_put(&shuffle->maps, &map, at->err));
    at->state->bytes += shuffle->maps.bytes - table_bytes;
    if (replaces) {
        before.name = map.name; /* its own lay in the table, which has changed */
        count_map(at, &before, -1);
        release_copies(at->state, &before, &map);
    }
    count_map(at, &map, 1);
    shuffle->progress.last_commit_ns = MAX(shuffle->progress.last_commit_ns, map.committed_ns);
    if (replaces)
        note_placement(at, shuffle);
    return 0;
}

static int remove_map(const struct target *at, const char *name)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_map map;
    if (!sfs_map_table_find(&shuffle->maps, name, &map))
        return fail_misfit(at);
    count_map(at, &map, -1);
    release_copies(at->state, &map, NULL);
    size_t table_bytes = shuffle->maps.bytes;
    sfs_name_table_remove(&shuffle->maps, name);
    at->state->bytes -= table_bytes - shuffle->maps.bytes;
    if (!sfs_state_has_totals(shuffle))
        clear_totals(at->state, &shuffle->totals);
    if (shuffle->with_records == 0)
        shuffle->totals.stamp = shuffle->stamp;
    return 0;
}

static void free_shuffle(struct sfs_state *state, struct sfs_shuffle_state *shuffle)
{
    while (shuffle->attempts)
        free_attempt(state, shuffle->attempts);
    if (shuffle->wanted > 0 || shuffle->lost > 0 || shuffle->under_replicated > 0)
        count_placements(state, shuffle, -1);
    for (size_t i = 0; i < shuffle->holder_count; i++) {
        struct sfs_member_state *member = sfs_state_member(state, shuffle->holders[i].node);
        member->copies -= shuffle->holders[i].copies;
        member->copies_released += shuffle->holders[i].copies;
    }
    free(shuffle->holders);
    free_notes(state, &shuffle->failures);
    free_notes(state, &shuffle->warnings);
    free_notes(state, &shuffle->last_error);
    clear_totals(state, &shuffle->totals);
    state->bytes -= shuffle->maps.bytes;
    sfs_name_table_clear(&shuffle->maps);
    deallocate(state, shuffle->settings.text.data, shuffle->settings.text.len);
    deallocate(state, shuffle->header.line.data, shuffle->header.line.len);
    HASH_DELETE(hh, state->shuffles, shuffle);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a shuffle is in both tables
    HASH_DELETE(by_name, state->by_name, shuffle);
    deallocate(state, shuffle, sizeof *shuffle + strlen(shuffle->name) + 1);
}

/* Fields that a later release added are not kept, since they lie in the message's memory. */
static int set_settings(const struct target *at, Sfs__Settings given)
{
    Sfs__Settings *settings = &at->shuffle->settings;
    if (given.partitions == 0 || given.partitions > SFS_MAX_PARTITIONS ||
        given.replicas > SFS_MOST_REPLICAS)
        return fail_misfit(at);
    SFS_TRY(replace_bytes(at, &settings->text, given.text));
    given.base = settings->base;
    given.text = settings->text;
    *settings = given;
    outdate(at, at->shuffle, SFS_FALSIFIES);
    return 0;
}

static int set_header(const struct target *at, const Sfs__Header *given)
{
    SFS_TRY(replace_bytes(at, &at->shuffle->header.line, given->line));
    at->shuffle->header.fingerprint = given->fingerprint;
    at->shuffle->header_changed_at = at->state->clock;
    outdate(at, at->shuffle, SFS_MISLEADS);
    return 0;
}

static void set_progress(const struct target *at, Sfs__Progress given)
{
    Sfs__Progress *progress = &at->shuffle->progress;
    if (given.generation != progress->generation)
        outdate(at, at->shuffle, SFS_FALSIFIES);
    given.base = progress->base;
    given.last_commit_ns = MAX(given.last_commit_ns, progress->last_commit_ns);
    *progress = given;
}

static int apply_to_shuffle(const struct target *at, const Sfs__Effect *effect)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_open_attempt *attempt;
    shuffle->changed_at = at->state->clock;
    switch (effect->kind_case) {
    case SFS__EFFECT__KIND_REMOVED:
        outdate(at, shuffle, SFS_FALSIFIES);
        free_shuffle(at->state, shuffle);
        at->state->shuffles_removed++;
        return 0;
    case SFS__EFFECT__KIND_SETTINGS:
        return set_settings(at, *effect->settings);
    case SFS__EFFECT__KIND_PRIVACY:
        shuffle->is_private = effect->privacy->is_private;
        outdate(at, shuffle, SFS_FALSIFIES);
        return 0;
    case SFS__EFFECT__KIND_HEADER:
        return set_header(at, effect->header);
    case SFS__EFFECT__KIND_PROGRESS:
        set_progress(at, *effect->progress);
        return 0;
    case SFS__EFFECT__KIND_MAP:
        return put_map(at, effect->map);
    case SFS__EFFECT__KIND_MAP_REMOVED:
        return remove_map(at, effect->map_removed);
    case SFS__EFFECT__KIND_ATTEMPT:
        return put_attempt(at, effect->attempt);
    case SFS__EFFECT__KIND_ATTEMPT_ENDED:
        if ((attempt = sfs_state_attempt(at->state, effect->attempt_ended->id)))
            free_attempt(at->state, attempt);
        return 0;
    case SFS__EFFECT__KIND_STAGED:
        return stage_copy(at, effect->staged);
    case SFS__EFFECT__KIND_FAILURE:
        return put_note(at, &shuffle->failures, effect->failure);
    case SFS__EFFECT__KIND_WARNINGS:
        return put_note(at, &shuffle->warnings, effect->warnings);
    case SFS__EFFECT__KIND_LAST_ERROR:
        free_notes(at->state, &shuffle->last_error);
        return put_note(at, &shuffle->last_error, effect->last_error);
    case SFS__EFFECT__KIND_TOTALS:
        return set_totals(at, effect->totals);
    case SFS__EFFECT__KIND_TOTALS_ADDED:
        return add_totals(at, effect->totals_added);
    default:
        return fail_misfit(at);
    }
}

static int apply_effect(const struct target *at, const Sfs__Effect *effect)
{
    switch (effect->kind_case) {
    case SFS__EFFECT__KIND_RUN:
        return add_run(at, effect->run);
    case SFS__EFFECT__KIND_MEMBER:
        return put_member(at, effect->member);
    case SFS__EFFECT__KIND_UPLOAD:
        return put_upload(at, effect->upload);
    case SFS__EFFECT__KIND_UPLOAD_COUNTED:
    case SFS__EFFECT__KIND_UPLOAD_ABANDONED:
        return end_given_upload(at, effect->upload,
                                effect->kind_case == SFS__EFFECT__KIND_UPLOAD_COUNTED);
    case SFS__EFFECT__KIND_MADE:
        return make_shuffle(at, effect->shuffle, effect->made);
    default:
        return at->shuffle ? apply_to_shuffle(at, effect) : fail_misfit(at);
    }
}

int sfs_state_apply(struct sfs_state *state, const Sfs__Change *change,
                    const struct sfs_observer *observer, struct sfs_error *err)
{
    state->sequence = MAX(state->sequence, change->sequence);
    state->clock = MAX(state->clock + 1, state->sequence);
    for (size_t i = 0; i < change->n_effects; i++) {
        const Sfs__Effect *effect = change->effects[i];
        struct target at = {state, sfs_state_shuffle(state, effect->shuffle), observer, err};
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

static void free_member(struct sfs_state *state, struct sfs_member_state *member)
{
    HASH_DEL(state->members, member);
    free(member->uploads);
    deallocate(state, member, sizeof *member);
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
            free_member(state, member);
    state->members_forgotten_at = state->members_changed_at;
}

void sfs_state_clear(struct sfs_state *state)
{
    while (state->shuffles)
        free_shuffle(state, state->shuffles);
    while (state->members)
        free_member(state, state->members);
    free(state->runs);
    free(state->requests);
    *state = (struct sfs_state){0};
}

#include "tracker/rules.h"

#include "base/text.h"
#include "tracker/placement.h"

#include <inttypes.h>

enum {
    MOST_OPEN_ATTEMPTS = 4096, /* of one name */
    MOST_WARNED_MAPS = 100,
    LONGEST_NOTE = 4096,
};

/* A request, what it is about, and where its outcome goes. */
struct matter {
    const struct sfs_state *state;
    const Sfs__Request *request;
    const struct sfs_shuffle_state *shuffle;
    struct sfs_occasion occasion;
    struct sfs_decision *decision;
    struct sfs_effects *effects; /* the decision's logged ones */
    struct sfs_refusal *refusal;
};

void sfs_decision_clear(struct sfs_decision *decision)
{
    sfs_effects_clear(&decision->logged);
    sfs_effects_clear(&decision->unlogged);
}

static int check_memory(const struct matter *at, size_t added)
{
    at->decision->makes_more = true;
    if (at->state->bytes + added <= at->occasion.memory_limit)
        return 0;
    return SFS_REFUSE(at->refusal, NO_MEMORY,
                      "the tracker's state has reached its limit of %zu MiB; remove shuffles, or "
                      "mount the tracker with more --memory",
                      at->occasion.memory_limit / SFS_MIB);
}

static int check_map_name(const struct matter *at, const char *name)
{
    return sfs_check_map_name(name, &at->refusal->error) < 0
               ? sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__INVALID)
               : 0;
}

static int check_note(const struct matter *at, const char *text)
{
    return strlen(text) > LONGEST_NOTE ? SFS_REFUSE(at->refusal, MALFORMED, "a message is too long")
                                       : 0;
}

/* Ending an attempt */

static void note_error(struct sfs_effects *effects, const struct sfs_shuffle_state *shuffle,
                       const char *map, const char *text, uint64_t time_ns)
{
    sfs_effect_note(effects, SFS__EFFECT__KIND_LAST_ERROR, shuffle->id, map, text, time_ns);
}

static void withdraw_note(struct sfs_effects *effects, Sfs__Effect__KindCase kind, uint64_t shuffle,
                          struct sfs_note *notes, const char *map)
{
    if (sfs_note_find(notes, map))
        sfs_effect_note(effects, kind, shuffle, map, "", 0);
}

static void withdraw_errors(const struct matter *at, const char *map)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    withdraw_note(at->effects, SFS__EFFECT__KIND_FAILURE, shuffle->id, shuffle->failures, map);
    withdraw_note(at->effects, SFS__EFFECT__KIND_LAST_ERROR, shuffle->id, shuffle->last_error, map);
}

static void note_failure(struct sfs_effects *effects, const struct sfs_shuffle_state *shuffle,
                         const char *map, const char *failure, uint64_t time_ns)
{
    if (!sfs_map_table_find(&shuffle->maps, map, &(struct sfs_map){0}))
        sfs_effect_note(effects, SFS__EFFECT__KIND_FAILURE, shuffle->id, map, failure, time_ns);
    note_error(effects, shuffle, map, failure, time_ns);
}

static void end_attempt(struct sfs_effects *effects, const struct sfs_open_attempt *attempt,
                        const char *failure, uint64_t time_ns)
{
    sfs_effect_attempt_ended(effects, attempt);
    if (failure[0])
        note_failure(effects, attempt->shuffle, attempt->map, failure, time_ns);
}

static void end_attempts_of(struct sfs_effects *effects, const struct sfs_member_state *member,
                            const char *failure, uint64_t time_ns)
{
    for (const struct sfs_open_attempt *each = member->attempts; each; each = each->member_next)
        end_attempt(effects, each, failure, time_ns);
}

static const struct sfs_open_attempt *find_own_attempt(const struct matter *at, uint64_t id)
{
    const struct sfs_open_attempt *attempt = sfs_state_attempt(at->state, id);
    bool is_own = attempt && attempt->member->id == at->request->node &&
                  (!at->shuffle || attempt->shuffle == at->shuffle);
    return is_own ? attempt : NULL;
}

static void note_closing(const struct matter *at, const struct sfs_open_attempt *attempt,
                         const Sfs__Closing *closing)
{
    if (closing->sequence <= attempt->closing_sequence)
        return;
    Sfs__Attempt changed = sfs_attempt_message(attempt);
    changed.closing_sequence = closing->sequence;
    changed.may_commit = closing->may_commit;
    sfs_effect_attempt(attempt->restates_closing ? &at->decision->unlogged : at->effects,
                       attempt->shuffle->id, changed);
}

/* Members */

static const char restarted[] = "its node restarted, or lost the tracker, before it committed";

static void take_news_of_attempts(const struct matter *at, const Sfs__Heartbeat *heartbeat)
{
    const struct sfs_open_attempt *attempt;
    for (size_t i = 0; i < heartbeat->n_abandoned; i++)
        if ((attempt = find_own_attempt(at, heartbeat->abandoned[i])))
            end_attempt(at->effects, attempt, restarted, at->occasion.time_ns);
    /* News from before a restart may be older than a close that the restart has forgotten. */
    for (size_t i = 0; heartbeat->heard_run == at->state->run_count && i < heartbeat->n_reopened;
         i++)
        if ((attempt = find_own_attempt(at, heartbeat->reopened[i]->attempt)) &&
            !sfs_is_among(heartbeat->abandoned, heartbeat->n_abandoned, attempt->id))
            note_closing(at, attempt, heartbeat->reopened[i]);
}

static int decide_heartbeat(const struct matter *at, const Sfs__Heartbeat *heartbeat)
{
    const Sfs__Request *request = at->request;
    if (strlen(heartbeat->address) >= SFS_ADDRESS_SIZE)
        return SFS_REFUSE(at->refusal, INVALID, "'%.60s' is not an address", heartbeat->address);
    if (strlen(heartbeat->zone) >= SFS_ZONE_SIZE || (unsigned)heartbeat->duty > SFS__DUTY__DRAINED)
        return SFS_REFUSE(at->refusal, MALFORMED, "a heartbeat has a bad zone or duty");
    const struct sfs_member_state *member = sfs_state_member(at->state, request->node);
    bool has_restarted = member && member->incarnation != request->incarnation;
    if (member && member->stopped && !has_restarted)
        return SFS_REFUSE(at->refusal, NOT_JOINED, "this node has left");
    if (has_restarted)
        end_attempts_of(at->effects, member, restarted, at->occasion.time_ns);
    else if (member)
        take_news_of_attempts(at, heartbeat);
    if (!member || has_restarted || member->presence != SFS__PRESENCE__ALIVE ||
        strcmp(member->address, heartbeat->address) != 0 || member->duty != heartbeat->duty)
        sfs_effect_member(
            at->effects,
            (Sfs__Member){SFS_IS(member), .id = request->node, .address = heartbeat->address,
                          .protocol = heartbeat->protocol, .incarnation = request->incarnation,
                          .home = heartbeat->home, .zone = heartbeat->zone,
                          .duty = heartbeat->duty});
    return 0;
}

/* A node that holds copies stays a member, since it is expected back. */
static int decide_leave(const struct matter *at)
{
    const struct sfs_member_state *member = sfs_state_member(at->state, at->request->node);
    end_attempts_of(at->effects, member, restarted, at->occasion.time_ns);
    Sfs__Member changed = sfs_member_message(member);
    changed.stopped = true;
    if (member->copies == 0)
        changed.presence = SFS__PRESENCE__LEFT;
    sfs_effect_member(at->effects, changed);
    return 0;
}

void sfs_decide_start(const struct sfs_state *state, uint64_t self, uint64_t run_id,
                      uint32_t lease_ms, struct sfs_decision *decision)
{
    sfs_effect_run(&decision->logged, (struct sfs_run){run_id, state->sequence + 1, lease_ms});
    const struct sfs_member_state *member = sfs_state_member(state, self);
    if (member) {
        Sfs__Member predecessor = sfs_member_message(member);
        predecessor.stopped = true;
        sfs_effect_member(&decision->logged, predecessor);
    }
}

void sfs_decide_silence(const struct sfs_member_state *member, uint64_t time_ns,
                        struct sfs_decision *decision)
{
    Sfs__Member changed = sfs_member_message(member);
    changed.presence = SFS__PRESENCE__SILENT;
    sfs_effect_member(&decision->logged, changed);
    struct sfs_error failure;
    sfs_error_set(&failure, EIO, "its node %s fell silent before it committed", member->address);
    end_attempts_of(&decision->logged, member, failure.message, time_ns);
}

void sfs_decide_departure(const struct sfs_member_state *member, struct sfs_decision *decision)
{
    Sfs__Member changed = sfs_member_message(member);
    changed.presence = SFS__PRESENCE__LEFT;
    sfs_effect_member(&decision->logged, changed);
}

/* Shuffles */

static int set_settings(const struct matter *at, uint64_t shuffle, ProtobufCBinaryData text)
{
    Sfs__Settings settings;
    SFS_TRY(check_memory(at, text.len));
    if (sfs_settings_message(sfs_slice_of_field(text), at->state->sequence + 1, &settings,
                             &at->refusal->error) < 0)
        return sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__INVALID);
    sfs_effect_settings(at->effects, shuffle, settings);
    at->decision->must_be_durable = settings.sync;
    return 0;
}

static int decide_create(const struct matter *at, const Sfs__Create *create)
{
    if (sfs_check_shuffle_name(create->name, &at->refusal->error) < 0)
        return sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__INVALID);
    if (at->shuffle)
        return SFS_REFUSE(at->refusal, EXISTS, "the shuffle '%s' exists", create->name);
    at->decision->shuffle = at->occasion.fresh_id;
    sfs_effect_made(at->effects, at->decision->shuffle,
                    (Sfs__Shuffle){SFS_IS(shuffle), .name = create->name, .user = create->user,
                                   .group = create->group, .created_ns = at->occasion.time_ns});
    return set_settings(at, at->decision->shuffle, create->settings);
}

static int check_settings_version(const struct matter *at, uint64_t version)
{
    return version == at->shuffle->settings.version
               ? 0
               : SFS_REFUSE(at->refusal, SETTINGS_CHANGED, "the settings changed meanwhile");
}

static int decide_configure(const struct matter *at, const Sfs__Configure *configure)
{
    if (at->shuffle->progress.settings_fixed)
        return SFS_REFUSE(at->refusal, BUSY, "the settings are fixed, since a map has been opened");
    SFS_TRY(check_settings_version(at, configure->replaces_version));
    return set_settings(at, at->shuffle->id, configure->settings);
}

static int fix_settings(const struct matter *at, uint64_t version)
{
    SFS_TRY(check_settings_version(at, version));
    Sfs__Progress progress = at->shuffle->progress;
    progress.settings_fixed = true;
    if (!at->shuffle->progress.settings_fixed)
        sfs_effect_progress(at->effects, at->shuffle->id, progress);
    return 0;
}

static void make_durable(const struct matter *at)
{
    at->decision->must_be_durable = at->shuffle->settings.sync;
}

static int decide_seal(const struct matter *at)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    if (shuffle->progress.sealed)
        return 0;
    for (const struct sfs_open_attempt *each = shuffle->attempts; each; each = each->next)
        if (!sfs_map_table_find(&shuffle->maps, each->map, &(struct sfs_map){0}))
            return SFS_REFUSE(at->refusal, BUSY, "map '%s' is still being written", each->map);
    if (shuffle->failures)
        return SFS_REFUSE(at->refusal, BUSY, "map '%s' failed (%s); write it again or remove it",
                          shuffle->failures->map, shuffle->failures->text);
    if (shuffle->maps.count < shuffle->settings.maps_expected)
        return SFS_REFUSE(at->refusal, BUSY, "only %zu of %" PRIu32 " maps have committed",
                          shuffle->maps.count, shuffle->settings.maps_expected);
    Sfs__Progress progress = shuffle->progress;
    progress.sealed = true;
    sfs_effect_progress(at->effects, shuffle->id, progress);
    make_durable(at);
    return 0;
}

static void reopen(const struct matter *at)
{
    Sfs__Progress progress = at->shuffle->progress;
    progress.sealed = false;
    progress.generation++;
    sfs_effect_progress(at->effects, at->shuffle->id, progress);
    make_durable(at);
}

static int decide_unseal(const struct matter *at)
{
    if (at->shuffle->progress.sealed)
        reopen(at);
    return 0;
}

void sfs_decide_removal(const struct sfs_shuffle_state *shuffle, struct sfs_decision *decision)
{
    sfs_effect_removed(&decision->logged, decision->shuffle = shuffle->id);
    decision->must_be_durable = shuffle->settings.sync;
}

static int decide_remove(const struct matter *at, const Sfs__Remove *remove)
{
    if (remove->only_if_empty && at->shuffle->maps.count > 0)
        return SFS_REFUSE(at->refusal, NOT_EMPTY, "the shuffle still has maps");
    sfs_decide_removal(at->shuffle, at->decision);
    return 0;
}

/* Maps */

static int check_room(const struct matter *at, const char *map)
{
    if (sfs_state_is_complete(at->shuffle))
        return SFS_REFUSE(at->refusal, COMPLETE,
                          "the shuffle is complete, so it takes no new map '%s'", map);
    if (at->shuffle->maps.count >= SFS_MAX_MAPS)
        return SFS_REFUSE(at->refusal, TOO_MANY_MAPS, "a shuffle has at most %d maps",
                          SFS_MAX_MAPS);
    return 0;
}

static int refuse_closed(const struct matter *at)
{
    return SFS_REFUSE(at->refusal, NOT_OPEN,
                      "the attempt was removed, or its node was silent too long");
}

static int decide_begin(const struct matter *at, const Sfs__Begin *begin)
{
    SFS_TRY(check_map_name(at, begin->map));
    SFS_TRY(fix_settings(at, begin->settings_version));
    if (!begin->attempt)
        return SFS_REFUSE(at->refusal, INVALID, "an attempt needs an id");
    struct sfs_map map;
    bool committed = sfs_state_map(at->state, at->shuffle, begin->map, &map);
    const struct sfs_open_attempt *open = sfs_state_attempt(at->state, begin->attempt);
    if ((open && strcmp(open->map, begin->map) == 0) ||
        (committed && sfs_map_has_attempt(&map, begin->attempt)))
        return 0;
    /* A draft that was refused under one name may be given another. */
    if (open)
        sfs_effect_attempt_ended(at->effects, open);
    if (sfs_state_count_attempts(at->shuffle, begin->map) >= MOST_OPEN_ATTEMPTS)
        return SFS_REFUSE(at->refusal, BUSY, "map '%s' has too many open attempts", begin->map);
    if (!committed)
        SFS_TRY(check_room(at, begin->map) ?: check_memory(at, 0));
    else if (!begin->even_if_committed && !sfs_map_is_lost(&map))
        return SFS_REFUSE(at->refusal, EXISTS,
                          "map '%s' has committed; remove it to write it again", begin->map);
    at->decision->makes_more = true;
    sfs_effect_attempt(at->effects, at->shuffle->id,
                       (Sfs__Attempt){SFS_IS(attempt), .id = begin->attempt,
                                      .node = at->request->node, .map = begin->map,
                                      .may_commit = begin->commits_on_close,
                                      .restates_closing = begin->commits_on_close});
    return 0;
}

static int decide_closing(const struct matter *at, const Sfs__Closing *closing)
{
    const struct sfs_open_attempt *attempt = find_own_attempt(at, closing->attempt);
    if (!attempt)
        return refuse_closed(at);
    note_closing(at, attempt, closing);
    return 0;
}

static void add_spills(const struct matter *at, uint64_t spills)
{
    Sfs__Progress progress = at->shuffle->progress;
    progress.spills += spills;
    if (spills > 0)
        sfs_effect_progress(at->effects, at->shuffle->id, progress);
}

static void add_to_totals(const struct matter *at, const Sfs__Commit *commit)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    size_t added =
        shuffle->totals.running.sums ? 0 : shuffle->settings.partitions * sizeof(struct sfs_sum);
    /* Without room they are let go, and nodes count them when they need them. */
    if (commit->sizes.len > 0 && sfs_state_has_totals(shuffle) &&
        (added == 0 || at->state->tally_bytes + added <= at->occasion.memory_limit / 2))
        sfs_effect_totals(&at->decision->unlogged, SFS__EFFECT__KIND_TOTALS_ADDED, shuffle->id,
                          sfs_slice_of_field(commit->sizes),
                          shuffle->stamp + sfs_mix(commit->attempt));
}

/* The map's copies become those of the attempt, but for any that would not last. */
static int take_copies(const struct matter *at, const struct sfs_open_attempt *attempt,
                       struct sfs_map *map)
{
    map->copy_count = 1;
    map->copies[0] = (struct sfs_copy){attempt->member->id, attempt->id};
    for (size_t i = 0; i < attempt->staged_count; i++)
        if (sfs_copy_lasts(at->state, &attempt->staged[i]))
            map->copies[map->copy_count++] = attempt->staged[i];
    if (map->copy_count >= sfs_replicas_of(at->shuffle))
        return 0;
    return SFS_REFUSE(at->refusal, TOO_FEW_COPIES,
                      "replicas=%zu, but only %zu of the nodes that are alive hold the map",
                      sfs_replicas_of(at->shuffle), map->copy_count);
}

static int add_map(const struct matter *at, const Sfs__Commit *commit,
                   const struct sfs_open_attempt *attempt, uint64_t bytes)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_map map = {.name = commit->map,
                          .content = commit->attempt,
                          .digest = {commit->digest->lane0, commit->digest->lane1},
                          .bytes = bytes,
                          .committed_ns = at->occasion.time_ns,
                          .has_header = commit->header->fingerprint != 0,
                          .absent_keys = bytes > 0 ? commit->absent_keys : 0};
    SFS_TRY(take_copies(at, attempt, &map));
    if (map.has_header && shuffle->with_header == 0)
        sfs_effect_header(at->effects, shuffle->id, *commit->header);
    sfs_effect_map(at->effects, shuffle->id, &map);
    if (commit->warnings[0] && HASH_COUNT(shuffle->warnings) < MOST_WARNED_MAPS)
        sfs_effect_note(at->effects, SFS__EFFECT__KIND_WARNINGS, shuffle->id, map.name,
                        commit->warnings, map.committed_ns);
    add_to_totals(at, commit);
    return 0;
}

static bool has_digest(const struct sfs_map *map, const Sfs__Digest *digest)
{
    return map->digest[0] == digest->lane0 && map->digest[1] == digest->lane1;
}

static int check_same_records(const struct matter *at, const struct sfs_map *map,
                              const Sfs__Digest *digest)
{
    if (has_digest(map, digest))
        return 0;
    return SFS_REFUSE(at->refusal, EXISTS,
                      "map '%s' has committed with other records, or in another order%s; to "
                      "replace it, first `rm map/%s`",
                      map->name,
                      sfs_map_is_lost(map) ? ", and readers may have seen those before it was lost"
                                           : "",
                      map->name);
}

static int check_commit(const struct matter *at, const Sfs__Commit *commit, uint64_t *bytes)
{
    SFS_TRY(check_map_name(at, commit->map));
    SFS_TRY(check_note(at, commit->warnings));
    if (!commit->digest || !commit->header)
        return SFS_REFUSE(at->refusal, MALFORMED, "a commit needs a digest and a header");
    if (sfs_sizes_check(sfs_slice_of_field(commit->sizes), at->shuffle->settings.partitions, bytes,
                        &at->refusal->error) < 0)
        return sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__MALFORMED);
    return 0;
}

static int decide_commit(const struct matter *at, const Sfs__Commit *commit)
{
    uint64_t bytes;
    SFS_TRY(check_commit(at, commit, &bytes));
    struct sfs_map map;
    bool committed = sfs_state_map(at->state, at->shuffle, commit->map, &map);
    if (committed)
        SFS_TRY(check_same_records(at, &map, commit->digest));
    if (sfs_check_header_fits(&at->shuffle->header, commit->header->fingerprint,
                              &at->refusal->error) < 0)
        return sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__INVALID);
    const struct sfs_open_attempt *attempt = find_own_attempt(at, commit->attempt);
    if (!attempt || strcmp(attempt->map, commit->map) != 0) {
        /* It succeeds only if it is a repeat, or its twin can be read. */
        bool stands =
            committed && (sfs_map_has_attempt(&map, commit->attempt) || !sfs_map_is_lost(&map));
        return stands ? 0 : refuse_closed(at);
    }
    if (!committed) {
        SFS_TRY(check_room(at, commit->map));
        SFS_TRY(add_map(at, commit, attempt, bytes));
    } else if (sfs_map_is_lost(&map)) {
        SFS_TRY(take_copies(at, attempt, &map));
        sfs_effect_map(at->effects, at->shuffle->id, &map);
    }
    withdraw_errors(at, commit->map);
    add_spills(at, commit->spills);
    sfs_effect_attempt_ended(at->effects, attempt);
    at->decision->makes_more = true;
    make_durable(at);
    return 0;
}

static void stage_copy(const struct matter *at, uint64_t for_attempt, struct sfs_copy added)
{
    const struct sfs_open_attempt *attempt = sfs_state_attempt(at->state, for_attempt);
    if (attempt && attempt->shuffle == at->shuffle && attempt->member->id != added.node &&
        sfs_replicas_of(at->shuffle) > 1 && !sfs_attempt_has_staged(attempt, added.attempt))
        sfs_effect_staged(&at->decision->unlogged, attempt, added);
}

/* A copy that is of no use is no failure: the answer says whether it counts. */
static int decide_add_copy(const struct matter *at, const Sfs__AddCopy *add)
{
    if (!add->digest || !add->attempt)
        return SFS_REFUSE(at->refusal, MALFORMED, "a copy needs a digest and an id");
    struct sfs_copy added = {at->request->node, add->attempt};
    struct sfs_map map;
    if (add->staged_for) {
        stage_copy(at, add->staged_for, added);
    } else if (sfs_map_table_find(&at->shuffle->maps, add->map, &map) &&
               has_digest(&map, add->digest) && !sfs_map_has_attempt(&map, added.attempt) &&
               sfs_placement_add(at->state, at->shuffle, &map, added)) {
        sfs_effect_map(at->effects, at->shuffle->id, &map);
        withdraw_errors(at, map.name);
        at->decision->makes_more = true;
        /* Whatever `sync` says, since the copy that it replaces is about to be deleted. */
        at->decision->must_be_durable = true;
    }
    return 0;
}

static int decide_end(const struct matter *at, const Sfs__End *end)
{
    SFS_TRY(check_note(at, end->failure));
    const struct sfs_open_attempt *attempt = find_own_attempt(at, end->attempt);
    if (attempt) {
        add_spills(at, end->spills);
        end_attempt(at->effects, attempt, end->failure, at->occasion.time_ns);
    }
    return 0;
}

static int decide_fail_map(const struct matter *at, const Sfs__FailMap *fail)
{
    SFS_TRY(check_map_name(at, fail->map));
    SFS_TRY(check_note(at, fail->failure));
    if (!sfs_map_table_find(&at->shuffle->maps, fail->map, &(struct sfs_map){0}))
        SFS_TRY(check_room(at, fail->map) ?: check_memory(at, 0));
    at->decision->makes_more = false;
    note_failure(at->effects, at->shuffle, fail->map, fail->failure, at->occasion.time_ns);
    return 0;
}

static int decide_remove_map(const struct matter *at, const char *name)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    SFS_TRY(check_map_name(at, name));
    struct sfs_map map;
    bool committed = sfs_map_table_find(&shuffle->maps, name, &map);
    if (!committed && !sfs_note_find(shuffle->failures, name) &&
        sfs_state_count_attempts(shuffle, name) == 0)
        return SFS_REFUSE(at->refusal, NO_MAP, "there is no map '%s'", name);
    if (committed) {
        sfs_effect_map_removed(at->effects, shuffle->id, name);
        reopen(at);
        if (map.has_header && shuffle->with_header == 1)
            sfs_effect_header(at->effects, shuffle->id, (Sfs__Header){SFS_IS(header)});
    }
    for (const struct sfs_open_attempt *each = shuffle->attempts; each; each = each->next)
        if (strcmp(each->map, name) == 0)
            sfs_effect_attempt_ended(at->effects, each);
    withdraw_errors(at, name);
    withdraw_note(at->effects, SFS__EFFECT__KIND_WARNINGS, shuffle->id, shuffle->warnings, name);
    make_durable(at);
    return 0;
}

static int by_value(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* One pass over the maps serves the whole list. */
static void set_health(const struct matter *at, const uint64_t *attempts, size_t count,
                       enum sfs_health health)
{
    uint64_t *sorted =
        count ? sfs_region_copy(&at->effects->region, attempts, count * sizeof *sorted) : NULL;
    if (!sorted)
        return;
    qsort(sorted, count, sizeof *sorted, by_value);
    const char *damaged = NULL;
    struct sfs_name_cursor cursor = {&at->shuffle->maps};
    for (struct sfs_map map; sfs_map_table_next(&cursor, &map);)
        for (struct sfs_copy *copy = map.copies; copy < map.copies + map.copy_count; copy++) {
            if (copy->node != at->request->node || copy->health == health ||
                !bsearch(&copy->attempt, sorted, count, sizeof *sorted, by_value))
                continue;
            copy->health = health;
            sfs_effect_map(at->effects, at->shuffle->id, &map);
            if (health == SFS_DAMAGED)
                damaged = map.name;
            else
                withdraw_errors(at, map.name);
        }
    if (damaged)
        note_error(at->effects, at->shuffle, damaged, "its files are missing or damaged",
                   at->occasion.time_ns);
}

static int decide_report(const struct matter *at, const Sfs__ReportCopies *report)
{
    set_health(at, report->sound, report->n_sound, SFS_SOUND);
    set_health(at, report->damaged, report->n_damaged, SFS_DAMAGED);
    return 0;
}

static int decide_recount(const struct matter *at, const Sfs__Totals *totals)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_slice sizes = sfs_slice_of_field(totals->sizes);
    if (sfs_sizes_check(sizes, shuffle->settings.partitions, &(uint64_t){0}, &at->refusal->error) <
        0)
        return sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__MALFORMED);
    at->decision->makes_more = true;
    if (!sfs_state_has_totals(shuffle) && totals->stamp == shuffle->stamp &&
        at->state->tally_bytes + sizes.length <= at->occasion.memory_limit / 2)
        sfs_effect_totals(at->effects, SFS__EFFECT__KIND_TOTALS, shuffle->id, sizes, totals->stamp);
    return 0;
}

static int decide_about_shuffle(const struct matter *at)
{
    const Sfs__Request *request = at->request;
    switch (request->operation_case) {
    case SFS__REQUEST__OPERATION_CONFIGURE:
        return decide_configure(at, request->configure);
    case SFS__REQUEST__OPERATION_FIX_SETTINGS:
        return fix_settings(at, request->fix_settings->settings_version);
    case SFS__REQUEST__OPERATION_SEAL:
        return decide_seal(at);
    case SFS__REQUEST__OPERATION_UNSEAL:
        return decide_unseal(at);
    case SFS__REQUEST__OPERATION_REMOVE:
        return decide_remove(at, request->remove);
    case SFS__REQUEST__OPERATION_BEGIN:
        return decide_begin(at, request->begin);
    case SFS__REQUEST__OPERATION_CLOSING:
        return decide_closing(at, request->closing);
    case SFS__REQUEST__OPERATION_COMMIT:
        return decide_commit(at, request->commit);
    case SFS__REQUEST__OPERATION_ADD_COPY:
        return decide_add_copy(at, request->add_copy);
    case SFS__REQUEST__OPERATION_END:
        return decide_end(at, request->end);
    case SFS__REQUEST__OPERATION_FAIL_MAP:
        return decide_fail_map(at, request->fail_map);
    case SFS__REQUEST__OPERATION_REMOVE_MAP:
        return decide_remove_map(at, request->remove_map->map);
    case SFS__REQUEST__OPERATION_REPORT_COPIES:
        return decide_report(at, request->report_copies);
    case SFS__REQUEST__OPERATION_RECOUNT:
        return decide_recount(at, request->recount);
    default:
        return 0; /* it only asks */
    }
}

static int decide(struct matter *at)
{
    const Sfs__Request *request = at->request;
    switch (request->operation_case) {
    case SFS__REQUEST__OPERATION__NOT_SET:
        return SFS_REFUSE(at->refusal, MALFORMED,
                          "the tracker does not know this request; upgrade it first");
    case SFS__REQUEST__OPERATION_HEARTBEAT:
        return decide_heartbeat(at, request->heartbeat);
    case SFS__REQUEST__OPERATION_LEAVE:
        return decide_leave(at);
    case SFS__REQUEST__OPERATION_LIST_SHUFFLES:
    case SFS__REQUEST__OPERATION_LIST_ASSIGNED:
    case SFS__REQUEST__OPERATION_LIST_WANTED:
        return 0;
    default:
        break;
    }
    at->shuffle = sfs_state_subject(at->state, request);
    if (request->operation_case == SFS__REQUEST__OPERATION_CREATE)
        return decide_create(at, request->create);
    if (!at->shuffle)
        return SFS_REFUSE(at->refusal, NO_SHUFFLE,
                          request->shuffle ? "the shuffle has been removed"
                                           : "there is no such shuffle");
    at->decision->shuffle = at->shuffle->id;
    return decide_about_shuffle(at);
}

int sfs_decide(const struct sfs_state *state, const Sfs__Request *request,
               struct sfs_occasion occasion, struct sfs_decision *decision,
               struct sfs_refusal *refusal)
{
    if (request->id && sfs_state_has_done(state, request->id))
        return 0;
    struct sfs_effects *effects = &decision->logged;
    SFS_TRY(decide(&(struct matter){state, request, NULL, occasion, decision, effects, refusal}));
    if (request->id && effects->change.n_effects > 0)
        SFS_PUSH(&effects->region, effects->change.requests, effects->change.n_requests,
                 request->id);
    return 0;
}

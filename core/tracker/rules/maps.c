#include "tracker/rules/maps.h"

#include "tracker/placement.h"
#include "tracker/rules/objects.h"

enum {
    MOST_OPEN_ATTEMPTS = 4096, /* of one name */
    MOST_WARNED_MAPS = 100,
};

static int check_room(const struct sfs_matter *at, const char *map)
{
    if (sfs_state_is_complete(at->shuffle))
        return SFS_REFUSE(at->refusal, COMPLETE,
                          "the shuffle is complete, so it takes no new map '%s'", map);
    if (at->shuffle->maps.count >= SFS_MAX_MAPS)
        return SFS_REFUSE(at->refusal, TOO_MANY_MAPS, "a shuffle has at most %d maps",
                          SFS_MAX_MAPS);
    return 0;
}

static int refuse_closed(const struct sfs_matter *at)
{
    return SFS_REFUSE(at->refusal, NOT_OPEN,
                      "the attempt was removed, or its node was silent too long");
}

int sfs_decide_begin(const struct sfs_matter *at, const Sfs__Begin *begin)
{
    SFS_TRY(sfs_rule_check_map_name(at, begin->map));
    SFS_TRY(sfs_rule_fix_settings(at, begin->settings_version));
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
        SFS_TRY(check_room(at, begin->map) ?: sfs_rule_check_memory(at, 0));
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

int sfs_decide_closing(const struct sfs_matter *at, const Sfs__Closing *closing)
{
    const struct sfs_open_attempt *attempt = sfs_rule_find_own_attempt(at, closing->attempt);
    if (!attempt)
        return refuse_closed(at);
    sfs_rule_note_closing(at, attempt, closing);
    return 0;
}

static void add_spills(const struct sfs_matter *at, uint64_t spills)
{
    Sfs__Progress progress = at->shuffle->progress;
    progress.spills += spills;
    if (spills > 0)
        sfs_effect_progress(at->effects, at->shuffle->id, progress);
}

static void add_to_totals(const struct sfs_matter *at, const Sfs__Commit *commit)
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
static int take_copies(const struct sfs_matter *at, const Sfs__Commit *commit,
                       const struct sfs_open_attempt *attempt, struct sfs_map *map)
{
    map->copy_count = 1;
    map->copies[0] = (struct sfs_copy){attempt->member->id, attempt->id};
    for (size_t i = 0; i < attempt->staged_count; i++)
        if (sfs_copy_lasts(at->state, &attempt->staged[i]))
            map->copies[map->copy_count++] = attempt->staged[i];
    if (map->copy_count < sfs_replicas_of(at->shuffle))
        return SFS_REFUSE(at->refusal, TOO_FEW_COPIES,
                          "replicas=%zu, but only %zu of the nodes that are alive hold the map",
                          sfs_replicas_of(at->shuffle), map->copy_count);
    if (at->shuffle->settings.needs_object && !sfs_rule_take_object(at, commit->object, map))
        return SFS_REFUSE(at->refusal, TOO_FEW_COPIES,
                          "tier=object, but the map's upload is no longer open");
    return 0;
}

static int add_map(const struct sfs_matter *at, const Sfs__Commit *commit,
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
    SFS_TRY(take_copies(at, commit, attempt, &map));
    if (map.has_header && shuffle->with_header == 0)
        sfs_effect_header(at->effects, shuffle->id, *commit->header);
    sfs_effect_map(at->effects, shuffle->id, &map);
    if (commit->warnings[0] && HASH_COUNT(shuffle->warnings) < MOST_WARNED_MAPS)
        sfs_effect_note(at->effects, SFS__EFFECT__KIND_WARNINGS, shuffle->id, map.name,
                        commit->warnings, map.committed_ns);
    add_to_totals(at, commit);
    return 0;
}

static int check_same_records(const struct sfs_matter *at, const struct sfs_map *map,
                              const Sfs__Digest *digest)
{
    if (sfs_rule_has_digest(map, digest))
        return 0;
    return SFS_REFUSE(at->refusal, EXISTS,
                      "map '%s' has committed with other records, or in another order%s; to "
                      "replace it, first `rm map/%s`",
                      map->name,
                      sfs_map_is_lost(map) ? ", and readers may have seen those before it was lost"
                                           : "",
                      map->name);
}

static int check_commit(const struct sfs_matter *at, const Sfs__Commit *commit, uint64_t *bytes)
{
    SFS_TRY(sfs_rule_check_map_name(at, commit->map));
    SFS_TRY(sfs_rule_check_note(at, commit->warnings));
    if (!commit->digest || !commit->header)
        return SFS_REFUSE(at->refusal, MALFORMED, "a commit needs a digest and a header");
    if (sfs_sizes_check(sfs_slice_of_field(commit->sizes), at->shuffle->settings.partitions, bytes,
                        &at->refusal->error) < 0)
        return sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__MALFORMED);
    return 0;
}

/* Its writer is told that enough nodes hold the map, so its copies take any free places. */
static void fill_up_from_twin(const struct sfs_matter *at, const Sfs__Commit *commit,
                              const struct sfs_open_attempt *twin)
{
    struct sfs_map map;
    if (!sfs_map_table_find(&at->shuffle->maps, twin->map, &map))
        return;
    bool has_grown = sfs_placement_add(at->state, at->shuffle, &map,
                                       (struct sfs_copy){twin->member->id, twin->id});
    for (size_t i = 0; i < twin->staged_count; i++)
        has_grown |= sfs_placement_add(at->state, at->shuffle, &map, twin->staged[i]);
    has_grown |= sfs_rule_take_object(at, commit->object, &map);
    if (has_grown)
        sfs_effect_map(at->effects, at->shuffle->id, &map);
}

int sfs_decide_commit(const struct sfs_matter *at, const Sfs__Commit *commit)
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
    const struct sfs_open_attempt *attempt = sfs_rule_find_own_attempt(at, commit->attempt);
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
        SFS_TRY(take_copies(at, commit, attempt, &map));
        sfs_effect_map(at->effects, at->shuffle->id, &map);
    } else {
        fill_up_from_twin(at, commit, attempt);
    }
    sfs_rule_withdraw_errors(at, commit->map);
    add_spills(at, commit->spills);
    sfs_effect_attempt_ended(at->effects, attempt);
    at->decision->makes_more = true;
    sfs_rule_make_durable(at);
    return 0;
}

int sfs_decide_end(const struct sfs_matter *at, const Sfs__End *end)
{
    SFS_TRY(sfs_rule_check_note(at, end->failure));
    const struct sfs_open_attempt *attempt = sfs_rule_find_own_attempt(at, end->attempt);
    if (attempt) {
        add_spills(at, end->spills);
        sfs_rule_end_attempt(at->effects, attempt, end->failure, at->occasion.time_ns);
    }
    return 0;
}

int sfs_decide_fail_map(const struct sfs_matter *at, const Sfs__FailMap *fail)
{
    SFS_TRY(sfs_rule_check_map_name(at, fail->map));
    SFS_TRY(sfs_rule_check_note(at, fail->failure));
    if (!sfs_map_table_find(&at->shuffle->maps, fail->map, &(struct sfs_map){0}))
        SFS_TRY(check_room(at, fail->map) ?: sfs_rule_check_memory(at, 0));
    at->decision->makes_more = false;
    sfs_rule_note_failure(at->effects, at->shuffle, fail->map, fail->failure, at->occasion.time_ns);
    return 0;
}

int sfs_decide_remove_map(const struct sfs_matter *at, const char *name)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    SFS_TRY(sfs_rule_check_map_name(at, name));
    struct sfs_map map;
    bool committed = sfs_map_table_find(&shuffle->maps, name, &map);
    if (!committed && !sfs_note_find(shuffle->failures, name) &&
        sfs_state_count_attempts(shuffle, name) == 0)
        return SFS_REFUSE(at->refusal, NO_MAP, "there is no map '%s'", name);
    if (committed) {
        sfs_effect_map_removed(at->effects, shuffle->id, name);
        sfs_rule_reopen(at);
        if (map.has_header && shuffle->with_header == 1)
            sfs_effect_header(at->effects, shuffle->id, (Sfs__Header){SFS_IS(header)});
    }
    for (const struct sfs_open_attempt *each = shuffle->attempts; each; each = each->next)
        if (strcmp(each->map, name) == 0)
            sfs_effect_attempt_ended(at->effects, each);
    sfs_rule_withdraw_errors(at, name);
    sfs_rule_withdraw_note(at->effects, SFS__EFFECT__KIND_WARNINGS, shuffle->id, shuffle->warnings,
                           name);
    sfs_rule_make_durable(at);
    return 0;
}

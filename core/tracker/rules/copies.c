#include "tracker/rules/copies.h"

#include "tracker/placement.h"

static void stage_copy(const struct sfs_matter *at, uint64_t for_attempt, struct sfs_copy added)
{
    const struct sfs_open_attempt *attempt = sfs_state_attempt(at->state, for_attempt);
    if (attempt && attempt->shuffle == at->shuffle && attempt->member->id != added.node &&
        sfs_replicas_of(at->shuffle) > 1 && !sfs_attempt_has_staged(attempt, added.attempt))
        sfs_effect_staged(&at->decision->unlogged, attempt, added);
}

int sfs_decide_add_copy(const struct sfs_matter *at, const Sfs__AddCopy *add)
{
    if (!add->digest || !add->attempt)
        return SFS_REFUSE(at->refusal, MALFORMED, "a copy needs a digest and an id");
    struct sfs_copy added = {at->request->node, add->attempt};
    struct sfs_map map;
    if (add->staged_for) {
        stage_copy(at, add->staged_for, added);
    } else if (sfs_map_table_find(&at->shuffle->maps, add->map, &map) &&
               sfs_rule_has_digest(&map, add->digest) &&
               !sfs_map_has_attempt(&map, added.attempt) &&
               sfs_placement_add(at->state, at->shuffle, &map, added)) {
        sfs_effect_map(at->effects, at->shuffle->id, &map);
        sfs_rule_withdraw_errors(at, map.name);
        at->decision->makes_more = true;
        /* Whatever `sync` says, since the copy that it replaces is about to be deleted. */
        at->decision->must_be_durable = true;
    }
    return 0;
}

static int by_value(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* One pass over the maps serves the whole list. */
static void set_health(const struct sfs_matter *at, uint64_t node, const uint64_t *attempts,
                       size_t count, enum sfs_health health)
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
            if (copy->node != node || copy->health == health ||
                !bsearch(&copy->attempt, sorted, count, sizeof *sorted, by_value))
                continue;
            copy->health = health;
            sfs_effect_map(at->effects, at->shuffle->id, &map);
            if (health == SFS_DAMAGED)
                damaged = map.name;
            else
                sfs_rule_withdraw_errors(at, map.name);
        }
    if (damaged)
        sfs_rule_note_error(at->effects, at->shuffle, damaged, "its files are missing or damaged",
                            at->occasion.time_ns);
}

int sfs_decide_report(const struct sfs_matter *at, const Sfs__ReportCopies *report)
{
    uint64_t node = at->request->node;
    if (report->is_of_objects)
        node = sfs_state_member(at->state, node)->object_store;
    set_health(at, node, report->sound, report->n_sound, SFS_SOUND);
    set_health(at, node, report->damaged, report->n_damaged, SFS_DAMAGED);
    return 0;
}

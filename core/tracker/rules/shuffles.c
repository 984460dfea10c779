#include "tracker/rules/shuffles.h"

#include <inttypes.h>

static int set_settings(const struct sfs_matter *at, uint64_t shuffle, ProtobufCBinaryData text)
{
    Sfs__Settings settings;
    SFS_TRY(sfs_rule_check_memory(at, text.len));
    if (sfs_settings_message(sfs_slice_of_field(text), at->state->sequence + 1, &settings,
                             &at->refusal->error) < 0)
        return sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__INVALID);
    sfs_effect_settings(at->effects, shuffle, settings);
    at->decision->must_be_durable = settings.sync;
    return 0;
}

int sfs_decide_create(const struct sfs_matter *at, const Sfs__Create *create)
{
    if (sfs_check_shuffle_name(create->name, &at->refusal->error) < 0)
        return sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__INVALID);
    if (at->shuffle)
        return SFS_REFUSE(at->refusal, EXISTS, "the shuffle '%s' exists", create->name);
    at->decision->shuffle = at->occasion.fresh_id;
    sfs_effect_made(at->effects, at->decision->shuffle,
                    (Sfs__Shuffle){SFS_IS(shuffle), .name = create->name, .user = create->user,
                                   .group = create->group, .created_ns = at->occasion.time_ns,
                                   .is_private = create->is_private});
    return set_settings(at, at->decision->shuffle, create->settings);
}

int sfs_decide_privacy(const struct sfs_matter *at, const Sfs__Privacy *privacy)
{
    if (!privacy->is_private == !at->shuffle->is_private)
        return 0;
    /* Such a node would go on showing what it has mirrored, or else delete its maps. */
    const struct sfs_member_state *legacy = sfs_state_legacy_member(at->state);
    if (privacy->is_private && legacy)
        return SFS_REFUSE(
            at->refusal, BUSY,
            "node %s runs release 0.1, which cannot keep a shuffle private; upgrade it",
            legacy->address);
    sfs_effect_privacy(at->effects, at->shuffle->id, privacy->is_private);
    at->decision->must_be_durable = true;
    return 0;
}

int sfs_decide_configure(const struct sfs_matter *at, const Sfs__Configure *configure)
{
    if (at->shuffle->progress.settings_fixed)
        return SFS_REFUSE(at->refusal, BUSY, "the settings are fixed, since a map has been opened");
    SFS_TRY(sfs_rule_check_settings_version(at, configure->replaces_version));
    SFS_TRY(set_settings(at, at->shuffle->id, configure->settings));
    return configure->privacy ? sfs_decide_privacy(at, configure->privacy) : 0;
}

int sfs_decide_seal(const struct sfs_matter *at)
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
    sfs_rule_make_durable(at);
    return 0;
}

int sfs_decide_unseal(const struct sfs_matter *at)
{
    if (at->shuffle->progress.sealed)
        sfs_rule_reopen(at);
    return 0;
}

void sfs_decide_removal(const struct sfs_shuffle_state *shuffle, struct sfs_decision *decision)
{
    sfs_effect_removed(&decision->logged, decision->shuffle = shuffle->id);
    decision->must_be_durable = shuffle->settings.sync;
}

int sfs_decide_remove(const struct sfs_matter *at, const Sfs__Remove *remove)
{
    if (remove->only_if_empty && at->shuffle->maps.count > 0)
        return SFS_REFUSE(at->refusal, NOT_EMPTY, "the shuffle still has maps");
    sfs_decide_removal(at->shuffle, at->decision);
    return 0;
}

int sfs_decide_recount(const struct sfs_matter *at, const Sfs__Totals *totals)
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

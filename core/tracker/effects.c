#include "tracker/effects.h"

void sfs_effects_clear(struct sfs_effects *effects)
{
    sfs_region_free(&effects->region);
    *effects = SFS_NO_EFFECTS;
}

static void add(struct sfs_effects *effects, Sfs__Effect effect)
{
    SFS_PUSH(&effects->region, effects->change.effects, effects->change.n_effects,
             SFS_KEEP(&effects->region, effect));
}

#define ADD(effects, about, KIND, field)                                                           \
    add(effects,                                                                                   \
        (Sfs__Effect){SFS_IS(effect), .shuffle = (about), .kind_case = SFS__EFFECT__KIND_##KIND,   \
                      .field = SFS_KEEP(&(effects)->region, field)})

void sfs_effect_run(struct sfs_effects *effects, struct sfs_run started)
{
    Sfs__Run run = {SFS_IS(run), .id = started.id, .first_sequence = started.first_sequence,
                    .lease_ms = started.lease_ms};
    ADD(effects, 0, RUN, run);
}

void sfs_effect_member(struct sfs_effects *effects, Sfs__Member member)
{
    member.address = sfs_region_text(&effects->region, member.address);
    member.zone = sfs_region_text(&effects->region, member.zone ?: "");
    ADD(effects, 0, MEMBER, member);
}

void sfs_effect_made(struct sfs_effects *effects, uint64_t shuffle, Sfs__Shuffle made)
{
    made.name = sfs_region_text(&effects->region, made.name);
    ADD(effects, shuffle, MADE, made);
}

void sfs_effect_removed(struct sfs_effects *effects, uint64_t shuffle)
{
    Sfs__Nothing removed = {SFS_IS(nothing)};
    ADD(effects, shuffle, REMOVED, removed);
}

void sfs_effect_settings(struct sfs_effects *effects, uint64_t shuffle, Sfs__Settings settings)
{
    settings.text = sfs_field_copy(&effects->region, sfs_slice_of_field(settings.text));
    ADD(effects, shuffle, SETTINGS, settings);
}

void sfs_effect_privacy(struct sfs_effects *effects, uint64_t shuffle, bool is_private)
{
    Sfs__Privacy privacy = {SFS_IS(privacy), .is_private = is_private};
    ADD(effects, shuffle, PRIVACY, privacy);
}

void sfs_effect_header(struct sfs_effects *effects, uint64_t shuffle, Sfs__Header given)
{
    Sfs__Header header = {SFS_IS(header), .fingerprint = given.fingerprint,
                          .line = sfs_field_copy(&effects->region, sfs_slice_of_field(given.line))};
    ADD(effects, shuffle, HEADER, header);
}

void sfs_effect_progress(struct sfs_effects *effects, uint64_t shuffle, Sfs__Progress progress)
{
    ADD(effects, shuffle, PROGRESS, progress);
}

void sfs_effect_map(struct sfs_effects *effects, uint64_t shuffle, const struct sfs_map *map)
{
    add(effects,
        (Sfs__Effect){SFS_IS(effect), .shuffle = shuffle, .kind_case = SFS__EFFECT__KIND_MAP,
                      .map = sfs_map_message(&effects->region, map)});
}

void sfs_effect_map_removed(struct sfs_effects *effects, uint64_t shuffle, const char *name)
{
    add(effects, (Sfs__Effect){SFS_IS(effect), .shuffle = shuffle,
                               .kind_case = SFS__EFFECT__KIND_MAP_REMOVED,
                               .map_removed = sfs_region_text(&effects->region, name)});
}

void sfs_effect_attempt(struct sfs_effects *effects, uint64_t shuffle, Sfs__Attempt attempt)
{
    attempt.map = sfs_region_text(&effects->region, attempt.map);
    ADD(effects, shuffle, ATTEMPT, attempt);
}

void sfs_effect_attempt_ended(struct sfs_effects *effects, const struct sfs_open_attempt *attempt)
{
    Sfs__Attempt attempt_ended = {SFS_IS(attempt), .id = attempt->id,
                                  .map = sfs_region_text(&effects->region, attempt->map)};
    ADD(effects, attempt->shuffle->id, ATTEMPT_ENDED, attempt_ended);
}

void sfs_effect_staged(struct sfs_effects *effects, const struct sfs_open_attempt *attempt,
                       struct sfs_copy added)
{
    Sfs__Copy copy = {SFS_IS(copy), .node = added.node, .attempt = added.attempt};
    Sfs__StagedCopy staged = {SFS_IS(staged_copy), .of_attempt = attempt->id,
                              .copy = SFS_KEEP(&effects->region, copy)};
    ADD(effects, attempt->shuffle->id, STAGED, staged);
}

void sfs_effect_upload(struct sfs_effects *effects, Sfs__Effect__KindCase kind, uint64_t node,
                       struct sfs_open_upload open)
{
    Sfs__Upload upload = {SFS_IS(upload), .node = node, .ticket = open.ticket,
                          .object = open.object};
    add(effects, (Sfs__Effect){SFS_IS(effect), .kind_case = kind,
                               .upload = SFS_KEEP(&effects->region, upload)});
}

void sfs_effect_note(struct sfs_effects *effects, Sfs__Effect__KindCase kind, uint64_t shuffle,
                     const char *map, const char *text, uint64_t time_ns)
{
    Sfs__Note note = {SFS_IS(note), .map = sfs_region_text(&effects->region, map),
                      .text = sfs_region_text(&effects->region, text), .time_ns = time_ns};
    /* The three share one place in the union. */
    add(effects, (Sfs__Effect){SFS_IS(effect), .shuffle = shuffle, .kind_case = kind,
                               .failure = SFS_KEEP(&effects->region, note)});
}

void sfs_effect_totals(struct sfs_effects *effects, Sfs__Effect__KindCase kind, uint64_t shuffle,
                       struct sfs_slice sizes, uint64_t stamp)
{
    Sfs__Totals totals = {SFS_IS(totals), .sizes = sfs_field_copy(&effects->region, sizes),
                          .stamp = stamp};
    add(effects, (Sfs__Effect){SFS_IS(effect), .shuffle = shuffle, .kind_case = kind,
                               .totals = SFS_KEEP(&effects->region, totals)});
}

void sfs_effect_present_totals(struct sfs_effects *effects, const struct sfs_shuffle_state *shuffle)
{
    SFS_AUTO_BUFFER struct sfs_buffer sizes = {0};
    if (sfs_state_encode_totals(shuffle, &sizes))
        sfs_effect_totals(effects, SFS__EFFECT__KIND_TOTALS, shuffle->id, sfs_buffer_slice(&sizes),
                          shuffle->stamp);
    effects->region.failed |= sizes.failed;
}

Sfs__Member sfs_member_message(const struct sfs_member_state *member)
{
    return (Sfs__Member){SFS_IS(member),
                         .id = member->id,
                         .address = (char *)member->address,
                         .presence = member->presence,
                         .protocol = member->protocol,
                         .incarnation = member->incarnation,
                         .home = member->home,
                         .stopped = member->stopped,
                         .zone = (char *)member->zone,
                         .duty = member->duty,
                         .object_store = member->object_store};
}

Sfs__Attempt sfs_attempt_message(const struct sfs_open_attempt *attempt)
{
    return (Sfs__Attempt){SFS_IS(attempt),
                          .id = attempt->id,
                          .node = attempt->member->id,
                          .map = (char *)attempt->map,
                          .may_commit = attempt->may_commit,
                          .closing_sequence = attempt->closing_sequence,
                          .restates_closing = attempt->restates_closing};
}

Sfs__Shuffle sfs_shuffle_message(const struct sfs_shuffle_state *shuffle)
{
    return (Sfs__Shuffle){SFS_IS(shuffle),
                          .name = (char *)shuffle->name,
                          .user = shuffle->user,
                          .group = shuffle->group,
                          .created_ns = shuffle->created_ns,
                          .is_private = shuffle->is_private};
}

int sfs_settings_message(struct sfs_slice text, uint64_t version, Sfs__Settings *message,
                         struct sfs_error *err)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_TRY(sfs_settings_apply(&settings, text, err));
    *message = (Sfs__Settings){SFS_IS(settings),
                               .text = sfs_field_of(text),
                               .version = version,
                               .partitions = (uint32_t)settings.partitions,
                               .maps_expected = (uint32_t)settings.maps,
                               .format = (uint32_t)settings.format,
                               .ttl_ms = settings.ttl_ms,
                               .sync = settings.sync,
                               .list_empty = settings.list_empty,
                               .replicas = (uint32_t)settings.replicas,
                               .quota = settings.quota,
                               .needs_object = settings.tier == SFS_TIER_OBJECT};
    return 0;
}

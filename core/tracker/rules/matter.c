#include "tracker/rules/matter.h"

enum { LONGEST_NOTE = 4096 };

int sfs_rule_check_memory(const struct sfs_matter *at, size_t added)
{
    at->decision->makes_more = true;
    if (at->state->bytes + added <= at->occasion.memory_limit)
        return 0;
    return SFS_REFUSE(at->refusal, NO_MEMORY,
                      "the tracker's state has reached its limit of %zu MiB; remove shuffles, or "
                      "mount the tracker with more --memory",
                      at->occasion.memory_limit / SFS_MIB);
}

int sfs_rule_check_map_name(const struct sfs_matter *at, const char *name)
{
    return sfs_check_map_name(name, &at->refusal->error) < 0
               ? sfs_refuse_as(at->refusal, SFS__REFUSAL_KIND__INVALID)
               : 0;
}

int sfs_rule_check_note(const struct sfs_matter *at, const char *text)
{
    return strlen(text) > LONGEST_NOTE ? SFS_REFUSE(at->refusal, MALFORMED, "a message is too long")
                                       : 0;
}

void sfs_rule_note_error(struct sfs_effects *effects, const struct sfs_shuffle_state *shuffle,
                         const char *map, const char *text, uint64_t time_ns)
{
    sfs_effect_note(effects, SFS__EFFECT__KIND_LAST_ERROR, shuffle->id, map, text, time_ns);
}

void sfs_rule_withdraw_note(struct sfs_effects *effects, Sfs__Effect__KindCase kind,
                            uint64_t shuffle, struct sfs_note *notes, const char *map)
{
    if (sfs_note_find(notes, map))
        sfs_effect_note(effects, kind, shuffle, map, "", 0);
}

void sfs_rule_withdraw_errors(const struct sfs_matter *at, const char *map)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    sfs_rule_withdraw_note(at->effects, SFS__EFFECT__KIND_FAILURE, shuffle->id, shuffle->failures,
                           map);
    sfs_rule_withdraw_note(at->effects, SFS__EFFECT__KIND_LAST_ERROR, shuffle->id,
                           shuffle->last_error, map);
}

void sfs_rule_note_failure(struct sfs_effects *effects, const struct sfs_shuffle_state *shuffle,
                           const char *map, const char *failure, uint64_t time_ns)
{
    if (!sfs_map_table_find(&shuffle->maps, map, &(struct sfs_map){0}))
        sfs_effect_note(effects, SFS__EFFECT__KIND_FAILURE, shuffle->id, map, failure, time_ns);
    sfs_rule_note_error(effects, shuffle, map, failure, time_ns);
}

void sfs_rule_end_attempt(struct sfs_effects *effects, const struct sfs_open_attempt *attempt,
                          const char *failure, uint64_t time_ns)
{
    sfs_effect_attempt_ended(effects, attempt);
    if (failure[0])
        sfs_rule_note_failure(effects, attempt->shuffle, attempt->map, failure, time_ns);
}

void sfs_rule_end_attempts_of(struct sfs_effects *effects, const struct sfs_member_state *member,
                              const char *failure, uint64_t time_ns)
{
    for (const struct sfs_open_attempt *each = member->attempts; each; each = each->member_next)
        sfs_rule_end_attempt(effects, each, failure, time_ns);
}

const struct sfs_open_attempt *sfs_rule_find_own_attempt(const struct sfs_matter *at, uint64_t id)
{
    const struct sfs_open_attempt *attempt = sfs_state_attempt(at->state, id);
    bool is_own = attempt && attempt->member->id == at->request->node &&
                  (!at->shuffle || attempt->shuffle == at->shuffle);
    return is_own ? attempt : NULL;
}

void sfs_rule_note_closing(const struct sfs_matter *at, const struct sfs_open_attempt *attempt,
                           const Sfs__Closing *closing)
{
    if (closing->sequence <= attempt->closing_sequence)
        return;
    Sfs__Attempt changed = sfs_attempt_message(attempt);
    changed.closing_sequence = closing->sequence;
    changed.may_commit = closing->may_commit;
    /* A reader on release 0.1 waits for a close's number to change, which a restart must not do. */
    bool is_logged =
        !attempt->restates_closing || (closing->may_commit && sfs_state_legacy_member(at->state));
    sfs_effect_attempt(is_logged ? at->effects : &at->decision->unlogged, attempt->shuffle->id,
                       changed);
}

int sfs_rule_check_settings_version(const struct sfs_matter *at, uint64_t version)
{
    return version == at->shuffle->settings.version
               ? 0
               : SFS_REFUSE(at->refusal, SETTINGS_CHANGED, "the settings changed meanwhile");
}

int sfs_rule_fix_settings(const struct sfs_matter *at, uint64_t version)
{
    SFS_TRY(sfs_rule_check_settings_version(at, version));
    Sfs__Progress progress = at->shuffle->progress;
    progress.settings_fixed = true;
    if (!at->shuffle->progress.settings_fixed)
        sfs_effect_progress(at->effects, at->shuffle->id, progress);
    return 0;
}

void sfs_rule_make_durable(const struct sfs_matter *at)
{
    at->decision->must_be_durable = at->shuffle->settings.sync;
}

void sfs_rule_reopen(const struct sfs_matter *at)
{
    Sfs__Progress progress = at->shuffle->progress;
    progress.sealed = false;
    progress.generation++;
    sfs_effect_progress(at->effects, at->shuffle->id, progress);
    sfs_rule_make_durable(at);
}

bool sfs_rule_has_digest(const struct sfs_map *map, const Sfs__Digest *digest)
{
    return map->digest[0] == digest->lane0 && map->digest[1] == digest->lane1;
}

#include "tracker/rules/members.h"

static const char restarted[] = "its node restarted, or lost the tracker, before it committed";

static void take_news_of_attempts(const struct sfs_matter *at, const Sfs__Heartbeat *heartbeat)
{
    const struct sfs_open_attempt *attempt;
    for (size_t i = 0; i < heartbeat->n_abandoned; i++)
        if ((attempt = sfs_rule_find_own_attempt(at, heartbeat->abandoned[i])))
            sfs_rule_end_attempt(at->effects, attempt, restarted, at->occasion.time_ns);
    const struct sfs_member_state *member = sfs_state_member(at->state, at->request->node);
    for (size_t i = 0; i < member->upload_count; i++)
        if (sfs_is_among(heartbeat->abandoned_uploads, heartbeat->n_abandoned_uploads,
                         member->uploads[i].ticket))
            sfs_effect_upload(&at->decision->unlogged, SFS__EFFECT__KIND_UPLOAD_ABANDONED,
                              member->id, member->uploads[i]);
    /* News from before a restart may be older than a close that the restart has forgotten. */
    for (size_t i = 0; heartbeat->heard_run == at->state->run_count && i < heartbeat->n_reopened;
         i++)
        if ((attempt = sfs_rule_find_own_attempt(at, heartbeat->reopened[i]->attempt)) &&
            !sfs_is_among(heartbeat->abandoned, heartbeat->n_abandoned, attempt->id))
            sfs_rule_note_closing(at, attempt, heartbeat->reopened[i]);
}

int sfs_decide_heartbeat(const struct sfs_matter *at, const Sfs__Heartbeat *heartbeat)
{
    const Sfs__Request *request = at->request;
    if (strlen(heartbeat->address) >= SFS_ADDRESS_SIZE)
        return SFS_REFUSE(at->refusal, INVALID, "'%.60s' is not an address", heartbeat->address);
    if (strlen(heartbeat->zone) >= SFS_ZONE_SIZE || (unsigned)heartbeat->duty > SFS__DUTY__DRAINED)
        return SFS_REFUSE(at->refusal, MALFORMED, "a heartbeat has a bad zone or duty");
    if (sfs_is_object_store(request->node) ||
        (heartbeat->object_store && !sfs_is_object_store(heartbeat->object_store)))
        return SFS_REFUSE(at->refusal, MALFORMED, "a heartbeat confuses nodes and object stores");
    const struct sfs_member_state *member = sfs_state_member(at->state, request->node);
    bool has_restarted = member && member->incarnation != request->incarnation;
    if (member && member->stopped && !has_restarted)
        return SFS_REFUSE(at->refusal, NOT_JOINED, "this node has left");
    if (has_restarted)
        sfs_rule_end_attempts_of(at->effects, member, restarted, at->occasion.time_ns);
    else if (member)
        take_news_of_attempts(at, heartbeat);
    if (!member || has_restarted || member->presence != SFS__PRESENCE__ALIVE ||
        strcmp(member->address, heartbeat->address) != 0 || member->duty != heartbeat->duty)
        sfs_effect_member(
            at->effects,
            (Sfs__Member){SFS_IS(member), .id = request->node, .address = heartbeat->address,
                          .protocol = heartbeat->protocol, .incarnation = request->incarnation,
                          .home = heartbeat->home, .zone = heartbeat->zone, .duty = heartbeat->duty,
                          .object_store = heartbeat->object_store});
    return 0;
}

int sfs_decide_leave(const struct sfs_matter *at)
{
    const struct sfs_member_state *member = sfs_state_member(at->state, at->request->node);
    sfs_rule_end_attempts_of(at->effects, member, restarted, at->occasion.time_ns);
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
    sfs_rule_end_attempts_of(&decision->logged, member, failure.message, time_ns);
}

void sfs_decide_departure(const struct sfs_member_state *member, struct sfs_decision *decision)
{
    Sfs__Member changed = sfs_member_message(member);
    changed.presence = SFS__PRESENCE__LEFT;
    sfs_effect_member(&decision->logged, changed);
}

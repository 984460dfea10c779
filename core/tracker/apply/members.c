#include "tracker/apply/members.h"

#include "tracker/apply/attempts.h"
#include "tracker/apply/maps.h"

int sfs_apply_upload(const struct sfs_target *at, const Sfs__Upload *given)
{
    struct sfs_member_state *member = sfs_state_member(at->state, given->node);
    if (!member || !sfs_state_member(at->state, member->object_store))
        return sfs_target_fail_misfit(at);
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

int sfs_apply_upload_ended(const struct sfs_target *at, const Sfs__Upload *given, bool counts)
{
    struct sfs_member_state *member = sfs_state_member(at->state, given->node);
    struct sfs_open_upload *upload =
        member ? sfs_member_upload(member, (struct sfs_open_upload){.object = given->object})
               : NULL;
    if (upload)
        end_upload(at->state, member, upload, counts);
    return 0;
}

int sfs_apply_member(const struct sfs_target *at, const Sfs__Member *given)
{
    struct sfs_state *state = at->state;
    struct sfs_member_state *member = sfs_state_member(state, given->id);
    if (strlen(given->address) >= SFS_ADDRESS_SIZE || strlen(given->zone) >= SFS_ZONE_SIZE)
        return sfs_target_fail_misfit(at);
    if (!member) {
        if (!(member = sfs_target_allocate(at, sizeof *member)))
            return -1;
        member->id = given->id;
        HASH_ADD(hh, state->members, id, sizeof member->id, member);
        if (!SFS_HASH_ADDED(member)) {
            sfs_state_deallocate(state, member, sizeof *member);
            return SFS_FAIL_MEMORY(at->err);
        }
    }
    if (member->incarnation && member->incarnation != given->incarnation)
        sfs_state_release_staged_on(state, member->id);
    while (member->upload_count > 0 && (member->incarnation != given->incarnation ||
                                        member->object_store != given->object_store ||
                                        given->presence != SFS__PRESENCE__ALIVE || given->stopped))
        end_upload(state, member, member->uploads, false);
    bool moves_copies =
        member->copies > 0 && (member->presence != given->presence || member->duty != given->duty ||
                               member->stopped != given->stopped);
    if (moves_copies)
        sfs_count_placements_on(at, member->id, -1);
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
        sfs_count_placements_on(at, member->id, 1);
    return 0;
}

void sfs_state_free_member(struct sfs_state *state, struct sfs_member_state *member)
{
    HASH_DEL(state->members, member);
    free(member->uploads);
    sfs_state_deallocate(state, member, sizeof *member);
}

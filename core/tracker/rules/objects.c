#include "tracker/rules/objects.h"

#include "model/object_id.h"

enum { MOST_OPEN_UPLOADS = 16384 }; /* of one node */

static uint64_t next_object_id(const struct sfs_matter *at)
{
    const struct sfs_run *run = &at->state->runs[at->state->run_count - 1];
    return sfs_object_id_at(run->id, (uint32_t)(at->occasion.durable - run->first_sequence),
                            (uint16_t)at->state->clock);
}

int sfs_decide_begin_upload(const struct sfs_matter *at, const Sfs__BeginUpload *begin)
{
    const struct sfs_member_state *member = sfs_state_member(at->state, at->request->node);
    if (member->presence != SFS__PRESENCE__ALIVE)
        return SFS_REFUSE(at->refusal, NOT_JOINED, "this node has been silent");
    if (!begin->ticket || strlen(begin->location) >= SFS_ADDRESS_SIZE ||
        sfs_object_store_id(begin->location) != member->object_store)
        return SFS_REFUSE(at->refusal, MALFORMED, "an upload needs the node's object store");
    if (sfs_member_upload(member, (struct sfs_open_upload){.ticket = begin->ticket}))
        return 0;
    if (member->upload_count >= MOST_OPEN_UPLOADS)
        return SFS_REFUSE(at->refusal, BUSY, "the node has too many open uploads");
    /* From now on the cluster may have objects there, even if a crash makes it forget which. */
    if (!sfs_state_member(at->state, member->object_store)) {
        sfs_effect_member(at->effects, (Sfs__Member){SFS_IS(member), .id = member->object_store,
                                                     .address = begin->location});
        at->decision->must_be_durable = true;
    }
    sfs_effect_upload(&at->decision->unlogged, SFS__EFFECT__KIND_UPLOAD, member->id,
                      (struct sfs_open_upload){begin->ticket, next_object_id(at)});
    return 0;
}

static void remove_copy(struct sfs_map *map, size_t index)
{
    memmove(&map->copies[index], &map->copies[index + 1],
            (--map->copy_count - index) * sizeof *map->copies);
}

bool sfs_rule_take_object(const struct sfs_matter *at, uint64_t object, struct sfs_map *map)
{
    const struct sfs_member_state *member = sfs_state_member(at->state, at->request->node);
    const struct sfs_open_upload *upload =
        sfs_member_upload(member, (struct sfs_open_upload){.object = object});
    if (!upload || sfs_map_has_object(map))
        return false;
    for (size_t i = map->copy_count; i-- > 0;)
        if (sfs_is_object_store(map->copies[i].node))
            remove_copy(map, i);
    map->copies[map->copy_count++] = (struct sfs_copy){member->object_store, object};
    sfs_effect_upload(&at->decision->unlogged, SFS__EFFECT__KIND_UPLOAD_COUNTED, member->id,
                      *upload);
    return true;
}

int sfs_decide_add_object(const struct sfs_matter *at, const Sfs__AddObject *add)
{
    if (!add->digest)
        return SFS_REFUSE(at->refusal, MALFORMED, "an object needs a digest");
    struct sfs_map map;
    if (!sfs_map_table_find(&at->shuffle->maps, add->map, &map) ||
        !sfs_rule_has_digest(&map, add->digest))
        return 0;
    bool has_changed = sfs_rule_take_object(at, add->object, &map);
    for (size_t i = map.copy_count; sfs_map_has_object(&map) && i-- > 0;)
        if (map.copies[i].node == at->request->node && map.copies[i].attempt == add->replaces) {
            remove_copy(&map, i);
            has_changed = true;
        }
    if (!has_changed)
        return 0;
    sfs_effect_map(at->effects, at->shuffle->id, &map);
    sfs_rule_withdraw_errors(at, map.name);
    /* Whatever `sync` says, since the copy that it replaces is about to be deleted. */
    at->decision->must_be_durable = true;
    return 0;
}

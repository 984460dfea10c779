#include "node/repair.h"

struct repairing {
    struct sfs_mover *mover;
    const struct sfs_wait *wait;
    uint64_t *made;
    struct sfs_error failure;
};

static bool is_sound_on(const struct sfs_map *map, uint64_t node)
{
    for (size_t i = 0; i < map->copy_count; i++)
        if (map->copies[i].node == node)
            return map->copies[i].health == SFS_SOUND;
    return false;
}

static int mend(const struct repairing *repairing, const Sfs__Wanted *wanted,
                const struct sfs_map *map, struct sfs_error *err)
{
    struct sfs_mover *mover = repairing->mover;
    const struct sfs_runtime *runtime = mover->attempts->runtime;
    struct sfs_original original = sfs_original_of(wanted, map, runtime->self);
    bool is_leaving = runtime->duty != SFS__DUTY__SERVING;
    if (sfs_map_has_object(map) && !is_sound_on(map, runtime->self))
        return sfs_mover_discard(mover, original, repairing->wait, err);
    bool lacks_object = wanted->needs_object && !sfs_map_has_object(map);
    bool moves = is_leaving && sfs_mover_may_move(mover);
    if (lacks_object && !runtime->bucket)
        return SFS_FAIL(err, EIO, "it has tier=object, and this node has no --object-store");
    if (lacks_object || moves) {
        int result = sfs_mover_move(mover, original, map, moves, repairing->wait, err);
        if (result == 0 || lacks_object || err->code != EIO)
            return result;
    }
    return sfs_replicate_map(mover->attempts->replicator, original, map, repairing->wait, err);
}

static void mend_page(struct repairing *repairing, const Sfs__Wanted *wanted)
{
    for (size_t i = 0; i < wanted->n_maps && !sfs_wait_cancelled(repairing->wait); i++) {
        struct sfs_error err;
        struct sfs_map map;
        if (sfs_map_from_message(wanted->maps[i], &map, &err) == 0 &&
            mend(repairing, wanted, &map, &err) == 0) {
            ++*repairing->made;
        } else if (err.code != ESTALE) { /* which means that it has been removed */
            sfs_error_prefix(&err, "cannot copy map '%s'", wanted->maps[i]->name);
            repairing->failure = err;
        }
    }
}

int sfs_repair(struct sfs_mover *mover, const struct sfs_wait *wait, uint64_t *made,
               struct sfs_error *err)
{
    struct repairing repairing = {mover, wait, made};
    char last_map[SFS_NAME_SIZE] = "";
    for (Sfs__ListWanted list = {SFS_IS(list_wanted), .after_map = last_map};;) {
        SFS_ASKING(exchange, LIST_WANTED, list_wanted, &list);
        struct sfs_wait for_tracker = sfs_runtime_wait(mover->attempts->runtime, wait);
        SFS_TRY(sfs_link_ask(mover->attempts->link, &exchange, &for_tracker, err));
        SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_WANTED, err));
        const Sfs__Wanted *wanted = exchange.reply->wanted;
        if (wanted->n_maps == 0 || sfs_wait_cancelled(wait))
            break;
        mend_page(&repairing, wanted);
        list.after_shuffle = wanted->shuffle;
        sfs_name_copy(last_map, wanted->maps[wanted->n_maps - 1]->name);
    }
    if (repairing.failure.code)
        *err = repairing.failure;
    return repairing.failure.code ? -1 : 0;
}

#include "node/repair.h"

struct repairing {
    const struct sfs_replicator *replicator;
    const struct sfs_wait *wait;
    uint64_t *made;
    struct sfs_error failure;
};

static int copy_map(const struct repairing *repairing, const Sfs__Wanted *wanted,
                    const Sfs__Map *message, struct sfs_error *err)
{
    struct sfs_map map;
    SFS_TRY(sfs_map_from_message(message, &map, err));
    struct sfs_original original = {
        wanted->shuffle,
        sfs_map_best_copy(&map, repairing->replicator->runtime->self)->attempt,
        map.name,
        {{map.digest[0], map.digest[1]}},
        wanted->sync};
    if (sfs_replicate_map(repairing->replicator, original, &map, repairing->wait, err) < 0)
        return SFS_FAIL_WITHIN(err, "cannot copy map '%s'", map.name);
    return 0;
}

static void copy_page(struct repairing *repairing, const Sfs__Wanted *wanted)
{
    for (size_t i = 0; i < wanted->n_maps && !sfs_wait_cancelled(repairing->wait); i++) {
        struct sfs_error err;
        if (copy_map(repairing, wanted, wanted->maps[i], &err) == 0) {
            ++*repairing->made;
        } else if (err.code != ESTALE) { /* which means that it has been removed */
            repairing->failure = err;
        }
    }
}

int sfs_repair(const struct sfs_replicator *replicator, struct sfs_link *link,
               const struct sfs_wait *wait, uint64_t *made, struct sfs_error *err)
{
    struct repairing repairing = {replicator, wait, made};
    char last_map[SFS_NAME_SIZE] = "";
    for (Sfs__ListWanted list = {SFS_IS(list_wanted), .after_map = last_map};;) {
        SFS_ASKING(exchange, LIST_WANTED, list_wanted, &list);
        struct sfs_wait for_tracker = sfs_runtime_wait(replicator->runtime, wait);
        SFS_TRY(sfs_link_ask(link, &exchange, &for_tracker, err));
        SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_WANTED, err));
        const Sfs__Wanted *wanted = exchange.reply->wanted;
        if (wanted->n_maps == 0 || sfs_wait_cancelled(wait))
            break;
        copy_page(&repairing, wanted);
        list.after_shuffle = wanted->shuffle;
        sfs_name_copy(last_map, wanted->maps[wanted->n_maps - 1]->name);
    }
    if (repairing.failure.code)
        *err = repairing.failure;
    return repairing.failure.code ? -1 : 0;
}

#include "node/check.h"

#include "legacy/old_log.h"
#include "node/founding.h"
#include "store/files.h"
#include "store/holdings.h"
#include "store/store.h"
#include "store/verify.h"
#include "tracker/apply.h"
#include "tracker/journal.h"
#include "tracker/snapshot.h"

#include <inttypes.h>
#include <stdio.h>

#define MEMORY (64 * SFS_MIB)

struct checking {
    struct sfs_check *check;
    struct sfs_budget *budget;
    struct sfs_cache *memory;
    struct sfs_store *store;
    struct sfs_state tracker; /* empty on other nodes */
};

static void free_checking(struct checking *checking)
{
    sfs_state_clear(&checking->tracker);
    sfs_cache_free(checking->memory);
    sfs_store_close(checking->store);
    sfs_budget_free(checking->budget);
}

static void name_disk(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                      struct sfs_error *damage)
{
    struct sfs_table_id id;
    struct sfs_error absence;
    if (store->disks.count > 1 && sfs_holding_locate(store, shuffle, attempt, &id, &absence) == 0)
        sfs_error_prefix(damage, "on %s", id.volume->location);
}

/* `shuffle` and `map` are NULL where they are not known. */
static int check_output(struct checking *checking, uint64_t shuffle_id, uint64_t attempt,
                        const char *shuffle, const char *map, struct sfs_error *err)
{
    char stored_name[SFS_NAME_SIZE] = "";
    checking->check->maps++;
    if (sfs_store_verify(checking->store, shuffle_id, attempt, stored_name, err) == 0)
        return 0;
    if (err->code == ESTALE)
        sfs_error_set(err, EIO, "its files are missing, or do not tell whose they are");
    if (!sfs_is_damage(err))
        return -1;
    name_disk(checking->store, shuffle_id, attempt, err);
    if (!map && stored_name[0])
        map = stored_name;
    char shuffle_text[SFS_NAME_SIZE + 2], map_text[SFS_NAME_SIZE + 2];
    if (shuffle)
        (void)snprintf(shuffle_text, sizeof shuffle_text, "'%s'", shuffle);
    else
        (void)snprintf(shuffle_text, sizeof shuffle_text, "%016" PRIx64, shuffle_id);
    if (map)
        (void)snprintf(map_text, sizeof map_text, "'%s'", map);
    else
        (void)snprintf(map_text, sizeof map_text, "of attempt %" PRIu64, attempt);
    checking->check->damaged++;
    checking->check->on_damage(checking->check->context, shuffle_text, map_text, err->message);
    return 0;
}

static int load_tracker(int store_fd, struct sfs_state *state, struct sfs_error *err)
{
    int is_old = sfs_old_log_read(store_fd, state, err);
    if (is_old != 0)
        return is_old;
    struct sfs_storage *journal = sfs_journal_new(store_fd, true, err);
    if (!journal)
        return -1;
    int result = journal->load(journal, sfs_replay, state, err);
    journal->close(journal);
    return result;
}

/* The tracker's log says what should be here, so this also finds what is missing altogether. */
static int check_committed(struct checking *checking, struct sfs_error *err)
{
    struct sfs_store *store = checking->store;
    SFS_TRY(load_tracker(store->home->fd, &checking->tracker, err));
    for (const struct sfs_shuffle_state *shuffle = checking->tracker.shuffles; shuffle;
         shuffle = shuffle->hh.next) {
        struct sfs_name_cursor cursor = {&shuffle->maps};
        for (struct sfs_map map; sfs_map_table_next(&cursor, &map);)
            for (size_t i = 0; i < map.copy_count; i++)
                if (map.copies[i].node == store->identity.node)
                    SFS_TRY(check_output(checking, shuffle->id, map.copies[i].attempt,
                                         shuffle->name, map.name, err));
    }
    return 0;
}

static int check_held(struct checking *checking, struct sfs_error *err)
{
    size_t count;
    SFS_AUTO_FREE struct sfs_holding *held =
        sfs_holdings_copy(checking->store, SFS_ALL_SHUFFLES, &count, err);
    if (!held)
        return -1;
    for (size_t i = 0; i < count; i++)
        SFS_TRY(check_output(checking, held[i].shuffle, held[i].attempt, NULL, NULL, err));
    return 0;
}

int sfs_check_store(struct sfs_check *check, struct sfs_error *err)
{
    SFS_AUTO(free_checking) struct checking checking = {.check = check};
    if (!(checking.budget = sfs_budget_new(MEMORY, err)) ||
        !(checking.memory = sfs_cache_new(MEMORY / 4, checking.budget, err)))
        return -1;
    struct sfs_store_options options = {.path = check->path,
                                        .read_only = true,
                                        .budget = checking.budget,
                                        .memory = checking.memory,
                                        .disks = check->disks,
                                        .disk_count = check->disk_count};
    if (!(checking.store = sfs_store_open(&options, err)))
        return -1;
    const struct sfs_disks *disks = &checking.store->disks;
    for (struct sfs_disk *const *disk = disks->each; disk < disks->each + disks->count; disk++) {
        bool is_bad = (*disk)->state != SFS_DISK_SOUND;
        *(is_bad ? &check->bad_disks : &check->disks_read) += 1;
        if (is_bad)
            check->on_bad_disk(check->context, (*disk)->path, sfs_disk_trouble(*disk).message);
    }
    const struct sfs_identity *identity = &checking.store->identity;
    return identity->cluster == identity->node && !identity->is_further_disk &&
                   !sfs_store_has_moved(checking.store)
               ? check_committed(&checking, err)
               : check_held(&checking, err);
}

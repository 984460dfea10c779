#include "store/holdings_state.h"

#include "store/deletion.h"

/* A rewrite copies what stays, so it waits this long for each map that stays to one that went. */
enum { REWRITE_PATIENCE_MS = 1000 };
#define KEY_SIZE offsetof(struct sfs_shuffle_directory, outputs)

void sfs_directory_free(struct sfs_holdings *holdings, struct sfs_shuffle_directory *directory)
{
    struct sfs_output_group *group, *following;
    LL_FOREACH_SAFE (directory->groups, group, following)
        free(group);
    LL_FOREACH_SAFE (directory->merged, group, following)
        free(group);
    HASH_DEL(holdings->directories, directory);
    free(directory);
}

struct sfs_shuffle_directory *sfs_directory_find(const struct sfs_holdings *holdings,
                                                 struct sfs_disk *disk, uint64_t shuffle)
{
    struct sfs_shuffle_directory *directory, key = {shuffle, disk};
    HASH_FIND(hh, holdings->directories, &key, KEY_SIZE, directory);
    return directory;
}

struct sfs_shuffle_directory *sfs_directory_find_or_make(struct sfs_store *store,
                                                         struct sfs_disk *disk, uint64_t shuffle,
                                                         struct sfs_error *err)
{
    struct sfs_shuffle_directory *directory = sfs_directory_find(store->holdings, disk, shuffle);
    if (directory)
        return directory;
    struct sfs_path path = sfs_path_of_shuffle(shuffle);
    if (sfs_disk_make_directory(disk, path.text, err) < 0 ||
        !(directory = sfs_calloc(1, sizeof *directory, err)))
        return NULL;
    *directory = (struct sfs_shuffle_directory){.shuffle = shuffle,
                                                .disk = disk,
                                                .least_attempt = UINT64_MAX,
                                                .least_mergeable = UINT64_MAX,
                                                .block_files = SFS_UNKNOWN_LAYOUT,
                                                .ungrouped.directory = directory};
    HASH_ADD(hh, store->holdings->directories, shuffle, KEY_SIZE, directory);
    if (SFS_HASH_ADDED(directory))
        return directory;
    free(directory);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

void sfs_directory_remove_if_unused(struct sfs_store *store,
                                    struct sfs_shuffle_directory *directory)
{
    if (directory->outputs > 0 || directory->is_merging)
        return;
    sfs_volume_discard(&directory->disk->volume, sfs_path_of_shuffle(directory->shuffle).text);
    sfs_directory_free(store->holdings, directory);
}

struct sfs_output_row *sfs_holdings_row(const struct sfs_store *store, uint64_t attempt)
{
    struct sfs_output_row *row = sfs_output_table_find(&store->holdings->table, attempt);
    return row && !row->dropping ? row : NULL;
}

struct sfs_table_id sfs_row_table(const struct sfs_output_row *row)
{
    const struct sfs_output_group *group = row->group;
    return (struct sfs_table_id){&group->directory->disk->volume, group->directory->shuffle,
                                 group->generation ? group->id : row->attempt, group->generation};
}

int sfs_row_set_bytes(struct sfs_store *store, struct sfs_output_row *row, uint64_t bytes,
                      struct sfs_error *err)
{
    uint64_t shuffle = row->group->directory->shuffle, before = row->bytes;
    if (bytes > before)
        SFS_TRY(sfs_quotas_count(store->quotas, shuffle, bytes - before, err));
    else
        sfs_quotas_refund(store->quotas, shuffle, before - bytes);
    row->bytes = bytes;
    return 0;
}

struct sfs_output_group *sfs_merged_group_new(struct sfs_shuffle_directory *directory,
                                              struct sfs_table_id id,
                                              const struct sfs_merged_head *head,
                                              struct sfs_error *err)
{
    struct sfs_output_group *group = sfs_calloc(1, sizeof *group, err);
    if (!group)
        return NULL;
    *group = (struct sfs_output_group){directory,
                                       id.attempt,
                                       .generation = id.generation,
                                       .members = (uint32_t)head->member_count,
                                       .frame_count = (uint32_t)head->outline.frame_count,
                                       .least_attempt = UINT64_MAX};
    for (size_t i = 0; i < head->member_count; i++)
        group->least_attempt = MIN(group->least_attempt, head->members[i].attempt);
    DL_APPEND(directory->merged, group);
    return group;
}

bool sfs_merged_group_settle(struct sfs_output_group *group)
{
    size_t gone = group->members - group->outputs;
    if (gone == 0)
        return true;
    struct sfs_shuffle_directory *directory = group->directory;
    DL_DELETE(directory->merged, group);
    if (group->outputs == 0) {
        free(group);
        return false;
    }
    group->rewrite_ms = sfs_now_ms() + (int64_t)(REWRITE_PATIENCE_MS * group->outputs / gone);
    DL_PREPEND(directory->merged, group);
    return true;
}

void sfs_row_withdraw_offer(struct sfs_output_row *row)
{
    row->group->directory->mergeable -= row->mergeable;
    row->mergeable = false;
}

bool sfs_row_move(struct sfs_output_row *row, struct sfs_output_group *group)
{
    struct sfs_output_group *left = row->group;
    sfs_row_withdraw_offer(row);
    row->group = group;
    group->outputs++;
    left->outputs--;
    return !left->generation || sfs_merged_group_settle(left);
}

void sfs_merged_group_list(const struct sfs_store *store, const struct sfs_output_group *group,
                           uint64_t *attempts)
{
    const struct sfs_output_table *table = &store->holdings->table;
    struct sfs_row_position at = sfs_output_table_seek(table, group->least_attempt);
    for (size_t found = 0; found < group->outputs;) {
        const struct sfs_output_row *row = sfs_output_table_next(table, &at);
        if (row->group == group)
            attempts[found++] = row->attempt;
    }
}

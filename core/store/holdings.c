#include "store/holdings.h"

#include "base/log.h"
#include "store/deletion.h"
#include "store/files.h"
#include "store/holdings_state.h"

#include <inttypes.h>

int sfs_holding_compare(const void *a, const void *b)
{
    const struct sfs_holding *left = a, *right = b;
    if (left->shuffle != right->shuffle)
        return left->shuffle < right->shuffle ? -1 : 1;
    return (left->attempt > right->attempt) - (left->attempt < right->attempt);
}

struct sfs_holdings *sfs_holdings_new(struct sfs_error *err)
{
    struct sfs_holdings *holdings = sfs_calloc(1, sizeof *holdings, err);
    if (holdings)
        *holdings = (struct sfs_holdings){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return holdings;
}

void sfs_holdings_free(struct sfs_holdings *holdings)
{
    if (!holdings)
        return;
    sfs_output_table_free(&holdings->table);
    while (holdings->directories)
        sfs_directory_free(holdings, holdings->directories);
    free(holdings);
}

static void note_layout(struct sfs_shuffle_directory *directory, const struct sfs_side_file *side)
{
    if (side->layout == SFS_LAYOUT_BLOCK_FILES)
        directory->block_files = (uint32_t)side->partitions;
    else if (directory->block_files == SFS_UNKNOWN_LAYOUT)
        directory->block_files = 0;
}

/* The output's own group, or any idle one. A new group is named after its first attempt. */
static struct sfs_output_group *join_group(struct sfs_shuffle_directory *directory,
                                           struct sfs_side_file *side, struct sfs_error *err)
{
    if (!side || side->layout != SFS_LAYOUT_CONSOLIDATED)
        return &directory->ungrouped;
    struct sfs_output_group *group = directory->groups;
    while (group && (side->group ? group->id != side->group : group->lent))
        group = group->next;
    if (!group) {
        if (!(group = sfs_calloc(1, sizeof *group, err)))
            return NULL;
        *group = (struct sfs_output_group){directory, side->group ?: side->attempt};
        LL_PREPEND(directory->groups, group);
    }
    side->group = group->id;
    return group;
}

static int add_row(struct sfs_store *store, struct sfs_holding holding,
                   struct sfs_output_group *group, uint64_t bytes, struct sfs_error *err)
{
    struct sfs_output_row row = {holding.attempt, group, holding.pending, holding.damaged};
    SFS_TRY(sfs_row_set_bytes(store, &row, bytes, err));
    SFS_TRY(sfs_output_table_add(&store->holdings->table, row, err));
    group->directory->least_attempt = MIN(group->directory->least_attempt, holding.attempt);
    group->directory->outputs++;
    group->outputs++;
    group->lent |= holding.pending;
    return 0;
}

int sfs_holding_add(struct sfs_store *store, struct sfs_disk *disk, struct sfs_holding holding,
                    struct sfs_side_file *side, struct sfs_error *err)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_shuffle_directory *directory =
        sfs_directory_find_or_make(store, disk, holding.shuffle, err);
    struct sfs_output_group *group = directory ? join_group(directory, side, err) : NULL;
    uint64_t bytes = side && !holding.pending ? sfs_side_file_footprint(side) : 0;
    if (!group || add_row(store, holding, group, bytes, err) < 0)
        return -1;
    if (side)
        note_layout(directory, side);
    return 0;
}

int sfs_holdings_add_merged(struct sfs_store *store, struct sfs_table_id id,
                            const struct sfs_merged_head *head, bool damaged, struct sfs_error *err)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_shuffle_directory *directory =
        sfs_directory_find_or_make(store, sfs_disk_of(id.volume), id.shuffle, err);
    struct sfs_output_group *group =
        directory ? sfs_merged_group_new(directory, id, head, err) : NULL;
    if (!group)
        return -1;
    directory->is_durable = true;
    for (size_t i = 0; i < head->member_count; i++) {
        struct sfs_holding holding = {id.shuffle, head->members[i].attempt, .damaged = damaged};
        if (!sfs_holdings_row(store, holding.attempt))
            SFS_TRY(add_row(store, holding, group, sfs_member_footprint(&head->members[i]), err));
    }
    return sfs_merged_group_settle(group);
}

static struct sfs_holding holding_of(const struct sfs_output_row *row)
{
    return (struct sfs_holding){row->group->directory->shuffle, row->attempt, row->pending,
                                row->damaged};
}

bool sfs_holding_find(struct sfs_store *store, uint64_t attempt, struct sfs_holding *holding)
{
    SFS_LOCKED(&store->holdings->lock);
    const struct sfs_output_row *row = sfs_holdings_row(store, attempt);
    if (row)
        *holding = holding_of(row);
    return row != NULL;
}

int sfs_holding_locate(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                       struct sfs_table_id *id, struct sfs_error *err)
{
    SFS_LOCKED(&store->holdings->lock);
    const struct sfs_output_row *row = sfs_holdings_row(store, attempt);
    if (!row || row->group->directory->shuffle != shuffle)
        return SFS_FAIL(err, ESTALE, "the store does not hold attempt %" PRIu64, attempt);
    *id = sfs_row_table(row);
    return 0;
}

static void end_pending(struct sfs_output_row *row)
{
    if (row->pending)
        row->group->lent = false;
    row->pending = false;
}

int sfs_holding_move(struct sfs_store *store, uint64_t attempt, struct sfs_disk *disk,
                     struct sfs_error *err)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = sfs_holdings_row(store, attempt);
    struct sfs_shuffle_directory *from = row->group->directory,
                                 *to = sfs_directory_find_or_make(store, disk, from->shuffle, err);
    if (!to)
        return -1;
    (void)sfs_row_move(row, &to->ungrouped);
    to->least_attempt = MIN(to->least_attempt, attempt);
    to->outputs++;
    from->outputs--;
    sfs_directory_remove_if_unused(store, from);
    return 0;
}

void sfs_holding_keep(struct sfs_store *store, uint64_t attempt, uint64_t bytes)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = sfs_holdings_row(store, attempt);
    if (!row)
        return;
    end_pending(row);
    row->bytes = bytes;
}

void sfs_holding_offer(struct sfs_store *store, uint64_t attempt, bool durable)
{
    struct sfs_holdings *holdings = store->holdings;
    SFS_LOCKED(&holdings->lock);
    struct sfs_output_row *row = sfs_holdings_row(store, attempt);
    if (!row || row->damaged)
        return;
    struct sfs_shuffle_directory *directory = row->group->directory;
    row->mergeable = true;
    directory->least_mergeable = MIN(directory->least_mergeable, attempt);
    directory->last_mergeable_ms = sfs_now_ms();
    directory->is_durable |= durable;
    if (++directory->mergeable == store->options.merge_maps) {
        holdings->merger_woken = true;
        pthread_cond_signal(&holdings->merge_wanted);
    }
}

/* Returns whether that changed anything. */
static bool set_damaged(struct sfs_store *store, uint64_t attempt, bool damaged)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = sfs_holdings_row(store, attempt);
    if (!row || row->damaged == damaged)
        return false;
    row->damaged = damaged;
    sfs_row_withdraw_offer(row);
    return true;
}

bool sfs_holding_mark_damaged(struct sfs_store *store, uint64_t attempt)
{
    return set_damaged(store, attempt, true);
}

void sfs_holding_mark_neighbours_damaged(struct sfs_store *store, uint64_t attempt)
{
    SFS_LOCKED(&store->holdings->lock);
    const struct sfs_output_row *row = sfs_holdings_row(store, attempt);
    if (!row || !row->group->generation)
        return;
    uint64_t members[SFS_MOST_MEMBERS];
    sfs_merged_group_list(store, row->group, members);
    for (size_t i = 0; i < row->group->outputs; i++)
        sfs_holdings_row(store, members[i])->damaged |= members[i] != attempt;
}

void sfs_holding_mark_sound(struct sfs_store *store, uint64_t attempt)
{
    (void)set_damaged(store, attempt, false);
}

void sfs_holdings_mark_disk(struct sfs_store *store, const struct sfs_disk *disk, bool damaged)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_row_position at = {0};
    for (struct sfs_output_row *row; (row = sfs_output_table_next(&store->holdings->table, &at));)
        if (row->group->directory->disk == disk) {
            row->damaged = damaged;
            sfs_row_withdraw_offer(row);
        }
}

struct clearing {
    struct sfs_holdings *holdings;
    struct sfs_disk *disk;
};

static int clear_if_left_over(void *context, const char *name, struct sfs_error *err)
{
    (void)err;
    const struct clearing *clearing = context;
    uint64_t shuffle;
    SFS_LOCKED(&clearing->holdings->lock);
    if (sfs_path_parse_shuffle(name, &shuffle) &&
        !sfs_directory_find(clearing->holdings, clearing->disk, shuffle))
        sfs_volume_discard(&clearing->disk->volume, sfs_path_of_shuffle(shuffle).text);
    return 0;
}

void sfs_holdings_clear_leftovers(struct sfs_store *store, struct sfs_disk *disk)
{
    struct sfs_error err;
    if (disk->volume.kind->list(&disk->volume, SFS_SHUFFLES_DIRECTORY, clear_if_left_over,
                                &(struct clearing){store->holdings, disk}, NULL, &err) < 0)
        sfs_log("%s", err.message);
}

/* What has to be deleted with an output. */
struct remains {
    struct sfs_table_id table;
    bool pending;
    uint32_t block_files;
    bool was_last_member; /* of a merged file */
    size_t frame_count;   /* of that file */
};

/* The row stays, hidden, so that its directory and group outlast the deletion of its files. */
static bool begin_dropping(struct sfs_store *store, uint64_t attempt, struct remains *remains)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = sfs_holdings_row(store, attempt);
    if (!row)
        return false;
    struct sfs_shuffle_directory *directory = row->group->directory;
    *remains = (struct remains){sfs_row_table(row), row->pending, directory->block_files,
                                .frame_count = row->group->frame_count};
    row->dropping = true;
    sfs_row_withdraw_offer(row);
    if (row->group->generation)
        remains->was_last_member = !sfs_row_move(row, &directory->ungrouped);
    return true;
}

static void end_dropping(struct sfs_store *store, uint64_t attempt)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = sfs_output_table_find(&store->holdings->table, attempt);
    struct sfs_output_group *group = row->group;
    struct sfs_shuffle_directory *directory = group->directory;
    end_pending(row);
    sfs_quotas_refund(store->quotas, directory->shuffle, row->bytes);
    sfs_output_table_remove(&store->holdings->table, attempt);
    if (--group->outputs == 0 && group != &directory->ungrouped) {
        sfs_delete_group(store, &directory->disk->volume, directory->shuffle, group->id);
        LL_DELETE(directory->groups, group);
        free(group);
    }
    directory->outputs--;
    sfs_directory_remove_if_unused(store, directory);
}

static void delete_own_files(struct sfs_store *store, const struct remains *remains,
                             const struct sfs_side_file *side)
{
    struct sfs_table_id id = remains->table;
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file loaded = {0};
    struct sfs_error unreadable;
    if (side || sfs_read_side_file(id, &loaded, &unreadable) == 0)
        sfs_delete_output(store, id.volume, side ?: &loaded, remains->pending);
    else
        sfs_delete_undescribed_output(store, id, remains->block_files);
}

void sfs_holding_drop(struct sfs_store *store, uint64_t attempt, const struct sfs_side_file *side)
{
    struct remains remains;
    if (!begin_dropping(store, attempt, &remains))
        return;
    if (!remains.table.generation)
        delete_own_files(store, &remains, side);
    else if (remains.was_last_member)
        sfs_delete_table(store, remains.table, remains.frame_count);
    end_dropping(store, attempt);
}

static struct sfs_holding *copy_shuffle(const struct sfs_store *store, uint64_t shuffle,
                                        size_t *count, struct sfs_error *err)
{
    const struct sfs_holdings *holdings = store->holdings;
    uint64_t least_attempt = UINT64_MAX;
    *count = 0;
    for (size_t i = 0; i < store->disks.count; i++) {
        const struct sfs_shuffle_directory *directory =
            sfs_directory_find(holdings, store->disks.each[i], shuffle);
        if (directory) {
            *count += directory->outputs;
            least_attempt = MIN(least_attempt, directory->least_attempt);
        }
    }
    struct sfs_holding *copy = sfs_calloc(*count, sizeof *copy, err);
    struct sfs_row_position at = sfs_output_table_seek(&holdings->table, least_attempt);
    for (size_t copied = 0; copy && copied < *count;) {
        const struct sfs_output_row *row = sfs_output_table_next(&holdings->table, &at);
        if (row->group->directory->shuffle == shuffle)
            copy[copied++] = holding_of(row);
    }
    return copy;
}

static int by_shuffle(const struct sfs_shuffle_directory *left,
                      const struct sfs_shuffle_directory *right)
{
    return (left->shuffle > right->shuffle) - (left->shuffle < right->shuffle);
}

/* Each shuffle is given its part of the copy, since qsort would take as much memory again. */
static struct sfs_holding *copy_all(struct sfs_holdings *holdings, size_t *count,
                                    struct sfs_error *err)
{
    HASH_SORT(holdings->directories, by_shuffle);
    *count = 0;
    for (const struct sfs_shuffle_directory *each = holdings->directories; each;
         each = each->hh.next)
        *count += each->outputs;
    struct sfs_holding *copy = sfs_calloc(*count, sizeof *copy, err), *part = copy;
    if (!copy)
        return NULL;
    for (struct sfs_shuffle_directory *each = holdings->directories; each; each = each->hh.next) {
        const struct sfs_shuffle_directory *before = each->hh.prev;
        each->first = before && before->shuffle == each->shuffle ? before->first : each;
        each->next_copied = part;
        part += each->outputs;
    }
    struct sfs_row_position at = {0};
    for (const struct sfs_output_row *row; (row = sfs_output_table_next(&holdings->table, &at));)
        *row->group->directory->first->next_copied++ = holding_of(row);
    return copy;
}

struct sfs_holding *sfs_holdings_copy(struct sfs_store *store, uint64_t shuffle, size_t *count,
                                      struct sfs_error *err)
{
    struct sfs_holdings *holdings = store->holdings;
    SFS_LOCKED(&holdings->lock);
    return shuffle == SFS_ALL_SHUFFLES ? copy_all(holdings, count, err)
                                       : copy_shuffle(store, shuffle, count, err);
}

#include "store/merge_queue.h"

#include "store/holdings_state.h"

#define SMALL_BLOCK (16 * SFS_KIB) /* stored, on average */
enum {
    /* Any so many maps fit one merged file. */
    FEWEST_THAT_FIT = 8,
    SHORT_QUIET_MS = 200,
    LONG_QUIET_MS = 2000,
    LOOK_MS = 250,
    /* If a rewrite fails, the file is tried again after this long. */
    REWRITE_RETRY_MS = 600000,
};

bool sfs_is_worth_merging(const struct sfs_side_file *side)
{
    if (side->layout != SFS_LAYOUT_JOINED ||
        side->frame_count > SFS_MOST_MERGED_FRAMES / FEWEST_THAT_FIT)
        return false;
    uint64_t bytes = 0, blocks = 0;
    for (size_t i = 0; i < side->frame_count; i++) {
        bytes += side->frames[i].stored_length;
        blocks += i == 0 || side->frames[i].partition != side->frames[i - 1].partition;
    }
    return bytes <= MIN(blocks * SMALL_BLOCK, SFS_MOST_MERGED_BYTES / FEWEST_THAT_FIT);
}

/* The longer no map has come, the fewer will do, since readers may have begun. */
static size_t enough_maps(size_t usual, int64_t quiet_ms)
{
    return MAX(usual / (quiet_ms >= LONG_QUIET_MS ? 8 : quiet_ms >= SHORT_QUIET_MS ? 2 : 1), 2);
}

static bool choose_maps(const struct sfs_store *store, struct sfs_shuffle_directory *directory,
                        int64_t now_ms, struct sfs_merge_order *order)
{
    size_t usual = store->options.merge_maps;
    if (usual == 0 ||
        directory->mergeable < enough_maps(usual, now_ms - directory->last_mergeable_ms))
        return false;
    const struct sfs_output_table *table = &store->holdings->table;
    struct sfs_row_position at = sfs_output_table_seek(table, directory->least_mergeable);
    while (order->count < MIN(directory->mergeable, SFS_MOST_MEMBERS)) {
        const struct sfs_output_row *row = sfs_output_table_next(table, &at);
        if (row->mergeable && row->group->directory == directory)
            order->attempts[order->count++] = row->attempt;
    }
    directory->least_mergeable = order->attempts[0];
    return true;
}

static bool choose_rewrite(const struct sfs_store *store, struct sfs_shuffle_directory *directory,
                           int64_t now_ms, struct sfs_merge_order *order)
{
    for (struct sfs_output_group *group = directory->merged; group && group->rewrite_ms;
         group = group->next) {
        if (now_ms < group->rewrite_ms)
            continue;
        group->rewrite_ms = now_ms + REWRITE_RETRY_MS;
        sfs_merged_group_list(store, group, order->attempts);
        order->count = group->outputs;
        order->rewritten = (struct sfs_table_id){&directory->disk->volume, directory->shuffle,
                                                 group->id, group->generation};
        return true;
    }
    return false;
}

bool sfs_merge_order_take(struct sfs_store *store, struct sfs_merge_order *order)
{
    SFS_LOCKED(&store->holdings->lock);
    int64_t now_ms = sfs_now_ms();
    *order = (struct sfs_merge_order){0};
    for (struct sfs_shuffle_directory *directory = store->holdings->directories; directory;
         directory = directory->hh.next) {
        if (now_ms < directory->paused_until_ms || directory->disk->state != SFS_DISK_SOUND ||
            !(choose_maps(store, directory, now_ms, order) ||
              choose_rewrite(store, directory, now_ms, order)))
            continue;
        order->disk = directory->disk;
        order->shuffle = directory->shuffle;
        order->durable = directory->is_durable;
        order->directory = directory;
        directory->is_merging = true;
        return true;
    }
    return false;
}

int sfs_merge_order_publish(struct sfs_store *store, const struct sfs_merge_order *order,
                            struct sfs_table_id id, const struct sfs_merged_head *head,
                            struct sfs_error *err)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_group *group = sfs_merged_group_new(order->directory, id, head, err);
    if (!group)
        return -1;
    for (size_t i = 0; i < head->member_count; i++) {
        struct sfs_output_row *row = sfs_holdings_row(store, head->members[i].attempt);
        if (!row)
            continue;
        (void)sfs_row_move(row, group);
        struct sfs_error never; /* it only shrinks */
        (void)sfs_row_set_bytes(
            store, row, MIN(sfs_member_footprint(&head->members[i]), (uint64_t)row->bytes), &never);
    }
    return sfs_merged_group_settle(group);
}

void sfs_merge_order_end(struct sfs_store *store, const struct sfs_merge_order *order,
                         int64_t pause_ms)
{
    SFS_LOCKED(&store->holdings->lock);
    order->directory->is_merging = false;
    order->directory->paused_until_ms = sfs_now_ms() + pause_ms;
    sfs_directory_remove_if_unused(store, order->directory);
}

void sfs_merge_queue_await(struct sfs_store *store)
{
    struct sfs_holdings *holdings = store->holdings;
    SFS_LOCKED(&holdings->lock);
    if (!holdings->merger_woken)
        sfs_cond_wait_ms(&holdings->merge_wanted, &holdings->lock, LOOK_MS);
    holdings->merger_woken = false;
}

void sfs_merge_queue_wake(struct sfs_store *store)
{
    SFS_LOCKED(&store->holdings->lock);
    store->holdings->merger_woken = true;
    pthread_cond_signal(&store->holdings->merge_wanted);
}

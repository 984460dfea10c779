/* Which maps to merge, and when. A map is merged once; its merged file is rewritten only to give
 * back the space of members that were removed. For one merging thread, beside any others. */
#pragma once

#include "store/handle.h"
#include "store/merged_file.h"
#include "store/paths.h"

/* What one merged file takes at most, and so what one merge holds in memory and twice on disk. */
#define SFS_MOST_MERGED_BYTES SFS_GIB
enum { SFS_MOST_MERGED_FRAMES = 1 << 22 };

/* Whether the output's blocks are so small that a read for each costs more than copying them. */
bool sfs_is_worth_merging(const struct sfs_side_file *side);

struct sfs_merge_order {
    struct sfs_disk *disk;
    uint64_t shuffle;
    uint64_t attempts[SFS_MOST_MEMBERS]; /* rising */
    size_t count;
    struct sfs_table_id rewritten; /* holds them all, unless its generation is 0 */
    bool durable;
    struct sfs_shuffle_directory *directory;
};

/* False if no merge is due. Otherwise the shuffle's directory stays until sfs_merge_order_end. */
bool sfs_merge_order_take(struct sfs_store *store, struct sfs_merge_order *order);
/* Has readers find the members in the new file from now on. Returns whether any is still held. */
int sfs_merge_order_publish(struct sfs_store *store, const struct sfs_merge_order *order,
                            struct sfs_table_id id, const struct sfs_merged_head *head,
                            struct sfs_error *err);
/* No other merge of the shuffle is due for `pause_ms`. */
void sfs_merge_order_end(struct sfs_store *store, const struct sfs_merge_order *order,
                         int64_t pause_ms);

/* Returns when a merge may be due, or after a waking. */
void sfs_merge_queue_await(struct sfs_store *store);
void sfs_merge_queue_wake(struct sfs_store *store);

/* The records behind holdings.h and merge_queue.h. Every call needs the lock. */
#pragma once

#include "store/handle.h"
#include "store/merged_file.h"
#include "store/output_table.h"
#include "store/paths.h"

/* Outputs of one shuffle that share a merged file, or consolidated files, or with id 0 nothing. */
struct sfs_output_group {
    struct sfs_shuffle_directory *directory;
    uint64_t id;
    size_t outputs;
    bool lent; /* a pending output is appending to its consolidated files */
    /* Of a merged file, whose generation is not 0. */
    uint32_t generation, members, frame_count;
    uint64_t least_attempt;
    int64_t rewrite_ms; /* when to rewrite it without the members that are gone; 0 if none is */
    struct sfs_output_group *prev, *next;
};

/* A shuffle's, on one disk. It exists for as long as something is held in it, or a merge is writing
 * to it. */
struct sfs_shuffle_directory {
    uint64_t shuffle; /* this and the disk are its key */
    struct sfs_disk *disk;
    size_t outputs;
    uint64_t least_attempt; /* no output of it comes earlier in the table */
    uint32_t block_files;   /* as for sfs_delete_undescribed_output */
    struct sfs_output_group ungrouped, *groups;
    struct sfs_output_group *merged; /* those that have lost members come first */
    size_t mergeable;                /* outputs that are waiting to be merged */
    uint64_t least_mergeable;        /* none of those comes earlier in the table */
    int64_t last_mergeable_ms;       /* when the last of them came */
    int64_t paused_until_ms;         /* after a merge that failed */
    bool is_merging, is_durable;
    /* While sfs_holdings_copy runs: the first of its shuffle, and in that the place to fill next.
     */
    struct sfs_shuffle_directory *first;
    struct sfs_holding *next_copied;
    UT_hash_handle hh;
};

struct sfs_holdings {
    pthread_mutex_t lock;
    pthread_cond_t merge_wanted;
    bool merger_woken;
    struct sfs_output_table table;
    struct sfs_shuffle_directory *directories;
};

/* NULL if it is not held. */
struct sfs_output_row *sfs_holdings_row(const struct sfs_store *store, uint64_t attempt);
struct sfs_table_id sfs_row_table(const struct sfs_output_row *row);

/* The row's share of the disk changes, with its shuffle's and its user's. */
int sfs_row_set_bytes(struct sfs_store *store, struct sfs_output_row *row, uint64_t bytes,
                      struct sfs_error *err);

/* An empty group, to move rows into before sfs_merged_group_settle. */
struct sfs_output_group *sfs_merged_group_new(struct sfs_shuffle_directory *directory,
                                              struct sfs_table_id id,
                                              const struct sfs_merged_head *head,
                                              struct sfs_error *err);
/* Call it when its outputs have changed. If none is left it frees the group, and returns false. */
bool sfs_merged_group_settle(struct sfs_output_group *group);
void sfs_row_withdraw_offer(struct sfs_output_row *row);
/* Returns false if that was the end of a merged file's group. */
bool sfs_row_move(struct sfs_output_row *row, struct sfs_output_group *group);
/* Fills `attempts`, which has room for SFS_MOST_MEMBERS, with the group's outputs. */
void sfs_merged_group_list(const struct sfs_store *store, const struct sfs_output_group *group,
                           uint64_t *attempts);

/* NULL if there is none. */
struct sfs_shuffle_directory *sfs_directory_find(const struct sfs_holdings *holdings,
                                                 struct sfs_disk *disk, uint64_t shuffle);
struct sfs_shuffle_directory *sfs_directory_find_or_make(struct sfs_store *store,
                                                         struct sfs_disk *disk, uint64_t shuffle,
                                                         struct sfs_error *err);
/* The first leaves the disk alone. */
void sfs_directory_free(struct sfs_holdings *holdings, struct sfs_shuffle_directory *directory);
void sfs_directory_remove_if_unused(struct sfs_store *store,
                                    struct sfs_shuffle_directory *directory);

/* The frame table of a side file or a merged file, open for reading. Memory holds its outline, and
 * only those pages that are asked for. Nothing is marked as damaged here. Thread-safe. */
#pragma once

#include "store/files.h"

struct sfs_page {
    struct sfs_cached cached;
    struct sfs_budget *budget;
    size_t count;
    struct sfs_frame frames[];
};

struct sfs_table {
    struct sfs_cached cached;
    struct sfs_store *store;
    struct sfs_budget *budget;
    struct sfs_table_id id;
    struct sfs_outline outline;
    struct sfs_page *only_page;  /* of a short side file, which is read at once */
    struct sfs_stored_file data; /* that holds block 0 */
    uint64_t data_length;        /* of that file, if it holds all blocks */
    uint64_t partitions;
    unsigned member_bits; /* 0 in a side file */
    char codec[SFS_PLUGIN_NAME_SIZE];
    size_t member_count;
    uint64_t attempts[]; /* of the members */
};

/* Through the memory cache, as its pages then are. */
struct sfs_table *sfs_table_get(struct sfs_store *store, struct sfs_table_id id,
                                const struct sfs_wait *wait, struct sfs_error *err);
/* Past the cache, as its pages then are. `members` gets an array for the caller to free. */
struct sfs_table *sfs_table_load(struct sfs_store *store, struct sfs_table_id id,
                                 struct sfs_member **members, const struct sfs_wait *wait,
                                 struct sfs_error *err);
void sfs_table_release(struct sfs_table *table);
SFS_DEFINE_SCOPED(sfs_table, sfs_table_release)
#define SFS_AUTO_TABLE SFS_AUTO(sfs_table_release_scoped)

/* Drops what is cached of a table whose file has been deleted. */
void sfs_table_forget(struct sfs_store *store, struct sfs_table_id id, size_t frame_count);

/* Release it before the table. */
struct sfs_page *sfs_table_page(const struct sfs_table *table, size_t index,
                                const struct sfs_wait *wait, struct sfs_error *err);
/* Accepts NULL. */
void sfs_page_release(const struct sfs_table *table, struct sfs_page *page);

/* The attempt's place among the members, or `member_count`. */
size_t sfs_table_member(const struct sfs_table *table, uint64_t attempt);

static inline struct sfs_stored_file sfs_table_file_of_block(const struct sfs_table *table,
                                                             uint32_t partition)
{
    struct sfs_stored_file file = table->data;
    if (file.kind == SFS_FILE_BLOCK || file.kind == SFS_FILE_GROUP)
        file.number = partition;
    return file;
}

/* Visits one member's frames in order, each with its true partition. */
typedef int sfs_frame_fn(void *context, const struct sfs_frame *frame, struct sfs_error *err);
int sfs_table_visit(const struct sfs_table *table, size_t member, sfs_frame_fn *visit,
                    void *context, const struct sfs_wait *wait, struct sfs_error *err);

/* A hash table whose slots are the rows themselves, so that a record costs one cache miss. */
#pragma once

#include "base/budget.h"
#include "sort/adder/rows.h"

/* Zero-initialise all but the first three. */
struct sfs_row_table {
    struct sfs_claim *claim;
    size_t words;
    uint64_t seed; /* of the hash; it may change only while there are no slots */
    /* The slots, in which rows are roughly in the order of their hashes. A free one is zeros. */
    uint64_t **segments;
    int bits;
    size_t count, claimed;
};

static inline size_t sfs_row_table_size(const struct sfs_row_table *table)
{
    return table->segments ? (size_t)1 << table->bits : 0;
}

/* Grows it to hold this many rows. 0 if the budget refuses. Its
 * claim includes room for a copy of its rows. */
int sfs_row_table_reserve(struct sfs_row_table *table, size_t rows, struct sfs_error *err);
/* Adds up to a batch of rows, for which there is room, each to the one that it matches if any. */
void sfs_row_table_add(struct sfs_row_table *table, const uint64_t *rows, size_t count);
/* Copies the rows of SFS_BATCH_SIZE slots, and returns how many those are. */
size_t sfs_row_table_copy(const struct sfs_row_table *table, size_t first_slot, uint64_t *rows);
/* Keeps its size. */
void sfs_row_table_empty(struct sfs_row_table *table);
/* Gives back the room for the copy, which the caller is about to make. Then only freeing is left.
 */
void sfs_row_table_release_room(struct sfs_row_table *table);
/* It can be used again. */
void sfs_row_table_free(struct sfs_row_table *table);

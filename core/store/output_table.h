/* What the store remembers of each output, in order of attempt. A node may hold a million, so the
 * rows lie packed in small pages, and growing never copies them all. Not thread-safe. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct __attribute__((packed)) sfs_output_row {
    uint64_t attempt;
    struct sfs_output_group *group;
    uint64_t pending : 1, damaged : 1, dropping : 1, mergeable : 1;
    uint64_t bytes : 44; /* that count for the quotas */
};

/* Zero-initialise it. Adding and removing move the rows. */
struct sfs_output_table {
    struct sfs_row_page **pages; /* in order, and none is empty */
    size_t page_count, page_capacity;
};

struct sfs_row_position {
    size_t page, row;
};

void sfs_output_table_free(struct sfs_output_table *table);
int sfs_output_table_add(struct sfs_output_table *table, struct sfs_output_row row,
                         struct sfs_error *err);
/* NULL if there is none. */
struct sfs_output_row *sfs_output_table_find(const struct sfs_output_table *table,
                                             uint64_t attempt);
/* The attempt must be there. */
void sfs_output_table_remove(struct sfs_output_table *table, uint64_t attempt);

/* The position of the first row with this attempt or a later one. */
struct sfs_row_position sfs_output_table_seek(const struct sfs_output_table *table,
                                              uint64_t attempt);
/* Gives the row at the position, and moves on. NULL at the end. */
struct sfs_output_row *sfs_output_table_next(const struct sfs_output_table *table,
                                             struct sfs_row_position *position);

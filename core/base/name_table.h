/* Small values by name, in strverscmp order. Entries lie packed in leaves of a few dozen, so that
 * a million of them take little more than their own bytes. Not thread-safe. */
#pragma once

#include "base/buffer.h"

enum { SFS_LONGEST_NAMED_VALUE = 255 };

/* Zero-initialise it. */
struct sfs_name_table {
    struct sfs_name_leaf **leaves;
    size_t leaf_count, leaf_capacity;
    size_t count, bytes;
};

/* A place in the table. It, and what it points to, last until the table changes. */
struct sfs_name_cursor {
    const struct sfs_name_table *table;
    size_t leaf, offset;
};

void sfs_name_table_clear(struct sfs_name_table *table);

/* Gives the table's own copy of the name, or NULL. */
const char *sfs_name_table_find(const struct sfs_name_table *table, const char *name,
                                struct sfs_slice *value);
/* Adds or replaces. Neither argument may lie in the table. */
int sfs_name_table_put(struct sfs_name_table *table, const char *name, struct sfs_slice value,
                       struct sfs_error *err);
void sfs_name_table_remove(struct sfs_name_table *table, const char *name);

/* Before the first name that comes after this one; "" is before all. */
struct sfs_name_cursor sfs_name_table_after(const struct sfs_name_table *table, const char *name);
/* NULL at the end. */
const char *sfs_name_cursor_next(struct sfs_name_cursor *cursor, struct sfs_slice *value);

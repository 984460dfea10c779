#include "base/name_table.h"

enum { FULL_LEAF = 2048, LEAF_OVERHEAD = 32 };

/* Never empty. An entry is its name, a NUL, its value's length as one byte, and the value. */
struct sfs_name_leaf {
    size_t length;
    char entries[];
};

/* Returns the entry's length. */
static size_t read_entry(const char *entry, struct sfs_slice *value)
{
    const char *length = entry + strlen(entry) + 1;
    *value = (struct sfs_slice){length + 1, (unsigned char)*length};
    return (size_t)(value->bytes + value->length - entry);
}

/* Puts the cursor where the name is or would go, and returns its entry's length, or 0. */
static size_t seek(struct sfs_name_cursor *cursor, const char *name)
{
    const struct sfs_name_table *table = cursor->table;
    if (table->leaf_count == 0)
        return 0;
    for (size_t high = table->leaf_count; high - cursor->leaf > 1;) {
        size_t middle = cursor->leaf + (high - cursor->leaf) / 2;
        if (strverscmp(table->leaves[middle]->entries, name) <= 0)
            cursor->leaf = middle;
        else
            high = middle;
    }
    const struct sfs_name_leaf *leaf = table->leaves[cursor->leaf];
    while (cursor->offset < leaf->length) {
        struct sfs_slice value;
        size_t length = read_entry(leaf->entries + cursor->offset, &value);
        int order = strverscmp(leaf->entries + cursor->offset, name);
        if (order >= 0)
            return order == 0 ? length : 0;
        cursor->offset += length;
    }
    return 0;
}

void sfs_name_table_clear(struct sfs_name_table *table)
{
    for (size_t i = 0; i < table->leaf_count; i++)
        free(table->leaves[i]);
    free(table->leaves);
    *table = (struct sfs_name_table){0};
}

const char *sfs_name_table_find(const struct sfs_name_table *table, const char *name,
                                struct sfs_slice *value)
{
    struct sfs_name_cursor cursor = {table};
    return seek(&cursor, name) ? sfs_name_cursor_next(&cursor, value) : NULL;
}

static int insert_leaf(struct sfs_name_table *table, size_t index, struct sfs_slice entries,
                       struct sfs_error *err)
{
    SFS_TRY(SFS_GROW(table->leaves, table->leaf_capacity, table->leaf_count, err));
    struct sfs_name_leaf *leaf = sfs_calloc(1, sizeof *leaf + entries.length, err);
    if (!leaf)
        return -1;
    memcpy(leaf->entries, entries.bytes, leaf->length = entries.length);
    memmove(table->leaves + index + 1, table->leaves + index,
            (table->leaf_count++ - index) * sizeof(void *));
    table->leaves[index] = leaf;
    table->bytes += LEAF_OVERHEAD;
    return 0;
}

static void shorten(struct sfs_name_table *table, size_t index, size_t length)
{
    struct sfs_name_leaf *leaf = table->leaves[index];
    leaf->length = length;
    table->leaves[index] = realloc(leaf, sizeof *leaf + length) ?: table->leaves[index];
}

/* If there is no memory for that, the leaf just stays long. */
static void split(struct sfs_name_table *table, size_t index)
{
    const struct sfs_name_leaf *leaf = table->leaves[index];
    size_t half = 0;
    for (struct sfs_slice value; half < leaf->length / 2;)
        half += read_entry(leaf->entries + half, &value);
    struct sfs_error ignored;
    struct sfs_slice rest = {leaf->entries + half, leaf->length - half};
    if (rest.length > 0 && insert_leaf(table, index + 1, rest, &ignored) == 0)
        shorten(table, index, half);
}

int sfs_name_table_put(struct sfs_name_table *table, const char *name, struct sfs_slice value,
                       struct sfs_error *err)
{
    struct sfs_name_cursor at = {table};
    size_t replaced = seek(&at, name), length = strlen(name) + 2 + value.length;
    if (table->leaf_count == 0)
        SFS_TRY(insert_leaf(table, 0, sfs_slice_of(""), err));
    struct sfs_name_leaf *leaf = table->leaves[at.leaf];
    if (!(leaf = realloc(leaf, sizeof *leaf + leaf->length + length))) {
        if (table->count == 0)
            sfs_name_table_clear(table);
        return SFS_FAIL_MEMORY(err);
    }
    table->leaves[at.leaf] = leaf;
    char *entry = leaf->entries + at.offset;
    memmove(entry + length, entry + replaced, leaf->length - at.offset - replaced);
    entry = stpcpy(entry, name) + 1;
    *entry++ = (char)value.length;
    memcpy(entry, value.bytes, value.length);
    leaf->length += length - replaced;
    table->bytes += length - replaced;
    table->count += replaced == 0;
    if (leaf->length > FULL_LEAF)
        split(table, at.leaf);
    return 0;
}

void sfs_name_table_remove(struct sfs_name_table *table, const char *name)
{
    struct sfs_name_cursor at = {table};
    size_t length = seek(&at, name);
    if (length == 0)
        return;
    struct sfs_name_leaf *leaf = table->leaves[at.leaf];
    table->count--;
    table->bytes -= length;
    if (leaf->length > length) {
        char *entry = leaf->entries + at.offset;
        memmove(entry, entry + length, leaf->length - at.offset - length);
        shorten(table, at.leaf, leaf->length - length);
        return;
    }
    free(leaf);
    table->bytes -= LEAF_OVERHEAD;
    memmove(table->leaves + at.leaf, table->leaves + at.leaf + 1,
            (--table->leaf_count - at.leaf) * sizeof(void *));
}

struct sfs_name_cursor sfs_name_table_after(const struct sfs_name_table *table, const char *name)
{
    struct sfs_name_cursor cursor = {table};
    size_t length = seek(&cursor, name);
    cursor.offset += length;
    return cursor;
}

const char *sfs_name_cursor_next(struct sfs_name_cursor *cursor, struct sfs_slice *value)
{
    const struct sfs_name_table *table = cursor->table;
    for (; cursor->leaf < table->leaf_count; cursor->leaf++, cursor->offset = 0) {
        const struct sfs_name_leaf *leaf = table->leaves[cursor->leaf];
        if (cursor->offset < leaf->length) {
            const char *entry = leaf->entries + cursor->offset;
            cursor->offset += read_entry(entry, value);
            return entry;
        }
    }
    return NULL;
}

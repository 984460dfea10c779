#include "store/output_table.h"

#include "base/buffer.h"

enum { PAGE_ROWS = 240 };

struct sfs_row_page {
    size_t count;
    struct sfs_output_row rows[PAGE_ROWS];
};

void sfs_output_table_free(struct sfs_output_table *table)
{
    for (size_t i = 0; i < table->page_count; i++)
        free(table->pages[i]);
    free(table->pages);
}

struct sfs_row_position sfs_output_table_seek(const struct sfs_output_table *table,
                                              uint64_t attempt)
{
    struct sfs_row_position at = {0};
    for (size_t end = table->page_count; at.page < end;) {
        size_t middle = (at.page + end) / 2;
        const struct sfs_row_page *page = table->pages[middle];
        if (page->rows[page->count - 1].attempt < attempt)
            at.page = middle + 1;
        else
            end = middle;
    }
    for (size_t end = at.page < table->page_count ? table->pages[at.page]->count : 0;
         at.row < end;) {
        size_t middle = (at.row + end) / 2;
        if (table->pages[at.page]->rows[middle].attempt < attempt)
            at.row = middle + 1;
        else
            end = middle;
    }
    return at;
}

struct sfs_output_row *sfs_output_table_next(const struct sfs_output_table *table,
                                             struct sfs_row_position *position)
{
    if (position->page == table->page_count)
        return NULL;
    struct sfs_row_page *page = table->pages[position->page];
    struct sfs_output_row *row = &page->rows[position->row++];
    if (position->row == page->count)
        *position = (struct sfs_row_position){.page = position->page + 1};
    return row;
}

struct sfs_output_row *sfs_output_table_find(const struct sfs_output_table *table, uint64_t attempt)
{
    struct sfs_row_position at = sfs_output_table_seek(table, attempt);
    struct sfs_output_row *row = sfs_output_table_next(table, &at);
    return row && row->attempt == attempt ? row : NULL;
}

static int insert_page(struct sfs_output_table *table, size_t index, struct sfs_error *err)
{
    SFS_TRY(SFS_GROW(table->pages, table->page_capacity, table->page_count, err));
    struct sfs_row_page *page = sfs_calloc(1, sizeof *page, err);
    if (!page)
        return -1;
    memmove(table->pages + index + 1, table->pages + index,
            (table->page_count++ - index) * sizeof(void *));
    table->pages[index] = page;
    return 0;
}

static void remove_page(struct sfs_output_table *table, size_t index)
{
    free(table->pages[index]);
    memmove(table->pages + index, table->pages + index + 1,
            (--table->page_count - index) * sizeof(void *));
}

/* Appends the rows of `from`, starting at `first`, to `to`. */
static void move_rows(struct sfs_row_page *from, size_t first, struct sfs_row_page *to)
{
    memcpy(to->rows + to->count, from->rows + first, (from->count - first) * sizeof *from->rows);
    to->count += from->count - first;
    from->count = first;
}

/* Finds or makes a page with room at the position, which may change to name the same place. */
static int make_room(struct sfs_output_table *table, struct sfs_row_position *at,
                     struct sfs_error *err)
{
    /* Attempts mostly come in rising order, and so fill the page before. */
    if (at->row == 0 && at->page > 0 && table->pages[at->page - 1]->count < PAGE_ROWS) {
        at->row = table->pages[--at->page]->count;
        return 0;
    }
    if (at->page == table->page_count)
        return insert_page(table, at->page, err);
    if (table->pages[at->page]->count < PAGE_ROWS)
        return 0;
    SFS_TRY(insert_page(table, at->page + 1, err));
    move_rows(table->pages[at->page], PAGE_ROWS / 2, table->pages[at->page + 1]);
    if (at->row > PAGE_ROWS / 2)
        *at = (struct sfs_row_position){at->page + 1, at->row - PAGE_ROWS / 2};
    return 0;
}

int sfs_output_table_add(struct sfs_output_table *table, struct sfs_output_row row,
                         struct sfs_error *err)
{
    struct sfs_row_position at = sfs_output_table_seek(table, row.attempt);
    SFS_TRY(make_room(table, &at, err));
    struct sfs_row_page *page = table->pages[at.page];
    memmove(page->rows + at.row + 1, page->rows + at.row, (page->count++ - at.row) * sizeof row);
    page->rows[at.row] = row;
    return 0;
}

static void join_with_next_if_sparse(struct sfs_output_table *table, size_t index)
{
    if (index + 1 >= table->page_count ||
        table->pages[index]->count + table->pages[index + 1]->count > PAGE_ROWS * 3 / 4)
        return;
    move_rows(table->pages[index + 1], 0, table->pages[index]);
    remove_page(table, index + 1);
}

void sfs_output_table_remove(struct sfs_output_table *table, uint64_t attempt)
{
    struct sfs_row_position at = sfs_output_table_seek(table, attempt);
    struct sfs_row_page *page = table->pages[at.page];
    memmove(page->rows + at.row, page->rows + at.row + 1,
            (--page->count - at.row) * sizeof *page->rows);
    if (page->count == 0)
        remove_page(table, at.page);
    else
        join_with_next_if_sparse(table, at.page);
    if (at.page > 0)
        join_with_next_if_sparse(table, at.page - 1);
}

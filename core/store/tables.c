#include "store/tables.h"

#include "base/pool.h"
#include "store/spans.h"

/* Reads do not use the index. One that is longer is left to the next start, or a check. */
enum { MOST_PARTITIONS_TO_CHECK_INDEX = 4096 };
#define OUTLINE UINT32_MAX /* in place of a page's index */

/* The top bit sets these apart from what readers cache under the same ids. */
static struct sfs_cache_key key_of(struct sfs_table_id id, size_t page)
{
    return (struct sfs_cache_key){id.shuffle, id.attempt,
                                  (uint64_t)1 << 63 | (uint64_t)id.generation << 32 | page};
}

static void destroy_page(struct sfs_cached *cached)
{
    struct sfs_page *page = SFS_CONTAINER(cached, struct sfs_page, cached);
    sfs_budget_note_freed(page->budget, cached->cost);
    free(page);
}

static struct sfs_page *new_page(const struct sfs_table *table, size_t index, struct sfs_error *err)
{
    size_t count = sfs_page_frames(table->outline.frame_count, index);
    size_t size = sizeof(struct sfs_page) + count * sizeof(struct sfs_frame);
    struct sfs_page *page = malloc(size);
    if (!page) {
        (void)SFS_FAIL_MEMORY(err);
        return NULL;
    }
    *page =
        (struct sfs_page){{.key = key_of(table->id, index), .cost = size, .destroy = destroy_page},
                          table->budget,
                          count};
    return page;
}

static int read_page(const struct sfs_table *table, size_t index, struct sfs_page *page,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    char records[SFS_PAGE_FRAMES * SFS_FRAME_RECORD_SIZE];
    struct sfs_span span = {sfs_file_of_table(table->id),
                            table->outline.position + index * sizeof records,
                            page->count * SFS_FRAME_RECORD_SIZE, records};
    SFS_TRY(sfs_span_read(table->store, span, wait, err));
    if (sfs_page_decode(&table->outline, index, records, page->frames, err) < 0)
        return SFS_FAIL_WITHIN(err, "%s", sfs_path_of(span.file).text);
    return 0;
}

struct sfs_page *sfs_table_page(const struct sfs_table *table, size_t index,
                                const struct sfs_wait *wait, struct sfs_error *err)
{
    if (table->only_page)
        return table->only_page;
    struct sfs_cache *cache = table->cached.cache;
    struct sfs_cached *cached = cache ? sfs_cache_find(cache, key_of(table->id, index)) : NULL;
    if (cached)
        return SFS_CONTAINER(cached, struct sfs_page, cached);
    struct sfs_page *page = new_page(table, index, err);
    if (page && read_page(table, index, page, wait, err) < 0)
        free(SFS_TAKE(page));
    if (!page || !cache)
        return page;
    return SFS_CONTAINER(sfs_cache_insert(cache, &page->cached), struct sfs_page, cached);
}

void sfs_page_release(const struct sfs_table *table, struct sfs_page *page)
{
    if (!page || page == table->only_page)
        return;
    if (page->cached.cache)
        sfs_cache_release(&page->cached);
    else
        free(page);
}

static void free_table(struct sfs_table *table)
{
    free(table->only_page);
    free(table->outline.marks);
    free(table);
}

static void destroy_table(struct sfs_cached *cached)
{
    struct sfs_table *table = SFS_CONTAINER(cached, struct sfs_table, cached);
    sfs_budget_note_freed(table->budget, cached->cost);
    free_table(table);
}

/* Takes the marks. */
static struct sfs_table *new_table(struct sfs_store *store, struct sfs_table_id id,
                                   struct sfs_merged_head *head, struct sfs_error *err)
{
    size_t size = sizeof(struct sfs_table) + head->member_count * sizeof(uint64_t);
    struct sfs_table *table = sfs_calloc(1, size, err);
    if (!table)
        return NULL;
    size += sfs_page_count(head->outline.frame_count) * sizeof(struct sfs_mark);
    *table =
        (struct sfs_table){{.key = key_of(id, OUTLINE), .cost = size, .destroy = destroy_table},
                           store,
                           store->options.budget,
                           id,
                           head->outline,
                           .partitions = head->partitions,
                           .member_count = head->member_count};
    head->outline.marks = NULL;
    memcpy(table->codec, head->codec, sizeof table->codec);
    for (size_t i = 0; i < head->member_count; i++)
        table->attempts[i] = head->members[i].attempt;
    return table;
}

static struct sfs_table *load_merged(struct sfs_store *store, struct sfs_table_id id,
                                     struct sfs_merged_head *head, const struct sfs_wait *wait,
                                     struct sfs_error *err)
{
    struct sfs_table *table;
    if (sfs_read_merged_head(id, head, &(bool){0}, wait, err) < 0 ||
        !(table = new_table(store, id, head, err)))
        return NULL;
    table->data = sfs_file_of_table(id);
    table->data_length = sfs_merged_file_length(head);
    table->member_bits = SFS_MEMBER_BITS;
    return table;
}

/* Describes the map in `head` as the one member of a merged file would be. */
static int read_side_head(struct sfs_table_id id, struct sfs_side_file *side,
                          struct sfs_merged_head *head, struct sfs_error *err)
{
    SFS_TRY(sfs_read_side_head(id, side, &head->outline, err));
    if (side->partitions <= MOST_PARTITIONS_TO_CHECK_INDEX)
        SFS_TRY(sfs_check_index(id.volume, side, err));
    if (side->layout == SFS_LAYOUT_JOINED && side->frame_count > 0)
        SFS_TRY(sfs_check_length(sfs_file_of_block(id.volume, side, 0), side->stored_bytes, err));
    if (!(head->members = sfs_calloc(1, sizeof *head->members, err)))
        return -1;
    *head->members =
        (struct sfs_member){side->attempt, side->frame_count, side->stored_bytes, side->digest};
    sfs_name_copy(head->members->name, side->name);
    head->member_count = 1;
    head->partitions = side->partitions;
    memcpy(head->codec, side->codec, sizeof head->codec);
    return 0;
}

static struct sfs_table *load_side(struct sfs_store *store, struct sfs_table_id id,
                                   struct sfs_merged_head *head, struct sfs_error *err)
{
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    struct sfs_table *table;
    if (read_side_head(id, &side, head, err) < 0 || !(table = new_table(store, id, head, err)))
        return NULL;
    table->data = sfs_file_of_block(id.volume, &side, 0);
    table->data_length = side.stored_bytes;
    if (!side.frames || sfs_page_count(side.frame_count) != 1)
        return table;
    if (!(table->only_page = new_page(table, 0, err))) {
        free_table(table);
        return NULL;
    }
    memcpy(table->only_page->frames, side.frames, side.frame_count * sizeof *side.frames);
    table->cached.cost += table->only_page->cached.cost;
    return table;
}

struct sfs_table *sfs_table_load(struct sfs_store *store, struct sfs_table_id id,
                                 struct sfs_member **members, const struct sfs_wait *wait,
                                 struct sfs_error *err)
{
    SFS_AUTO(sfs_merged_head_free) struct sfs_merged_head head = {0};
    struct sfs_table *table =
        id.generation ? load_merged(store, id, &head, wait, err) : load_side(store, id, &head, err);
    *members = table ? SFS_TAKE(head.members) : NULL;
    return table;
}

struct sfs_table *sfs_table_get(struct sfs_store *store, struct sfs_table_id id,
                                const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_cached *cached = sfs_cache_find(store->options.memory, key_of(id, OUTLINE));
    if (cached)
        return SFS_CONTAINER(cached, struct sfs_table, cached);
    SFS_AUTO_FREE struct sfs_member *members = NULL;
    struct sfs_table *table = sfs_table_load(store, id, &members, wait, err);
    if (!table)
        return NULL;
    cached = sfs_cache_insert(store->options.memory, &table->cached);
    return SFS_CONTAINER(cached, struct sfs_table, cached);
}

void sfs_table_release(struct sfs_table *table)
{
    if (table->cached.cache)
        sfs_cache_release(&table->cached);
    else
        free_table(table);
}

void sfs_table_forget(struct sfs_store *store, struct sfs_table_id id, size_t frame_count)
{
    sfs_cache_drop(store->options.memory, key_of(id, OUTLINE));
    for (size_t page = 0; page < sfs_page_count(frame_count); page++)
        sfs_cache_drop(store->options.memory, key_of(id, page));
}

size_t sfs_table_member(const struct sfs_table *table, uint64_t attempt)
{
    size_t member = 0;
    while (member < table->member_count && table->attempts[member] != attempt)
        member++;
    return member;
}

int sfs_table_visit(const struct sfs_table *table, size_t member, sfs_frame_fn *visit,
                    void *context, const struct sfs_wait *wait, struct sfs_error *err)
{
    uint32_t mask = (1U << table->member_bits) - 1;
    int result = 0;
    for (size_t index = 0; result == 0 && index < sfs_page_count(table->outline.frame_count);
         index++) {
        struct sfs_page *page = sfs_table_page(table, index, wait, err);
        if (!page)
            return -1;
        for (size_t i = 0; result == 0 && i < page->count; i++) {
            if ((page->frames[i].partition & mask) != member)
                continue;
            struct sfs_frame frame = page->frames[i];
            frame.partition >>= table->member_bits;
            result = visit(context, &frame, err);
        }
        sfs_page_release(table, page);
    }
    return result;
}

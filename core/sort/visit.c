#include "sort/visit.h"

#include "sort/radix.h"

enum { LOOK_AHEAD = 12 };

static struct sfs_slice key_of_entry(const void *entry)
{
    return sfs_entry_key(entry);
}

static int visit_items(const struct sfs_item *items, size_t count, size_t lead,
                       struct sfs_visitor visitor, struct sfs_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count) {
            const char *ahead = (const char *)items[i + LOOK_AHEAD].thing - lead;
            __builtin_prefetch(ahead);
            __builtin_prefetch(ahead + 64);
            __builtin_prefetch(ahead + 128); /* entries are not aligned to cache lines */
        }
        SFS_TRY(visitor.visit(visitor.context, items[i].thing, err));
    }
    return 0;
}

static int sort_and_visit(struct sfs_item *items, size_t count, size_t lead,
                          struct sfs_visitor visitor, struct sfs_error *err)
{
    struct sfs_item *spare = items + count;
    sfs_sort_by_partition(items, spare, count);
    for (size_t done = 0, sorted; done < count; done += sorted) {
        sorted = visitor.keyed
                     ? sfs_sort_next_by_key(items + done, spare, count - done, key_of_entry)
                     : count;
        SFS_TRY(visit_items(items + done, sorted, lead, visitor, err));
    }
    return 0;
}

static struct sfs_item *list_entries(struct sfs_item *item, struct sfs_slice bytes, size_t lead,
                                     size_t alignment)
{
    for (size_t at = 0; at < bytes.length; item++) {
        const struct sfs_entry *entry = (const void *)(bytes.bytes + at + lead);
        __builtin_prefetch(bytes.bytes + at + 1024);
        *item = (struct sfs_item){entry->partition, entry};
        at += (lead + sfs_entry_size(entry) + alignment - 1) & -alignment;
    }
    return item;
}

int sfs_visit_arena(const struct sfs_arena *arena, size_t count, size_t lead,
                    struct sfs_visitor visitor, struct sfs_error *err)
{
    if (count == 0)
        return 0;
    struct sfs_item *items = sfs_pages_alloc(arena->claim->budget, count * SFS_SORT_COST, err);
    if (!items)
        return -1;
    struct sfs_item *end = items;
    for (size_t i = 0; i < arena->count; i++)
        end = list_entries(end, (struct sfs_slice){arena->chunks[i].bytes, arena->chunks[i].used},
                           lead, 8);
    int result = sort_and_visit(items, count, lead, visitor, err);
    sfs_pages_free(arena->claim->budget, items, count * SFS_SORT_COST);
    return result;
}

static int visit_each_bin(struct sfs_bins *bins, struct sfs_item *items, struct sfs_visitor visitor,
                          struct sfs_error *err)
{
    for (struct sfs_bin *bin = bins->each; bin < bins->each + bins->count; bin++) {
        struct sfs_item *end = items;
        for (const struct sfs_page *page = sfs_bin_pages(bin); page; page = page->next)
            end = list_entries(end, sfs_slice_between(page->bytes, page->end), 0, 1);
        SFS_TRY(sort_and_visit(items, bin->count, 0, visitor, err));
    }
    return 0;
}

int sfs_visit_bins(struct sfs_bins *bins, struct sfs_visitor visitor, struct sfs_error *err)
{
    if (bins->most_things == 0)
        return 0;
    struct sfs_budget *budget = bins->arena.claim->budget;
    struct sfs_item *items = sfs_pages_alloc(budget, bins->most_things * SFS_SORT_COST, err);
    int result = items ? visit_each_bin(bins, items, visitor, err) : -1;
    sfs_pages_free(budget, items, bins->most_things * SFS_SORT_COST);
    return result;
}

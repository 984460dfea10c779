/* Visits entries by partition, then key, and otherwise in the order in which they were added. The
 * caller has claimed the sort's memory. */
#pragma once

#include "sort/bins.h"
#include "sort/entry.h"

struct sfs_visitor {
    int (*visit)(void *context, const struct sfs_entry *entry, struct sfs_error *err);
    void *context;
    bool keyed; /* whether entries have keys */
};

int sfs_visit_bins(struct sfs_bins *bins, struct sfs_visitor visitor, struct sfs_error *err);

/* The arena holds `count` allocations, each `lead` bytes of the caller's and then an entry. */
int sfs_visit_arena(const struct sfs_arena *arena, size_t count, size_t lead,
                    struct sfs_visitor visitor, struct sfs_error *err);

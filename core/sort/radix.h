/* Sorts the entries of an arena by partition, then key, and otherwise keeps their order. */
#pragma once

#include "sort/entry.h"

/* The sort's own memory for each entry. The caller claims it as entries are added. */
enum { SFS_SORT_COST = 32 };

typedef int sfs_sorted_fn(void *context, const struct sfs_entry *entry, struct sfs_error *err);

/* The arena holds `count` allocations, each `lead` bytes of the caller's and then an entry. */
int sfs_visit_sorted(const struct sfs_arena *arena, size_t count, size_t lead, sfs_sorted_fn *visit,
                     void *context, struct sfs_error *err);

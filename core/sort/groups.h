/* A hash table from keys to combiner states. Private to the sorter. Not thread-safe. */
#pragma once

#include "record/combiner.h"
#include "sort/entry.h"

struct sfs_groups;

/* Each group goes in `arena`, as its states and then an entry whose body is its label. */
struct sfs_groups *sfs_groups_new(const struct sfs_recipe *recipe, struct sfs_arena *arena,
                                  struct sfs_error *err);
void sfs_groups_free(struct sfs_groups *groups);

/* The bytes of states before each entry. */
size_t sfs_groups_lead(const struct sfs_groups *groups);
size_t sfs_groups_count(const struct sfs_groups *groups);

/* Grows the table to take another batch. 0 if the budget refuses and it is time to spill. */
int sfs_groups_make_room(struct sfs_groups *groups, struct sfs_error *err);
/* Folds in a batch that has partitions and keys. `combined` says that it holds saved states. */
int sfs_groups_add(struct sfs_groups *groups, struct sfs_batch *batch, bool combined,
                   struct sfs_error *err);

/* Frees the table, whose memory the sort of the groups then uses. */
void sfs_groups_drop_table(struct sfs_groups *groups);
/* The record of a group, with its results or else its saved states. It is valid until the next
 * call. */
int sfs_groups_print(struct sfs_groups *groups, const struct sfs_entry *entry, bool finished,
                     struct sfs_slice *record, struct sfs_error *err);
/* Forgets all groups; the caller clears the arena. */
void sfs_groups_clear(struct sfs_groups *groups);

/* Whether states have outgrown the budget. */
bool sfs_groups_over(const struct sfs_groups *groups);

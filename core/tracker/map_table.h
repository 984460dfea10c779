/* One shuffle's committed maps, packed to about 50 bytes each. A map that is read out borrows its
 * name until the table changes. Not thread-safe. */
#pragma once

#include "base/name_table.h"
#include "model/map.h"

bool sfs_map_table_find(const struct sfs_name_table *table, const char *name, struct sfs_map *map);
bool sfs_map_table_next(struct sfs_name_cursor *cursor, struct sfs_map *map);
int sfs_map_table_put(struct sfs_name_table *table, const struct sfs_map *map,
                      struct sfs_error *err);

/* What may name a shuffle or a map. Names never become paths in the store. */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>

enum { SFS_NAME_SIZE = NAME_MAX + 1 };
/* Room for the HOST:PORT of a node. */
enum { SFS_ADDRESS_SIZE = 280 };
enum { SFS_ZONE_SIZE = 64 };

/* `.*`, `_*`, `tmp_*` and `*.tmp`. */
bool sfs_is_draft_name(const char *name);

int sfs_check_file_name(const char *name, struct sfs_error *err);
int sfs_check_shuffle_name(const char *name, struct sfs_error *err);
/* A name that can commit: a file name, and not a draft's. */
int sfs_check_map_name(const char *name, struct sfs_error *err);

/* Copies a name, cutting it to fit. */
void sfs_name_copy(char to[SFS_NAME_SIZE], const char *from);

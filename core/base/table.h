/* uthash and utlist, set to survive a failed allocation. */
#pragma once

#include "base/hash.h"

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, result) ((result) = (unsigned)sfs_hash(key, length))
#include <uthash.h>
#include <utlist.h>

/* After a HASH_ADD through the handle `hh`: whether the item went in. */
#define SFS_HASH_ADDED(item) ((item)->hh.tbl != NULL)

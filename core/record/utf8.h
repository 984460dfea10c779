/* Names as people compare them, and whether bytes are UTF-8 at all. */
#pragma once

#include "base/bytes.h"

bool sfs_is_utf8(struct sfs_slice text);

/* A hash of a name in lower case, without outer spaces. Bytes that are not UTF-8 stay apart. */
uint64_t sfs_fold_name(struct sfs_slice name);

enum { SFS_BOM_LENGTH = 3 };

static inline bool sfs_starts_with_bom(struct sfs_slice text)
{
    return text.length >= SFS_BOM_LENGTH && memcmp(text.bytes, "\xef\xbb\xbf", SFS_BOM_LENGTH) == 0;
}

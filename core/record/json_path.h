/* Dotted paths into nested JSON objects. Text is as json_syntax.h needs it. */
#pragma once

#include "base/bytes.h"

enum { SFS_PATH_SIZE = 128 };

/* Finds `path` in a value: its member of that name, or else, for a member that the path names up
 * to a dot, the rest of the path within that. Gives the source of what it finds, or a NULL slice.
 */
struct sfs_slice sfs_json_find_path(struct sfs_slice value, const char *end, struct sfs_slice path);

/* The path in these lines that is most like `wanted`. Left as it is if they have no members. */
void sfs_json_nearest_path(struct sfs_slice lines, struct sfs_slice wanted,
                           char nearest[SFS_PATH_SIZE]);

/* Whether `path` goes on, after a dot, from the member `name`. */
static inline bool sfs_path_enters(struct sfs_slice path, struct sfs_slice name)
{
    return path.length > name.length && path.bytes[name.length] == '.' &&
           memcmp(path.bytes, name.bytes, name.length) == 0;
}

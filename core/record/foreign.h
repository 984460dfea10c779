/* Knows files that are not UTF-8 text by their first bytes, so that they are refused by name and
 * not cut into records of noise. */
#pragma once

#include "base/buffer.h"

enum { SFS_FOREIGN_BYTES = 512 }; /* the most that is looked at */

/* 1 if the map may be text, 0 if that takes more of its start, or EINVAL. `ended` says that there
 * is no more. The delimiter is the one control character that text may hold many of. */
int sfs_check_is_text(struct sfs_slice start, bool ended, char delimiter, struct sfs_error *err);

/* Adds its kind to the error, if the map starts as a known kind of file does. */
void sfs_name_foreign_file(struct sfs_slice start, struct sfs_error *err);

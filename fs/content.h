/* Blocks and partitions as read-only files.
 *
 * The kernel believes the size that LOOKUP gives, so a file's real inode only ever has its true
 * size. Where that is not at hand (a combined partition not computed yet, a peer that is slow)
 * LOOKUP gives a stand-in instead. `stat` on a stand-in finds the size; `open` finds it too and
 * answers ESTALE, at which the kernel looks the name up again. No byte is read through one. */
#pragma once

#include "tree.h"

/* Finds the real inode or a stand-in. */
int sfs_find_content(struct sfs_call *call, const struct sfs_content *content,
                     struct sfs_found *found);
/* The set that the content is member `first + 1` of. */
struct sfs_inode_key sfs_content_set(const struct sfs_content *content);

struct sfs_handle *sfs_open_content(struct sfs_call *call, const struct sfs_content *content);

/* Files that cannot be opened: what `reduce/` holds until the shuffle is complete, and what a
 * partition's folder holds if it cannot be listed. */
extern const struct sfs_kind sfs_kind_incomplete, sfs_kind_unreadable;

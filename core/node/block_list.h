/* Any list of blocks as one stream, for engines whose own driver knows which maps count.
 * docs/engines.md gives the request and the answer. Thread-safe once opened. */
#pragma once

#include "node/attempts.h"
#include "read/reader.h"

struct sfs_block_list;

/* R or FIRST-LAST, as in the names of blocks/MAP/. */
bool sfs_parse_block_range(struct sfs_slice text, uint64_t partitions, struct sfs_range *range);

/* Moves no block data. If a map is the cause of a failure, here or in a read, `culprit` gets its
 * name; it is empty if the cause lies elsewhere, as with the tracker or this node's memory. */
struct sfs_block_list *sfs_block_list_open(struct sfs_attempts *attempts,
                                           struct sfs_read_context *reading,
                                           struct sfs_shuffle *shuffle, struct sfs_slice request,
                                           char culprit[SFS_NAME_SIZE], const struct sfs_wait *wait,
                                           struct sfs_error *err);
/* Accepts NULL. */
void sfs_block_list_close(struct sfs_block_list *list);

/* Whether a read may have to wait for a peer. */
bool sfs_block_list_may_block(const struct sfs_block_list *list);
int sfs_block_list_read(struct sfs_block_list *list, struct sfs_read read,
                        char culprit[SFS_NAME_SIZE], struct sfs_error *err);

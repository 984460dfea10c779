/* Records that wait in a scratch file, in the order in which they came, until they can be
 * grouped. It holds one buffer at most, and after a flush none. Not thread-safe. */
#pragma once

#include "base/budget.h"
#include "record/batch.h"
#include "shufflefs_plugin.h"
#include "volume/scratch.h"

struct sfs_backlog {
    struct sfs_claim *claim;
    const struct shufflefs_codec *codec;
    struct sfs_scratch file;
    char *buffer;
    size_t buffered;
    uint64_t record_bytes; /* of all that has been added */
};

void sfs_backlog_init(struct sfs_backlog *backlog, struct sfs_claim *claim, bool compress,
                      struct sfs_scratch_space *scratch);
/* It is then empty. */
void sfs_backlog_clear(struct sfs_backlog *backlog);

/* The batch's partitions are set. */
int sfs_backlog_add(struct sfs_backlog *backlog, const struct sfs_batch *batch,
                    struct sfs_error *err);
/* For records that have no partitions yet. Neighbours are replayed as one record, of partition 0.
 */
int sfs_backlog_add_unplaced(struct sfs_backlog *backlog, const struct sfs_batch *batch,
                             struct sfs_error *err);
int sfs_backlog_flush(struct sfs_backlog *backlog, struct sfs_error *err);

/* A record may come in several parts, of which only the first `starts_record`. */
typedef int sfs_record_part_fn(void *context, uint32_t partition, struct sfs_slice bytes,
                               bool starts_record, struct sfs_error *err);
/* After a flush. */
int sfs_backlog_replay(struct sfs_backlog *backlog, sfs_record_part_fn *visit, void *context,
                       struct sfs_error *err);

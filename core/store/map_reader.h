/* Reads all of one map's stored frames in order, past the caches, and checks each against its hash.
 * Nothing is marked as damaged here. Not thread-safe. */
#pragma once

#include "store/damage.h"
#include "store/spans.h"
#include "store/tables.h"

/* Set the first three fields, and zero the rest. */
struct sfs_map_reader {
    struct sfs_store *store;
    uint64_t attempt;
    const struct sfs_wait *wait;
    struct sfs_table *table;
    size_t index; /* among the table's members */
    struct sfs_member member;
    bool frames_have_failed;
};

#define SFS_AUTO_MAP_READER SFS_AUTO(sfs_map_reader_close)

int sfs_map_reader_open(struct sfs_map_reader *reader, struct sfs_table_id id,
                        struct sfs_error *err);
void sfs_map_reader_close(struct sfs_map_reader *reader);

/* Visits the frames without their bytes. */
int sfs_map_reader_list(struct sfs_map_reader *reader, sfs_frame_fn *visit, void *context,
                        struct sfs_error *err);
/* Each span is one frame, with its bytes at `out`. */
typedef int sfs_spans_fn(void *context, const struct sfs_span *spans, size_t count,
                         struct sfs_error *err);
int sfs_map_reader_pour(struct sfs_map_reader *reader, sfs_spans_fn *take, void *context,
                        struct sfs_error *err);

/* Where the last failure to read lay. */
static inline enum sfs_fault sfs_map_reader_fault(const struct sfs_map_reader *reader)
{
    return reader->frames_have_failed ? SFS_FAULT_IN_FRAMES : SFS_FAULT_IN_TABLE;
}

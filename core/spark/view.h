/* The shuffles of an unmodified Spark application, read from its own files while it runs or
 * afterwards. Nothing below the directory is ever written. Thread-safe. */
#pragma once

#include "base/budget.h"
#include "read/reader.h"
#include "spark/catalog.h"

struct sfs_spark_view;

/* Borrows the scratch space, the budget and the absolute path. */
struct sfs_spark_view *sfs_spark_view_new(struct sfs_scratch_space *scratch,
                                          struct sfs_budget *budget, const char *directory,
                                          struct sfs_error *err);
/* Every file must have been closed. Accepts NULL. */
void sfs_spark_view_free(struct sfs_spark_view *view);

/* A damaged map has version 0. */
typedef int sfs_spark_map_fn(void *context, uint64_t map, uint64_t version, struct sfs_error *err);

/* A listing is as of now, and so is ENOENT. What Spark removes may be found a moment longer. */
int sfs_spark_list_shuffles(struct sfs_spark_view *view, struct sfs_spark_ids *ids,
                            struct sfs_error *err);
int sfs_spark_list_maps(struct sfs_spark_view *view, uint64_t shuffle, sfs_spark_map_fn *visit,
                        void *context, struct sfs_error *err);
int sfs_spark_find_shuffle(struct sfs_spark_view *view, uint64_t shuffle, struct sfs_error *err);

/* Appends JSON in the form of JOB/status. It measures every block that is not measured yet. */
int sfs_spark_report(struct sfs_spark_view *view, uint64_t shuffle, struct sfs_buffer *out,
                     const struct sfs_wait *wait, struct sfs_error *err);

struct sfs_spark_map_facts {
    uint64_t version; /* equal versions have equal blocks */
    uint32_t partitions;
};

int sfs_spark_examine_map(struct sfs_spark_view *view, struct sfs_spark_map_id id,
                          struct sfs_spark_map_facts *facts, struct sfs_error *err);

/* With one of these, a map that is gone or has another version by now is ESTALE. */
struct sfs_spark_block_id {
    struct sfs_spark_map_id map;
    uint64_t version;
    uint32_t partition;
};

/* Keeps succeeding while the block is open. */
int sfs_spark_examine_block(struct sfs_spark_view *view, struct sfs_spark_block_id id,
                            uint64_t *size, uint64_t *time_ns, const struct sfs_wait *wait,
                            struct sfs_error *err);

/* An open block. A checksum file covers whole blocks, a zstd frame cannot be entered midway, and
 * a damaged LZ4 length would shift all that follows. So opening decodes and checks the whole block
 * into a scratch file, which also outlasts Spark's removal of its own. */
struct sfs_spark_file;

struct sfs_spark_file *sfs_spark_file_open(struct sfs_spark_view *view,
                                           struct sfs_spark_block_id id,
                                           const struct sfs_wait *wait, struct sfs_error *err);
int sfs_spark_file_read(struct sfs_spark_file *file, struct sfs_read read, struct sfs_error *err);
void sfs_spark_file_close(struct sfs_spark_file *file);

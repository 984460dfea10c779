/* Reading the store. A failure that proves an output damaged marks it so. Thread-safe. */
#pragma once

#include "store/files.h"

extern const struct sfs_block_source sfs_local_blocks;

/* A side file, loaded and checked against its index. Release it with sfs_table_release. */
struct sfs_table {
    struct sfs_cached cached;
    struct sfs_budget *budget;
    struct sfs_stripe *stripe; /* only in a map of many small blocks */
    struct sfs_side_file side;
};

/* ESTALE if the store does not hold that attempt. */
struct sfs_table *sfs_table_get(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                                struct sfs_error *err);
void sfs_table_release(struct sfs_table *table);
SFS_DEFINE_SCOPED(sfs_table, sfs_table_release)
#define SFS_AUTO_TABLE SFS_AUTO(sfs_table_release_scoped)

/* The frames that a piece touches. EINVAL if it reaches past its block. */
int sfs_table_cover(const struct sfs_table *table, const struct sfs_piece *piece, size_t *first,
                    size_t *end, struct sfs_error *err);

/* Reads stored bytes, unverified, starting `skipped` bytes into a frame. */
int sfs_table_read_stored(struct sfs_store *store, const struct sfs_table *table, size_t frame,
                          size_t skipped, char *out, size_t length, struct sfs_error *err);
/* Checks these frames against their checksums. */
int sfs_table_verify(struct sfs_store *store, const struct sfs_table *table, size_t first,
                     size_t end, struct sfs_error *err);

/* Checks every byte of an output, and marks it damaged (EIO) or sound. ESTALE if the store does
 * not hold it. */
int sfs_store_verify(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                     struct sfs_error *err);

/* Puts the part of a frame that a piece asks for into its `out`. `spare` holds a decoded frame. */
int sfs_piece_fill(const struct sfs_piece *piece, const struct shufflefs_codec *codec,
                   const struct sfs_frame *frame, const char *stored, char *spare,
                   struct sfs_error *err);

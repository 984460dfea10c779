/* Reading the store. A failure that proves an output damaged marks it so. Thread-safe. */
#pragma once

#include "codec/frame.h"
#include "store/handle.h"

extern const struct sfs_block_source sfs_local_blocks;

/* As a block source does: on the store's own outputs, or with a bucket on the objects there. */
int sfs_blocks_run(struct sfs_store *store, struct sfs_volume *bucket,
                   enum sfs_block_operation operation, struct sfs_block_request *request,
                   struct sfs_error *err);

/* Checks the frames that the pieces touch against their checksums, and fills nothing. */
int sfs_store_check_pieces(struct sfs_store *store, struct sfs_block_request *request,
                           struct sfs_error *err);

/* Where in the piece's `out` a frame's stored bytes can be put as they are, or NULL. */
char *sfs_piece_place(const struct sfs_piece *piece, const struct shufflefs_codec *codec,
                      const struct sfs_frame *frame);
/* Puts the part of a frame that a piece asks for into its `out`. `spare` holds a decoded frame. */
int sfs_piece_fill(const struct sfs_piece *piece, const struct shufflefs_codec *codec,
                   const struct sfs_frame *frame, const char *stored, char *spare,
                   struct sfs_error *err);

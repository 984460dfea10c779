/* Cuts blocks into frames and encodes them on worker threads. Encoded frames go to the sink in
 * the order of their bytes, on the thread that calls the encoder. Not thread-safe. */
#pragma once

#include "base/budget.h"
#include "base/pool.h"
#include "codec/codec.h"
#include "codec/digest.h"
#include "codec/frame.h"

enum { SFS_ENCODER_BATCH_FRAMES = 256 }; /* the most that a sink is given at once */

/* The frames' stored bytes lie one after another at `stored`; their stored_offset is not set. */
typedef int sfs_frames_fn(void *context, const struct sfs_frame *frames, size_t count,
                          const char *stored, struct sfs_error *err);

struct sfs_encoder_options {
    const struct shufflefs_codec *codec;
    struct sfs_claim *claim;
    struct sfs_pool *workers; /* NULL encodes on the caller's thread */
    bool digest;
    sfs_frames_fn *sink;
    void *context;
};

struct sfs_encoder;

struct sfs_encoder *sfs_encoder_new(const struct sfs_encoder_options *options,
                                    struct sfs_error *err);
/* Drops what is not flushed. Accepts NULL. */
void sfs_encoder_free(struct sfs_encoder *encoder);

/* Appends bytes in which `records` records start. A change of partition starts its block. */
int sfs_encoder_append(struct sfs_encoder *encoder, uint32_t partition, struct sfs_slice bytes,
                       uint32_t records, struct sfs_error *err);
/* Ends the current frame; the next bytes continue that block at `offset`. */
void sfs_encoder_seek(struct sfs_encoder *encoder, uint32_t partition, uint64_t offset);

/* Hands everything to the sink and frees the buffers. The encoder can go on afterwards. */
int sfs_encoder_flush(struct sfs_encoder *encoder, struct sfs_error *err);
/* Of what the sink has been given. */
struct sfs_digest sfs_encoder_digest(const struct sfs_encoder *encoder);

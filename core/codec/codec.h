/* Codecs turn one frame into stored bytes and back. Their functions are thread-safe. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "shufflefs_plugin.h"

/* The most decoded bytes in a frame, and the most that any codec may store for one. */
#define SFS_FRAME_SIZE (64 * SFS_KIB)
#define SFS_MAX_STORED_FRAME (2 * SFS_FRAME_SIZE + SFS_KIB)

extern const struct shufflefs_codec sfs_codec_none, sfs_codec_lz4, sfs_codec_zstd;

/* Built in or from a plug-in; EINVAL if there is none. */
const struct shufflefs_codec *sfs_codec_find(const char *name, struct sfs_error *err);

/* Checks stored bytes against their XXH3 and decodes them; EIO if they are damaged. */
int sfs_frame_decode(const struct shufflefs_codec *codec, struct sfs_slice stored, uint64_t hash,
                     char *raw, size_t raw_length, struct sfs_error *err);

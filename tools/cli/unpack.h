/* Reads the content of a file, which may be compressed, or the only file in an archive. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

struct sfs_unpacker;

/* Borrows the descriptor. Binary records can look like an archive, so unless `is_text`, only the
 * compressions with a sure signature are undone. */
struct sfs_unpacker *sfs_unpacker_new(int fd, bool is_text, struct sfs_error *err);
/* Accepts NULL. */
void sfs_unpacker_free(struct sfs_unpacker *unpacker);

/* Whether the content is other than the file's bytes. */
bool sfs_unpacker_unpacks(const struct sfs_unpacker *unpacker);

/* Gives the next bytes, valid until the next call. Returns 1, or 0 at the end, which is reached
 * only if the whole file is sound. */
int sfs_unpacker_read(struct sfs_unpacker *unpacker, struct sfs_slice *piece,
                      struct sfs_error *err);

/* Reads a file, and inflates it if it is gzip. libarchive could, but it checks neither the CRC nor
 * the length, and ignores a damaged member and all after it. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

struct sfs_gunzip;

/* Borrows the descriptor, and reads it from where it stands. */
struct sfs_gunzip *sfs_gunzip_new(int fd, struct sfs_error *err);
/* Accepts NULL. */
void sfs_gunzip_free(struct sfs_gunzip *gunzip);

bool sfs_gunzip_inflates(const struct sfs_gunzip *gunzip);

/* Returns the length of the next bytes, which are valid until the next call; 0 at the end. */
ssize_t sfs_gunzip_read(struct sfs_gunzip *gunzip, const void **bytes, struct sfs_error *err);

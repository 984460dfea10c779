/* The encoding of log records, side-file headers and peer messages: LEB128 numbers and
 * length-prefixed byte strings. */
#pragma once

#include "base/buffer.h"

#include <limits.h>

/* Reading past the end, or a value out of range, gives zeros and sets `failed`. */
struct sfs_cursor {
    struct sfs_slice rest;
    bool failed;
};

void sfs_put_number(struct sfs_buffer *out, uint64_t number);
void sfs_put_bytes(struct sfs_buffer *out, struct sfs_slice bytes);
void sfs_put_text(struct sfs_buffer *out, const char *text);

uint64_t sfs_get_number(struct sfs_cursor *in);
uint64_t sfs_get_at_most(struct sfs_cursor *in, uint64_t limit);
/* A count of items that follow; each takes at least a byte, which bounds what it can claim. */
size_t sfs_get_count(struct sfs_cursor *in);
struct sfs_slice sfs_get_bytes(struct sfs_cursor *in);
/* Copies a string that must fit `size` with its terminator and hold no NUL. */
void sfs_get_text(struct sfs_cursor *in, char *text, size_t size);

/* EPROTO, naming `what`, if the cursor failed. */
int sfs_cursor_check(const struct sfs_cursor *in, const char *what, struct sfs_error *err);

enum { SFS_CHECKSUM_SIZE = 8 };

/* Appends the XXH3 of everything from `start` on. */
void sfs_checksum_append(struct sfs_buffer *out, size_t start);
/* Verifies and removes such a checksum. */
bool sfs_checksum_strip(struct sfs_slice *message);

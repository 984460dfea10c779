/* The JSON of a `status` file: an object that ends with the member `partitions`. That list can
 * have a million entries, so it is printed as it is read. Not thread-safe. */
#pragma once

#include "model/sizes.h"

/* Set the first three, which are borrowed, and zero the rest. */
struct sfs_status_text {
    struct sfs_slice head; /* the object, without its closing brace */
    struct sfs_slice sizes;
    uint32_t partitions;

    /* Where the last read ended, so that the next need not start over. */
    uint64_t offset;
    uint32_t partition;
    struct sfs_size_reader reader;
};

uint64_t sfs_status_text_length(const struct sfs_status_text *text);
/* Appends that part of it, or as much as there is. */
void sfs_status_text_read(struct sfs_status_text *text, uint64_t offset, size_t length,
                          struct sfs_buffer *out);

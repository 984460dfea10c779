/* Reading the store's files through a bounded cache of descriptors. Thread-safe. */
#pragma once

#include "store/handle.h"
#include "store/paths.h"

/* Call it once the file has been deleted, or its descriptor would keep the space. */
void sfs_store_close_file(struct sfs_store *store, struct sfs_stored_file file);

/* Bytes of a file, and where they are wanted. */
struct sfs_span {
    struct sfs_stored_file file;
    uint64_t offset;
    size_t length;
    char *out;
    size_t piece; /* for the caller's own use */
};

int sfs_span_read(struct sfs_store *store, struct sfs_span span, const struct sfs_wait *wait,
                  struct sfs_error *err);

enum { SFS_MOST_SPANS = 128 };

/* Spans that adjoin in a file take one system call or request, which costs far more than a small
 * block's bytes. It reorders them, and after a failure the one that could not be read is the first.
 */
int sfs_spans_read(struct sfs_store *store, struct sfs_span *spans, size_t count,
                   const struct sfs_wait *wait, struct sfs_error *err);

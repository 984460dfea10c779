/* Reads a planned file at any offset, and ahead of sequential callers unless it is a bundled
 * one. Thread-safe. */
#pragma once

#include "read/plan.h"

#include <sys/uio.h>

/* The most that one read may ask for. */
#define SFS_LONGEST_READ (4 * SFS_MIB)
#define SFS_LONGEST_BUNDLED_READ SFS_MIB

/* Receives all the bytes of a read at once. They are valid only during the call. */
typedef int sfs_deliver_fn(void *context, const struct iovec *parts, int count,
                           struct sfs_error *err);

struct sfs_read {
    uint64_t offset;
    size_t length; /* cut at the end of the file, and never anywhere else */
    const struct sfs_wait *wait;
    sfs_deliver_fn *deliver;
    void *context;
};

struct sfs_reader;

/* Takes the plan's content, also on failure. Readers with one `file_id` share what they fetch. */
struct sfs_reader *sfs_reader_new(struct sfs_locator *locator, const struct shufflefs_codec *codec,
                                  struct sfs_plan *plan, uint64_t file_id, struct sfs_error *err);
/* Accepts NULL. */
void sfs_reader_free(struct sfs_reader *reader);

const struct sfs_plan *sfs_reader_plan(const struct sfs_reader *reader);
int sfs_reader_read(struct sfs_reader *reader, struct sfs_read read, struct sfs_error *err);

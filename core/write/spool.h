/* Frames that wait for the end of a map to be joined in partition order. They stay in memory
 * while the budget allows, which saves a copy through a file. Not thread-safe. */
#pragma once

#include "base/arena.h"
#include "store/output.h"
#include "volume/scratch.h"

struct sfs_spool {
    struct sfs_arena memory;
    struct sfs_scratch file;
    struct sfs_spooled *frames;
    size_t count, capacity;
    size_t in_file; /* the first this many, as of the last eviction */
    bool overflows; /* memory is full and stays so, and later frames go straight to the file */
};

void sfs_spool_init(struct sfs_spool *spool, struct sfs_claim *claim,
                    struct sfs_scratch_space *scratch);
void sfs_spool_free(struct sfs_spool *spool);

int sfs_spool_add(struct sfs_spool *spool, const struct sfs_frame *frames, size_t count,
                  const char *stored, struct sfs_error *err);
/* Moves what is in memory to the file. */
int sfs_spool_evict(struct sfs_spool *spool, struct sfs_error *err);
int sfs_spool_join(struct sfs_spool *spool, struct sfs_output *output, struct sfs_error *err);

/* A draft's records die with the daemon. A mark in the store says that there were some, so that
 * after a restart `>>` does not carry on with a draft that lacks its beginning. Thread-safe. */
#pragma once

#include "volume/disks.h"

struct sfs_draft_mark {
    uint64_t shuffle, attempt;
    const char *name;
    bool is_folder;
};

/* Makes or replaces the attempt's mark. It outlasts a power cut after sfs_draft_marks_sync. */
int sfs_draft_mark_set(struct sfs_disks *disks, struct sfs_draft_mark mark, struct sfs_error *err);
void sfs_draft_mark_remove(struct sfs_disks *disks, uint64_t shuffle, uint64_t attempt);
int sfs_draft_marks_sync(struct sfs_disks *disks, struct sfs_error *err);

typedef int sfs_draft_mark_fn(void *context, struct sfs_draft_mark mark, struct sfs_error *err);
int sfs_draft_marks_list(const struct sfs_disks *disks, sfs_draft_mark_fn *visit, void *context,
                         struct sfs_error *err);

/* Tells the tracker which copies are damaged or sound again, many to a request. Not thread-safe. */
#pragma once

#include "node/link.h"

/* Set the first four fields, and zero the rest. */
struct sfs_copy_report {
    struct sfs_runtime *runtime;
    struct sfs_link *link;
    const struct sfs_wait *wait;
    bool is_of_objects; /* and not of this node's own copies */
    uint64_t shuffle;
    Sfs__ReportCopies copies;
    struct sfs_region region;
};

int sfs_copy_report_add(struct sfs_copy_report *report, uint64_t shuffle, uint64_t attempt,
                        enum sfs_health health, struct sfs_error *err);
/* Reads an object's head, and returns whether that is there and sound. If not, it is added. */
int sfs_copy_report_check_object(struct sfs_copy_report *report, uint64_t shuffle, uint64_t object,
                                 struct sfs_error *err);
/* Sends what is left. */
int sfs_copy_report_send(struct sfs_copy_report *report, struct sfs_error *err);
void sfs_copy_report_free(struct sfs_copy_report *report);

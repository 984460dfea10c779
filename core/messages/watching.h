/* What nodes, the tracker and the command must agree on about watching.proto. */
#pragma once

#include "messages/messages.h"

enum {
    SFS_STALLED_MS = 10000,  /* a task that has taken no input for so long is pointed out */
    SFS_LEAST_ROOM = 1 << 20 /* a disk with less counts as full */
};

static inline bool sfs_disk_vitals_are_full(const Sfs__Vitals__Disk *disk)
{
    return disk->state == 0 && disk->free < SFS_LEAST_ROOM;
}

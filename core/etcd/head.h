/* The key `head`, which says whose state is stored, and in which keys. */
#pragma once

#include "etcd/client.h"

#define SFS_HEAD_KEY "head"

struct sfs_head {
    uint64_t cluster; /* its id; 0 if there is no head, and so no cluster */
    uint64_t snapshot_first, snapshot_end, log_first;
    uint64_t log_skip; /* so many bytes of the log's first batch are in the snapshot too */
    int64_t revision;  /* at which etcd stored it */
};

int sfs_head_read(struct sfs_etcd *etcd, struct sfs_head *head, const struct sfs_wait *wait,
                  struct sfs_error *err);
int sfs_head_encode(const struct sfs_head *head, struct sfs_buffer *out, struct sfs_error *err);

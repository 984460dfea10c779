/* A draft of the command's own. The daemon fails it if the command dies. */
#pragma once

#include "client.h"

struct sfs_own_draft {
    struct sfs_client client;
    int fd;
    const char *map;
};

#define SFS_NO_DRAFT ((struct sfs_own_draft){SFS_NO_CLIENT, -1})

void sfs_own_draft_close(struct sfs_own_draft *draft);

/* 1 if `if_missing` and the map is there already, so that nothing is open. */
int sfs_own_draft_open(struct sfs_own_draft *draft, const char *job, const char *map,
                       bool if_missing, struct sfs_error *err);
int sfs_own_draft_commit(struct sfs_own_draft *draft, struct sfs_error *err);
/* Lists the map as failed because of *err, and returns -1. If the draft had failed by itself,
 * *err becomes that failure. */
int sfs_own_draft_fail(struct sfs_own_draft *draft, struct sfs_error *err);

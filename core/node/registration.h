/* What a node tells the tracker about its attempts. Thread-safe. */
#pragma once

#include "node/catalog.h"
#include "write/writer.h"

/* How a request fared, beyond its errno. */
struct sfs_verdict {
    bool answered; /* otherwise the outcome is unknown */
    bool was_resent;
    Sfs__RefusalKind refusal;
    bool counts; /* after a commit: this attempt's files are the map's */
};

/* Takes into account the closes of that map that have returned on other nodes. */
int sfs_register_attempt(struct sfs_shuffle *shuffle, Sfs__Begin begin, struct sfs_verdict *verdict,
                         const struct sfs_wait *wait, struct sfs_error *err);
int sfs_register_closing(struct sfs_shuffle *shuffle, Sfs__Closing closing,
                         const struct sfs_wait *wait, struct sfs_error *err);

struct sfs_commit {
    const char *map;
    uint64_t attempt, spills;
    const struct sfs_written *written;
    bool settles;    /* a close of that map that has returned on another node comes first */
    uint64_t object; /* for tier=object */
};

int sfs_register_commit(struct sfs_shuffle *shuffle, struct sfs_commit commit,
                        struct sfs_verdict *verdict, const struct sfs_wait *wait,
                        struct sfs_error *err);
int sfs_register_end(struct sfs_shuffle *shuffle, Sfs__End end, const struct sfs_wait *wait,
                     struct sfs_error *err);
/* Of a map that has no open attempt. */
int sfs_register_failure(struct sfs_shuffle *shuffle, const char *map, const char *failure,
                         const struct sfs_wait *wait, struct sfs_error *err);
int sfs_register_settings_fixed(struct sfs_shuffle *shuffle, uint64_t version,
                                struct sfs_verdict *verdict, const struct sfs_wait *wait,
                                struct sfs_error *err);

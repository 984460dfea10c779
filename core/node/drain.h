/* Taking this node out of service. It is SERVING, DRAINING or DRAINED, and tells the tracker which
 * in each heartbeat. A mark in the store makes a drain outlast a restart. Thread-safe. */
#pragma once

#include "node/attempts.h"

/* What keeps the node from leaving. */
struct sfs_drain_progress {
    bool tracker_knows; /* that it is being drained */
    bool has_left;
    uint64_t copies, writers;
    uint64_t copies_wanted;    /* that it should have made, for a drain or a repair */
    struct sfs_error obstacle; /* its code is 0 if there is none */
};

struct sfs_drain {
    struct sfs_attempts *attempts;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t changes; /* of duty by an operator */
    struct sfs_drain_progress progress;
};

/* What the node was when a heartbeat was sent, which the answer is judged by. */
struct sfs_drain_moment {
    Sfs__Duty duty;
    uint64_t changes, writers;
};

void sfs_drain_init(struct sfs_drain *drain, struct sfs_attempts *attempts);

/* Each may be repeated. */
int sfs_drain_begin(struct sfs_drain *drain, struct sfs_error *err);
int sfs_drain_cancel(struct sfs_drain *drain, struct sfs_error *err);

struct sfs_drain_moment sfs_drain_before_heartbeat(struct sfs_drain *drain);
void sfs_drain_take_news(struct sfs_drain *drain, struct sfs_drain_moment sent,
                         const Sfs__News *news);
/* NULL withdraws it. */
void sfs_drain_note_obstacle(struct sfs_drain *drain, const struct sfs_error *obstacle);

/* Waits for the next news, at most this long. */
struct sfs_drain_progress sfs_drain_await_news(struct sfs_drain *drain, int64_t milliseconds);
void sfs_drain_wake(struct sfs_drain *drain);

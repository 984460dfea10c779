/* What only this node knows of a shuffle: whether it is in use here, and what last went wrong.
 * Thread-safe. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

struct sfs_local_error {
    uint64_t topic;        /* what was being done, so that doing it well withdraws the error */
    uint64_t maps_version; /* of the shuffle at that time */
    uint64_t time_ns;
    char message[sizeof((struct sfs_error *)0)->message];
};

/* Zero-initialise all but the lock. */
struct sfs_usage {
    atomic_uint users; /* open files and attempts, which hold off the ttl */
    atomic_bool touched;
    _Atomic uint64_t read_spills;
    pthread_mutex_t lock;
    struct sfs_local_error *error;
};

void sfs_usage_clear(struct sfs_usage *usage);

static inline void sfs_usage_touch(struct sfs_usage *usage)
{
    usage->touched = true;
}

static inline void sfs_usage_begin(struct sfs_usage *usage)
{
    usage->users++;
}

static inline void sfs_usage_end(struct sfs_usage *usage)
{
    sfs_usage_touch(usage);
    usage->users--;
}

/* Whether it has been in use since the last call. */
bool sfs_usage_take(struct sfs_usage *usage);

/* A topic is a file that is read, the name of a map or a draft, or one of these. */
#define SFS_TOPIC_BEGIN "/begin"
#define SFS_TOPIC_CONFIG "/config"
#define SFS_TOPIC_SEAL "/seal"
#define SFS_TOPIC_STATUS "/status"
uint64_t sfs_topic(const char *name);
/* Returns whether the message differs from the one before. */
bool sfs_usage_set_error(struct sfs_usage *usage, uint64_t topic, uint64_t maps_version,
                         const struct sfs_error *err);
void sfs_usage_withdraw_error(struct sfs_usage *usage, uint64_t topic);
/* False if there is none. */
bool sfs_usage_get_error(struct sfs_usage *usage, struct sfs_local_error *error);

#include "node/usage.h"

#include "base/hash.h"
#include "base/scope.h"
#include "base/wait.h"

#include <string.h>

void sfs_usage_clear(struct sfs_usage *usage)
{
    free(SFS_TAKE(usage->error));
}

bool sfs_usage_take(struct sfs_usage *usage)
{
    bool in_use = usage->users > 0;
    return atomic_exchange(&usage->touched, false) || in_use;
}

uint64_t sfs_topic(const char *name)
{
    return sfs_hash(name, strlen(name));
}

bool sfs_usage_set_error(struct sfs_usage *usage, uint64_t topic, uint64_t maps_version,
                         const struct sfs_error *err)
{
    SFS_LOCKED(&usage->lock);
    bool differs = !usage->error || strcmp(usage->error->message, err->message) != 0;
    /* Without memory, only `status` is the poorer. */
    if ((usage->error = usage->error ?: malloc(sizeof *usage->error))) {
        *usage->error = (struct sfs_local_error){topic, maps_version, sfs_wall_ns()};
        memcpy(usage->error->message, err->message, strlen(err->message));
    }
    return differs;
}

void sfs_usage_withdraw_error(struct sfs_usage *usage, uint64_t topic)
{
    SFS_LOCKED(&usage->lock);
    if (usage->error && usage->error->topic == topic)
        sfs_usage_clear(usage);
}

bool sfs_usage_get_error(struct sfs_usage *usage, struct sfs_local_error *error)
{
    SFS_LOCKED(&usage->lock);
    if (usage->error)
        *error = *usage->error;
    return usage->error != NULL;
}

#include "generic_options.h"

#include "base/scope.h"

#include <sys/mount.h>

static const struct {
    const char *sets, *clears;
    unsigned long flag;
} effective[] = {{"ro", "rw", MS_RDONLY},
                 {"noexec", "exec", MS_NOEXEC},
                 {"sync", "async", MS_SYNCHRONOUS},
                 {"dirsync", NULL, MS_DIRSYNC},
                 {"nodiratime", "diratime", MS_NODIRATIME},
                 {"lazytime", "nolazytime", MS_LAZYTIME},
                 {"nosymfollow", "symfollow", MS_NOSYMFOLLOW},
                 {"remount", NULL, MS_REMOUNT}};

/* Each also goes with "no" before it. There are no devices, set-id files or access times to apply
 * the first ones to, and the others are meant for mount(8). */
static const char *const idle[] = {"dev",  "suid", "atime",  "relatime", "strictatime", "iversion",
                                   "mand", "auto", "user",   "users",    "owner",       "group",
                                   "fail", "loud", "silent", "_netdev",  "defaults"};

/* A remount is given the last two, from the table of mounts. */
static const char *const idle_prefixes[] = {
    "x-", "X-", "comment=", "user=", "helper=", "uhelper=", "user_id=", "group_id="};

static bool starts_with(struct sfs_slice text, const char *prefix)
{
    return text.length >= strlen(prefix) && memcmp(text.bytes, prefix, strlen(prefix)) == 0;
}

bool sfs_generic_option_apply(struct sfs_slice option, unsigned long *flags)
{
    if (option.length == 0)
        return true;
    for (size_t i = 0; i < SFS_COUNT(effective); i++) {
        bool sets = sfs_slice_is(option, effective[i].sets);
        if (sets || sfs_slice_is(option, effective[i].clears)) {
            *flags = sets ? *flags | effective[i].flag : *flags & ~effective[i].flag;
            return true;
        }
    }
    for (size_t i = 0; i < SFS_COUNT(idle_prefixes); i++)
        if (starts_with(option, idle_prefixes[i]))
            return true;
    struct sfs_slice positive = sfs_slice_after(option, starts_with(option, "no") ? 2 : 0);
    for (size_t i = 0; i < SFS_COUNT(idle); i++)
        if (sfs_slice_is(positive, idle[i]))
            return true;
    return false;
}

#include "mounts.h"

#include "base/buffer.h"
#include "filesystem.h"

#include <libgen.h>
#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

char *sfs_resolve_mount_point(const char *path, struct sfs_error *err)
{
    char *resolved = realpath(path, NULL);
    if (resolved)
        return resolved;
    if (errno != ENOTCONN) {
        sfs_error_from_errno(err, "cannot use %s as a mount point", path);
        return NULL;
    }
    SFS_AUTO_FREE char *for_parent = strdup(path);
    SFS_AUTO_FREE char *for_name = strdup(path);
    SFS_AUTO_FREE char *parent =
        for_parent && for_name ? realpath(dirname(for_parent), NULL) : NULL;
    if (parent && asprintf(&resolved, "%s/%s", parent[1] ? parent : "", basename(for_name)) >= 0)
        return resolved;
    sfs_error_from_errno(err, "cannot resolve %s", path);
    return NULL;
}

int sfs_mount_state(const char *mount_point, enum sfs_mount_state *state, struct sfs_error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return SFS_FAIL_ERRNO(err, "cannot read the table of mounts");
    bool ours = false;
    for (const struct mntent *entry; (entry = getmntent(table));)
        if (strcmp(entry->mnt_dir, mount_point) == 0)
            ours = strcmp(entry->mnt_type, SFS_FILESYSTEM_TYPE) == 0; /* the last is on top */
    (void)endmntent(table);
    /* Unlike stat, this is never answered from the kernel's cache. */
    struct statvfs disk;
    bool dead =
        ours && statvfs(mount_point, &disk) < 0 && (errno == ENOTCONN || errno == ECONNABORTED);
    *state = dead ? SFS_STALE : ours ? SFS_MOUNTED : SFS_NOT_MOUNTED;
    return 0;
}

int sfs_detach(const char *mount_point, bool even_if_busy, struct sfs_error *err)
{
    if (geteuid() == 0)
        return umount2(mount_point, even_if_busy ? MNT_DETACH : 0) == 0
                   ? 0
                   : SFS_FAIL_ERRNO(err, "cannot unmount %s", mount_point);
    char *words[] = {"fusermount3", even_if_busy ? "-uz" : "-u", "--", (char *)mount_point, NULL};
    pid_t child;
    int status;
    if ((errno = posix_spawnp(&child, words[0], NULL, NULL, words, environ)) ||
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return SFS_FAIL_ERRNO(err, "cannot run fusermount3");
    return status == 0 ? 0 : SFS_FAIL(err, EBUSY, "fusermount3 could not unmount %s", mount_point);
}

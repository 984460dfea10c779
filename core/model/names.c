#include "model/names.h"

#include <stdio.h>
#include <string.h>

bool sfs_is_draft_name(const char *name)
{
    size_t length = strlen(name);
    return name[0] == '.' || name[0] == '_' || strncmp(name, "tmp_", 4) == 0 ||
           (length >= 4 && strcmp(name + length - 4, ".tmp") == 0);
}

int sfs_check_file_name(const char *name, struct sfs_error *err)
{
    if (strlen(name) > NAME_MAX)
        return SFS_FAIL(err, ENAMETOOLONG, "a name has at most %d bytes", NAME_MAX);
    if (!name[0] || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return SFS_FAIL(err, EINVAL, "'%s' is not a file name", name);
    return 0;
}

int sfs_check_shuffle_name(const char *name, struct sfs_error *err)
{
    SFS_TRY(sfs_check_file_name(name, err));
    if (strcmp(name, ".node") == 0 || strcmp(name, ".control") == 0)
        return SFS_FAIL(err, EINVAL, "the name '%s' is the mount's own", name);
    return 0;
}

int sfs_check_map_name(const char *name, struct sfs_error *err)
{
    SFS_TRY(sfs_check_file_name(name, err));
    if (sfs_is_draft_name(name))
        return SFS_FAIL(err, EINVAL,
                        "'%s' is a draft's name (.*, _*, tmp_* or *.tmp), and drafts never count",
                        name);
    return 0;
}

void sfs_name_copy(char to[SFS_NAME_SIZE], const char *from)
{
    (void)snprintf(to, SFS_NAME_SIZE, "%.*s", NAME_MAX, from);
}

#include "mount_helper.h"

#include "command.h"

enum { MOST_WORDS = 128 };

bool sfs_is_mount_helper_call(int count, char **words)
{
    return count == 5 && strcmp(words[3], "-o") == 0;
}

/* mount(8) and fstab add these. The mount is always nosuid, nodev and noatime. */
static bool is_generic(const char *option)
{
    static const char *const generic[] = {
        "rw",   "dev",   "nodev",  "suid",    "nosuid",   "exec",   "noexec",  "auto",     "noauto",
        "user", "users", "nouser", "_netdev", "defaults", "nofail", "noatime", "relatime", ""};
    for (size_t i = 0; i < SFS_COUNT(generic); i++)
        if (strcmp(generic[i], option) == 0)
            return true;
    return strncmp(option, "x-", 2) == 0 || strncmp(option, "user=", 5) == 0;
}

int sfs_run_mount_helper(char **words)
{
    SFS_AUTO_BUFFER struct sfs_buffer flags = {0};
    /* Any source but a path, such as "shufflefs" or "none", means the default store. */
    if (strchr(words[1], '/'))
        sfs_buffer_printf(&flags, "--store=%s%c", words[1], '\0');
    for (char *rest = words[4], *option; (option = strsep(&rest, ","));) {
        if (is_generic(option))
            continue;
        /* The commas of etcd=URL,URL have been taken for the end of an option. */
        if (strncmp(option, "http://", 7) == 0 || strncmp(option, "https://", 8) == 0) {
            sfs_buffer_printf(&flags, "--etcd=%s%c", option, '\0');
            continue;
        }
        for (char *letter = option; *letter && *letter != '='; letter++)
            if (*letter == '_')
                *letter = '-';
        sfs_buffer_printf(&flags, "--%s%c", option, '\0');
    }
    struct sfs_error err;
    if (sfs_buffer_check(&flags, &err) < 0)
        return sfs_complain(NULL, &err);
    char *translated[MOST_WORDS + 1] = {words[2]};
    int count = 1;
    for (size_t at = 0; at < flags.length; at += strlen(flags.bytes + at) + 1) {
        if (count == MOST_WORDS)
            return sfs_misuse(&(struct sfs_arguments){&sfs_mount_command},
                              "too many mount options");
        translated[count++] = flags.bytes + at;
    }
    return sfs_run_command(&sfs_mount_command, count, translated);
}

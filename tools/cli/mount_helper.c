#include "mount_helper.h"

#include "command.h"
#include "generic_options.h"

#include <stdio.h>

enum { MOST_WORDS = 128 };

bool sfs_is_mount_helper_call(int count, char **words)
{
    return count == 5 && strcmp(words[3], "-o") == 0;
}

/* `mount -a` knows what is mounted by its source, with links resolved. The store may be yet to be
 * made, so only the part that exists is resolved. */
static void put_source(const char *source, struct sfs_buffer *flags)
{
    char start[PATH_MAX], resolved[PATH_MAX];
    const char *end = source[0] == '/' ? source + strlen(source) : NULL;
    for (; end && end > source; end = memrchr(source, '/', (size_t)(end - source))) {
        (void)snprintf(start, sizeof start, "%.*s", (int)(end - source), source);
        if (realpath(start, resolved)) {
            sfs_buffer_printf(flags, "--source=%s%s%c", resolved, end, '\0');
            return;
        }
    }
    sfs_buffer_printf(flags, "--source=%s%c", source, '\0');
}

int sfs_run_mount_helper(char **words)
{
    SFS_AUTO_BUFFER struct sfs_buffer flags = {0};
    /* Any source but a path, such as "shufflefs" or "none", means the default store. */
    if (strchr(words[1], '/'))
        sfs_buffer_printf(&flags, "--store=%s%c", words[1], '\0');
    put_source(words[1], &flags);
    SFS_AUTO_BUFFER struct sfs_buffer generic = {0};
    for (char *rest = words[4], *option; (option = strsep(&rest, ","));) {
        if (sfs_generic_option_apply(sfs_slice_of(option), &(unsigned long){0})) {
            sfs_buffer_printf(&generic, "%s,", option);
            continue;
        }
        /* The commas of etcd=URL,URL have been taken for the end of an option. */
        if (strncmp(option, "http://", 7) == 0 || strncmp(option, "https://", 8) == 0) {
            sfs_buffer_printf(&flags, "--etcd=%s%c", option, '\0');
            continue;
        }
        for (char *letter = option; *letter && *letter != '='; letter++)
            if (*letter == '_')
                *letter = '-';
        /* mount(8) takes `private` for a kind of propagation. */
        sfs_buffer_printf(&flags, "--%s%c", strcmp(option, "private-shuffles") ? option : "private",
                          '\0');
    }
    sfs_buffer_printf(&flags, "--options=%.*s%c", (int)generic.length,
                      sfs_buffer_slice(&generic).bytes, '\0');
    struct sfs_error err;
    if (sfs_buffer_check(&flags, &err) < 0 || sfs_buffer_check(&generic, &err) < 0)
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

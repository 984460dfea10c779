#include "command.h"
#include "mount_helper.h"

#include <stdio.h>

static const struct sfs_command_line *const commands[] = {
    &sfs_job_command,   &sfs_mount_command,  &sfs_unmount_command, &sfs_create_command,
    &sfs_map_command,   &sfs_put_command,    &sfs_seal_command,    &sfs_wait_command,
    &sfs_cat_command,   &sfs_export_command, &sfs_rm_command,      &sfs_status_command,
    &sfs_drain_command, &sfs_reload_command, &sfs_check_command,   &sfs_task_command};

static void print_overview(FILE *stream)
{
    (void)fputs("Usage: shufflefs COMMAND [ARGUMENT]...\n\n"
                "Spark's shuffle as a filesystem: write records to JOB/map/, read JOB/reduce/.\n"
                "`run` does a whole job, and needs no mount.\n\n",
                stream);
    for (size_t i = 0; i < SFS_COUNT(commands); i++)
        (void)fprintf(stream, "  %-9s%.*s\n", commands[i]->name,
                      (int)strcspn(commands[i]->summary, "\n"), commands[i]->summary);
    (void)fputs("\nEach takes --help. JOB is a shuffle's path in the mount.\n"
                "Exit status: 0 done, 1 failed, 2 misused. --version prints the release.\n",
                stream);
}

static int dispatch(int count, char **words)
{
    const char *first = count > 1 ? words[1] : "";
    if (sfs_is_mount_helper_call(count, words))
        return sfs_run_mount_helper(words);
    for (size_t i = 0; i < SFS_COUNT(commands); i++)
        if (strcmp(commands[i]->name, first) == 0)
            return sfs_run_command(commands[i], count - 2, words + 2);
    if (strcmp(first, "--version") == 0) {
        sfs_print_line("shufflefs %s", SFS_VERSION);
        return SFS_EXIT_DONE;
    }
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
        print_overview(stdout);
        return SFS_EXIT_DONE;
    }
    if (count > 1)
        (void)fprintf(stderr, "shufflefs: unknown command '%s'\n\n", first);
    print_overview(stderr);
    return SFS_EXIT_MISUSED;
}

int main(int count, char **words)
{
    int status = dispatch(count, words);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    struct sfs_error err;
    sfs_error_from_errno(&err, "cannot write the output");
    return sfs_complain(NULL, &err);
}

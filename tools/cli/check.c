#include "command.h"

#include "node/check.h"

static void print_finding(void *context, const char *shuffle, const char *map, const char *problem)
{
    (void)context;
    sfs_print_line("damaged: shuffle %s, map %s: %s", shuffle, map, problem);
}

static void print_bad_disk(void *context, const char *path, const char *problem)
{
    (void)context;
    sfs_print_line("unreadable: disk %s: %s", path, problem);
}

static int run_check(const struct sfs_arguments *arguments)
{
    struct sfs_error err;
    SFS_AUTO(sfs_node_options_free) struct sfs_node_options options;
    sfs_node_options_init(&options);
    for (size_t i = 0; i < arguments->flag_count; i++)
        if (sfs_node_options_set(&options, "disk", arguments->flags[i].value, &err) < 0)
            return sfs_misuse(arguments, "%s", err.message);
    struct sfs_check check = {arguments->operands[0], options.disks, arguments->flag_count,
                              print_finding, print_bad_disk};
    if (sfs_check_store(&check, &err) < 0)
        return sfs_complain(NULL, &err);
    if (check.disks_read + check.bad_disks > 1)
        sfs_print_line("%zu disks, %zu unreadable", check.disks_read + check.bad_disks,
                       check.bad_disks);
    sfs_print_line("%zu maps, %zu damaged", check.maps, check.damaged);
    return check.damaged || check.bad_disks ? SFS_EXIT_FAILED : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_check_command = {
    .name = "check",
    .operands = "STORE [--disk DIR]...",
    .summary = "Verify a store that is not mounted, and name each damaged map.\nIt changes "
               "nothing, and fails if it finds damage.",
    .least_operands = 1,
    .most_operands = 1,
    .flags =
        (const struct sfs_option_help[]){
            {"disk", "DIR", "each further disk, if they are not where the last mount had them"},
            {0}},
    .run = run_check};

#include "command.h"

#include "node/check.h"

static void print_finding(void *context, const char *shuffle, const char *map, const char *problem)
{
    (void)context;
    sfs_print_line("damaged: shuffle %s, map %s: %s", shuffle, map, problem);
}

static int run_check(const struct sfs_arguments *arguments)
{
    struct sfs_error err;
    struct sfs_check check = {.path = arguments->operands[0], .on_damage = print_finding};
    if (sfs_check_store(&check, &err) < 0)
        return sfs_complain(NULL, &err);
    sfs_print_line("%zu maps, %zu damaged", check.maps, check.damaged);
    return check.damaged ? SFS_EXIT_FAILED : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_check_command = {
    .name = "check",
    .operands = "STORE",
    .summary = "Verify a store that is not mounted, and name each damaged map.\nIt changes "
               "nothing, and fails if it finds damage.",
    .least_operands = 1,
    .most_operands = 1,
    .run = run_check};

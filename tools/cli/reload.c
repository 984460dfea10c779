#include "client.h"
#include "command.h"

static int run_reload(const struct sfs_arguments *arguments)
{
    const char *mount_point = arguments->operands[0];
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    struct sfs_error err;
    if (sfs_client_open_mount(&client, mount_point, &err) < 0 ||
        sfs_client_ask(&client, (struct sfs_control_request){SFS_CONTROL_RELOAD}, &err) < 0)
        return sfs_complain(mount_point, &err);
    return SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_reload_command = {
    .name = "reload",
    .operands = "DIR",
    .summary = "Have a node read its secret, view token and certificates again.\nIf one of the "
               "files is bad, all of the old ones stay in force.",
    .least_operands = 1,
    .most_operands = 1,
    .run = run_reload};

#include "client.h"
#include "command.h"

#include "base/wait.h"

#include <stdio.h>

/* Progress is printed so often at most. */
enum { LINE_MS = 1000 };

static int ask(struct sfs_client *client, enum sfs_control_operation operation,
               struct sfs_error *err)
{
    return sfs_client_ask(client, (struct sfs_control_request){.operation = operation}, err);
}

/* It gives up once the same obstacle has stood for `patience_ms`. */
static int follow(struct sfs_client *client, int64_t patience_ms, struct sfs_error *err)
{
    struct sfs_error last = {0};
    int64_t printed_ms = 0, changed_ms = 0;
    for (bool is_printed = false; ask(client, SFS_CONTROL_AWAIT_DRAIN, err) < 0;) {
        if (err->code != EINPROGRESS && err->code != EAGAIN)
            return -1;
        int64_t now = sfs_now_ms();
        /* The reason may vary with the node that was tried last, but the counts come before it. */
        if (err->code != last.code ||
            strncmp(err->message, last.message, strcspn(err->message, ";")) != 0) {
            changed_ms = now;
            is_printed = false;
        }
        last = *err;
        if (err->code == EAGAIN && now - changed_ms >= patience_ms)
            return SFS_FAIL_WITHIN(err, "the drain is stuck, and goes on unless it is cancelled");
        if (!is_printed && now - printed_ms >= LINE_MS) {
            sfs_print_line("%s", err->message);
            (void)fflush(stdout);
            printed_ms = now;
            is_printed = true;
        }
    }
    sfs_print_line("the node has left the cluster, and may be destroyed");
    return 0;
}

static int run_drain(const struct sfs_arguments *arguments)
{
    const char *mount_point = arguments->operands[0],
               *timeout = sfs_flag_value(arguments, "timeout");
    uint64_t patience_ms = 60000;
    if (timeout &&
        (!sfs_parse_duration(sfs_slice_of(timeout), &patience_ms) || patience_ms > INT64_MAX))
        return sfs_misuse(arguments, "--timeout: '%s' is not a number of seconds", timeout);
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    struct sfs_error err;
    int result = sfs_client_open_mount(&client, mount_point, &err);
    if (result == 0 && sfs_flag_value(arguments, "cancel"))
        result = ask(&client, SFS_CONTROL_CANCEL_DRAIN, &err);
    else if (result == 0)
        result =
            ask(&client, SFS_CONTROL_DRAIN, &err) ?: follow(&client, (int64_t)patience_ms, &err);
    return result < 0 ? sfs_complain(mount_point, &err) : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_drain_command = {
    .name = "drain",
    .operands = "DIR [--cancel] [--timeout SECONDS]",
    .summary = "Move a node's maps to other nodes, so that it can be taken away.\nIt refuses new "
               "maps from then on, also after a restart. It is safe to interrupt and repeat.",
    .least_operands = 1,
    .most_operands = 1,
    .flags =
        (const struct sfs_option_help[]){
            {"cancel", NULL, "put the node back into service"},
            {"timeout", "SECONDS", "fail once it has been stuck for this long (default 60)"},
            {0}},
    .run = run_drain};

/* The commands that are one request to the daemon. */
#include "client.h"
#include "command.h"
#include "status.h"

static int ask(const char *job, struct sfs_control_request request, struct sfs_error *err)
{
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    return sfs_client_open(&client, job, err) ?: sfs_client_ask(&client, request, err);
}

static int run_simply(const struct sfs_arguments *arguments, enum sfs_control_operation operation)
{
    struct sfs_error err;
    const char *job = arguments->operands[0];
    return ask(job, (struct sfs_control_request){.operation = operation}, &err) < 0
               ? sfs_complain(job, &err)
               : SFS_EXIT_DONE;
}

static int run_seal(const struct sfs_arguments *arguments)
{
    return run_simply(arguments, SFS_CONTROL_SEAL);
}

static int run_rm(const struct sfs_arguments *arguments)
{
    return run_simply(arguments, SFS_CONTROL_REMOVE);
}

static int run_wait(const struct sfs_arguments *arguments)
{
    const char *job = arguments->operands[0], *timeout = sfs_flag_value(arguments, "timeout");
    struct sfs_control_request request = {.operation = SFS_CONTROL_WAIT,
                                          .timeout_ms = INT64_MAX / 2};
    if (timeout && !sfs_parse_duration(sfs_slice_of(timeout), &request.timeout_ms))
        return sfs_misuse(arguments, "--timeout: '%s' is not a number of seconds", timeout);
    struct sfs_error err;
    if (ask(job, request, &err) == 0)
        return SFS_EXIT_DONE;
    if (err.code == ETIMEDOUT)
        sfs_explain_time_out(job, &err);
    return sfs_complain(job, &err);
}

const struct sfs_command_line sfs_seal_command = {.name = "seal",
                                                  .operands = "JOB",
                                                  .summary = "Declare that no more maps will come.",
                                                  .least_operands = 1,
                                                  .most_operands = 1,
                                                  .run = run_seal};

const struct sfs_command_line sfs_rm_command = {
    .name = "rm",
    .operands = "JOB",
    .summary = "Remove a shuffle from every node, in one step.",
    .least_operands = 1,
    .most_operands = 1,
    .run = run_rm};

const struct sfs_command_line sfs_wait_command = {
    .name = "wait",
    .operands = "JOB [--timeout SECONDS]",
    .summary = "Wait until a shuffle is complete.\nA failed or lost map keeps it waiting, since "
               "the map may be written again.",
    .least_operands = 1,
    .most_operands = 1,
    .flags =
        (const struct sfs_option_help[]){
            {"timeout", "SECONDS", "fail after this long (default: never)"}, {0}},
    .run = run_wait};

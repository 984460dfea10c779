#include "command.h"
#include "draft.h"
#include "relay.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

static volatile sig_atomic_t child, ending_signal;

static void pass_on(int signal_number)
{
    ending_signal = signal_number;
    if (child > 0)
        (void)kill(child, signal_number);
}

static int spawn(char **words, int output_fd, struct sfs_error *err)
{
    static const int ending[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < SFS_COUNT(ending); i++)
        if (signal(ending[i], pass_on) == SIG_IGN)
            (void)signal(ending[i], SIG_IGN);
    posix_spawn_file_actions_t actions;
    pid_t started = 0;
    int code = posix_spawn_file_actions_init(&actions);
    if (code == 0) {
        code = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO)
                   ?: posix_spawnp(&started, words[0], &actions, NULL, words, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    child = started;
    if (started && ending_signal)
        pass_on(ending_signal);
    errno = code;
    return code ? SFS_FAIL_ERRNO(err, "cannot run %s", words[0]) : 0;
}

static int run_into(char **words, int output_fd, struct sfs_error *err)
{
    int status;
    SFS_AUTO(sfs_relay_close) struct sfs_relay relay = SFS_NO_RELAY;
    SFS_TRY(sfs_relay_open(&relay, err));
    SFS_TRY(spawn(words, relay.write_end, err));
    /* If this fails, the command's next write ends it. */
    int relayed = sfs_relay_run(&relay, child,
                                sfs_file_sink(&(struct sfs_named_fd){output_fd, "the map"}), err);
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return SFS_FAIL_ERRNO(err, "cannot wait for %s", words[0]);
    child = 0;
    SFS_TRY(relayed);
    /* A command that catches the signal and exits 0 has still not finished its work. */
    int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : ending_signal;
    if (signal_number)
        return SFS_FAIL(err, EIO, "%s was killed by signal %d (%s)", words[0], signal_number,
                        strsignal(signal_number));
    return status == 0
               ? 0
               : SFS_FAIL(err, EIO, "%s exited with status %d", words[0], WEXITSTATUS(status));
}

static int run_map(const struct sfs_arguments *arguments)
{
    const char *job = arguments->operands[0], *name = arguments->operands[1];
    struct sfs_error err;
    if (arguments->operands_before_dashes != 2)
        return sfs_misuse(arguments, "expected: map %s", arguments->command->operands);
    if (sfs_check_map_name(name, &err) < 0)
        return sfs_misuse(arguments, "%s", err.message);
    SFS_AUTO(sfs_own_draft_close) struct sfs_own_draft draft = SFS_NO_DRAFT;
    int result =
        sfs_own_draft_open(&draft, job, name, sfs_flag_value(arguments, "if-missing"), &err);
    if (result == 0)
        result = run_into(arguments->operands + 2, draft.fd, &err) < 0
                     ? sfs_own_draft_fail(&draft, &err)
                     : sfs_own_draft_commit(&draft, &err);
    if (result >= 0)
        return SFS_EXIT_DONE;
    sfs_error_prefix(&err, "map '%s'", name);
    return sfs_complain(job, &err);
}

const struct sfs_command_line sfs_map_command = {
    .name = "map",
    .operands = "JOB NAME [--if-missing] -- COMMAND [ARGUMENT]...",
    .summary = "Run a command, and commit its output as a map if it exits 0.",
    .least_operands = 3,
    .most_operands = SIZE_MAX,
    .flags =
        (const struct sfs_option_help[]){
            {"if-missing", NULL, "do nothing if the map has committed and is not lost"}, {0}},
    .run = run_map};

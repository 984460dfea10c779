#include "shell.h"

#include "children.h"
#include "relay.h"

#include "base/pool.h"

#include <ctype.h>
#include <poll.h>
#include <stdatomic.h>

/* It matters only if the command has left a pipe open in another process. */
enum { EXIT_CHECK_MS = 20 };

struct running {
    const struct sfs_shell_command *command;
    struct sfs_child child;
    struct sfs_relay input, output, errors;
    atomic_bool has_exited;
    bool input_is_unwanted, input_has_failed;
    struct sfs_error input_failure;
};

static void close_pipes(struct running *running)
{
    sfs_relay_close(&running->input);
    sfs_relay_close(&running->output);
    sfs_relay_close(&running->errors);
}

static void close_end(int *fd)
{
    sfs_scope_close(fd);
    *fd = -1;
}

static int write_input(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    struct running *running = context;
    struct pollfd pipe = {.fd = running->input.write_end, .events = POLLOUT};
    while (bytes.length > 0) {
        ssize_t written = write(pipe.fd, bytes.bytes, bytes.length);
        if (written >= 0) {
            bytes = sfs_slice_after(bytes, (size_t)written);
            continue;
        }
        running->input_is_unwanted = errno == EPIPE || (errno == EAGAIN && running->has_exited);
        if (running->input_is_unwanted || errno != EAGAIN ||
            TEMP_FAILURE_RETRY(poll(&pipe, 1, EXIT_CHECK_MS)) < 0)
            return SFS_FAIL_ERRNO(err, "cannot write to the command");
    }
    return 0;
}

static void *feed(void *context)
{
    struct running *running = context;
    running->input_has_failed =
        sfs_pour(running->command->input, (struct sfs_sink){write_input, running},
                 &running->input_failure) < 0 &&
        !running->input_is_unwanted;
    /* It must not take what it has got so far for the whole. */
    if (running->input_has_failed)
        sfs_child_kill(&running->child);
    close_end(&running->input.write_end);
    return NULL;
}

static void *pass_errors(void *context)
{
    struct running *running = context;
    struct sfs_error ignored; /* the pipe closes, so the command finds out */
    (void)sfs_relay_run(&running->errors, running->child.pid, running->command->errors, &ignored);
    return NULL;
}

static int start(struct running *running, struct sfs_error *err)
{
    const struct sfs_shell_command *command = running->command;
    SFS_AUTO_BUFFER struct sfs_buffer setting = {0};
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    SFS_AUTO_FREE char **environment = sfs_calloc(count + 2, sizeof(char *), err);
    if (!environment)
        return -1;
    if (command->variable) {
        sfs_buffer_printf(&setting, "%s=%s%c", command->variable, command->value, '\0');
        SFS_TRY(sfs_buffer_check(&setting, err));
        environment[kept++] = setting.bytes;
    }
    for (size_t i = 0; i < count; i++)
        if (!setting.bytes ||
            strncmp(environ[i], setting.bytes, strlen(command->variable) + 1) != 0)
            environment[kept++] = environ[i];
    char *words[] = {"bash", "-o", "pipefail", "-c", "--", (char *)command->script, NULL};
    int streams[] = {running->input.read_end, running->output.write_end, running->errors.write_end};
    return sfs_child_start(&running->child, words, environment, streams, err);
}

/* Returns when the command has exited and, as in a pipeline, nothing can add to its output. */
static int tend(struct running *running, struct sfs_sink output, struct sfs_error *err)
{
    void *(*const chores[])(void *) = {pass_errors, feed};
    pthread_t threads[SFS_COUNT(chores)];
    size_t started = 0;
    while (started < SFS_COUNT(chores) &&
           sfs_thread_start(&threads[started], chores[started], running, err) == 0)
        started++;
    int result = started < SFS_COUNT(chores) ? -1 : sfs_relay_run(&running->output, 0, output, err);
    if (result < 0)
        sfs_child_kill(&running->child);
    sfs_child_await(&running->child);
    running->has_exited = true;
    while (started > 0)
        pthread_join(threads[--started], NULL);
    if (result == 0 && running->input_has_failed)
        *err = running->input_failure;
    return running->input_has_failed ? -1 : result;
}

int sfs_shell_run(const struct sfs_shell_command *command, struct sfs_sink output,
                  struct sfs_error *err)
{
    SFS_AUTO(close_pipes)
    struct running running = {command, .input = SFS_NO_RELAY, .output = SFS_NO_RELAY,
                              .errors = SFS_NO_RELAY};
    SFS_TRY(sfs_relay_open(&running.input, err));
    SFS_TRY(sfs_relay_open(&running.output, err));
    SFS_TRY(sfs_relay_open(&running.errors, err));
    if (fcntl(running.input.write_end, F_SETFL, O_NONBLOCK) < 0)
        return SFS_FAIL_ERRNO(err, "cannot make a pipe");
    SFS_TRY(start(&running, err));
    close_end(&running.input.read_end);
    int result = tend(&running, output, err);
    struct sfs_error later;
    return sfs_child_reap(&running.child, result < 0 ? &later : err) ?: result;
}

void sfs_shell_fill_braces(const char *script, const char *variable, struct sfs_buffer *out)
{
    /* Bit 0: within double quotes. The others: the same, outside each open parenthesis. */
    uint64_t doubly_quoted = 0;
    for (const char *at = script; *at; at++) {
        const char *first = at;
        bool is_bare = !(doubly_quoted & 1),
             starts_word = at == script || isspace((unsigned char)at[-1]);
        if (at[0] == '{' && at[1] == '}') {
            /* This form is one word both within double quotes and outside them. */
            sfs_buffer_printf(out, "${%s+\"$%s\"}", variable, variable);
            at++;
            continue;
        }
        if (*at == '\\' && at[1])
            at++;
        else if (*at == '\'' && is_bare)
            at = strchr(at + 1, '\'') ?: at;
        else if (*at == '#' && is_bare && starts_word)
            at = strchrnul(at, '\n') - 1;
        else if (*at == '"')
            doubly_quoted ^= 1;
        else if (*at == '(' && (is_bare || at[-1] == '$'))
            doubly_quoted <<= 1;
        else if (*at == ')' && is_bare)
            doubly_quoted >>= 1;
        sfs_buffer_add(out, sfs_slice_between(first, at + 1));
    }
}

void sfs_shell_quote(struct sfs_slice text, struct sfs_buffer *out)
{
    sfs_buffer_put(out, '\'');
    for (size_t i = 0; i < text.length; i++) {
        if (text.bytes[i] == '\'')
            sfs_buffer_add(out, sfs_slice_of("'\\'"));
        sfs_buffer_put(out, text.bytes[i]);
    }
    sfs_buffer_put(out, '\'');
}

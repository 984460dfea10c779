/* Runs a user's command under `bash -o pipefail`, between a spring and a sink. SIGPIPE must be
 * ignored. Thread-safe. */
#pragma once

#include "base/stream.h"

struct sfs_shell_command {
    const char *script;
    const char *variable, *value; /* added to its environment, unless NULL */
    struct sfs_spring input;      /* poured on another thread; the command need not read it all */
    struct sfs_sink errors;       /* written on another thread */
};

/* Fails if the input, the command or the output does. */
int sfs_shell_run(const struct sfs_shell_command *command, struct sfs_sink output,
                  struct sfs_error *err);

/* Appends the script, with the variable in place of each {} that is not within single quotes. Its
 * value is then one word, and is never taken for code. */
void sfs_shell_fill_braces(const char *script, const char *variable, struct sfs_buffer *out);

/* Appends the text as one word for any POSIX shell. */
void sfs_shell_quote(struct sfs_slice text, struct sfs_buffer *out);

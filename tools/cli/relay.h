/* Carries a command's output to a map through a pipe. Most programs write a few KiB at a time, and
 * a write to the mount is a round trip to the daemon, which costs far more than one to a pipe. So
 * the small writes gather in the pipe, and go on as large ones. */
#pragma once

#include "base/stream.h"

#include <sys/types.h>

struct sfs_relay {
    int read_end, write_end; /* the command is given the second */
    bool is_roomy;
};

#define SFS_NO_RELAY ((struct sfs_relay){-1, -1})

int sfs_relay_open(struct sfs_relay *relay, struct sfs_error *err);
/* Copies all that is written until the child has exited or nobody can write any more, and closes
 * the pipe. The child is left for the caller to reap; if it is 0, only the second ends it. */
int sfs_relay_run(struct sfs_relay *relay, pid_t child, struct sfs_sink output,
                  struct sfs_error *err);
void sfs_relay_close(struct sfs_relay *relay);

/* The life of the process that serves a mount. */
#pragma once

#include "filesystem.h"

struct sfs_daemon_options {
    struct sfs_node_options *node;
    struct sfs_mount_options mount;
    const char *log_file; /* NULL: standard error in the foreground, and otherwise none */
    bool foreground;
};

/* In the background it returns once the mount is usable; in the foreground, once it has ended. */
int sfs_daemon_run(const struct sfs_daemon_options *options, struct sfs_error *err);

/* Sets the allocator, the limits and the signals as a process that runs a node needs them. */
void sfs_tune_process(void);

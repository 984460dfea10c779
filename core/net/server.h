/* Serves this node's blocks, and the tracker if it is here. */
#pragma once

#include "net/address.h"
#include "net/routes.h"

struct sfs_server;

/* Takes the listener's socket, also on failure. */
struct sfs_server *sfs_server_start(const struct sfs_server_options *options,
                                    const struct sfs_listener *listener, struct sfs_error *err);
/* Waits for the tracker's calls to return. Accepts NULL. */
void sfs_server_stop(struct sfs_server *server);

/* HOST:PORT, where an IPv6 host is in brackets. */
#pragma once

#include "model/names.h"

enum { SFS_LONGEST_HOST = 255 };

struct sfs_endpoint {
    char host[SFS_LONGEST_HOST + 1]; /* without brackets */
    const char *port;                /* points into the address */
};

/* These two give EINVAL unless it can stand in a URL as a host and a port. */
int sfs_address_parse(const char *address, struct sfs_endpoint *endpoint, struct sfs_error *err);
int sfs_address_check(const char *address, struct sfs_error *err);

struct sfs_listener {
    int fd;
    bool is_loopback;
    /* For peers: with the port that was chosen for 0, and this host's name for a wildcard. */
    char address[SFS_ADDRESS_SIZE];
};

int sfs_listen(const char *address, struct sfs_listener *listener, struct sfs_error *err);

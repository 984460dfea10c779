/* Turns peers' host names into IP addresses. libcurl's own way cannot be given up at a deadline,
 * and goes on using an address for a minute after the host has moved. Here a look-up runs on a
 * thread of its own, and the last answer serves until the next one comes. Thread-safe. */
#pragma once

#include "base/wait.h"

struct sfs_ip_addresses {
    char list[400];       /* between commas, with IPv6 addresses in brackets */
    uint64_t fingerprint; /* the same for the same addresses in any order */
};

struct sfs_resolver;

/* A name is looked up again when it is used and its answer is older than `lifetime_ms`. */
struct sfs_resolver *sfs_resolver_new(int64_t lifetime_ms, struct sfs_error *err);
/* Does not wait for look-ups that are running. Accepts NULL. */
void sfs_resolver_free(struct sfs_resolver *resolver);

/* Waits until the deadline only for a host that has never had an address. */
int sfs_resolve(struct sfs_resolver *resolver, const char *host, const struct sfs_wait *wait,
                struct sfs_ip_addresses *addresses, struct sfs_error *err);

/* A node's options, set by the names of `shufflefs mount`'s flags. */
#pragma once

#include "bucket/location.h"
#include "etcd/client.h"
#include "net/protocol.h"
#include "volume/disks.h"

enum { SFS_MOST_PLUGINS = 32 };

/* Strings are owned, and NULL when unset. */
struct sfs_node_options {
    char *store, *listen, *advertise, *join, *zone;
    char *secret_file, *view_token_file, *tls_cert, *tls_key, *tls_ca;
    struct sfs_etcd_options etcd;
    struct sfs_bucket_options bucket;
    char *plugins[SFS_MOST_PLUGINS + 1], *disks[SFS_MOST_DISKS]; /* each ends with NULL */
    uint64_t memory, cache_size; /* 0: worked out from the machine */
    double memory_fraction, safety_fraction;
    uint64_t max_in_flight, max_peers, timeout_ms, merge_maps, repair_rate, reserve, user_quota;
    bool thread_per_connection, never_tracker, makes_private;
};

struct sfs_option_help {
    const char *name, *value, *meaning; /* `value` is NULL for a switch */
};

void sfs_node_options_init(struct sfs_node_options *options);
void sfs_node_options_free(struct sfs_node_options *options);

/* A switch takes "true" or "false". */
int sfs_node_options_set(struct sfs_node_options *options, const char *name, const char *value,
                         struct sfs_error *err);
/* That they fit together. */
int sfs_node_options_check(const struct sfs_node_options *options, struct sfs_error *err);

/* The options in order; NULL after the last. */
const struct sfs_option_help *sfs_node_option_help(size_t index);

/* --memory, or else the fractions of the RAM that this process may use. */
size_t sfs_node_options_budget(const struct sfs_node_options *options);

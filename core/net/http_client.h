/* POST requests to peers or to etcd, over connections that are kept for reuse. Thread-safe. */
#pragma once

#include "net/protocol.h"

struct sfs_http_client;

struct sfs_post {
    const char *address, *path;
    struct sfs_slice body;
    /* The tracker has connections of its own, which stalled reads of blocks cannot use up. */
    bool is_for_tracker;
    /* Gets the body of a successful reply as it arrives. */
    int (*receive)(void *context, struct sfs_slice bytes, struct sfs_error *err);
    /* Asked now and then while nothing arrives. May be NULL. */
    bool (*is_pointless)(void *context);
    void *context;
    /* Its deadline moves back for as long as bytes keep coming. */
    const struct sfs_wait *wait;
    /* After a refusal, gets the piece that it names, or SFS_UNKNOWN_PIECE. May be NULL. */
    size_t *refused_piece;
};

struct sfs_http_client *sfs_http_client_new(const struct sfs_access *access, int64_t timeout_ms,
                                            struct sfs_error *err);
/* Before the first request, for servers that are not nodes: speaks TLS, and shows them this
 * certificate. Both files may be NULL. */
int sfs_http_client_use_tls(struct sfs_http_client *client, const char *cert_file,
                            const char *key_file, struct sfs_error *err);
/* Accepts NULL. */
void sfs_http_client_free(struct sfs_http_client *client);

/* One try. A refusal is EIO with the peer's text, and `is_final` if no other try will do better. */
int sfs_http_post(struct sfs_http_client *client, const struct sfs_post *post,
                  struct sfs_error *err);

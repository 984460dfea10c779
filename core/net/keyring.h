/* A node's credentials. They are kept in memory, so their files may change at any time, and count
 * only once they are read again. Thread-safe. */
#pragma once

#include "net/certificates.h"
#include "net/secret.h"

#include <stdatomic.h>

enum sfs_counterpart { SFS_PEERS, SFS_ETCD, SFS_COUNTERPARTS };

/* Any may be NULL. */
struct sfs_key_files {
    const char *secret, *view_token;
    struct sfs_certificate_files tls[SFS_COUNTERPARTS];
};

/* As they were read at one time. It never changes. */
struct sfs_keys {
    struct sfs_secret secret, view_token;
    struct sfs_certificates tls[SFS_COUNTERPARTS];
    bool is_sound; /* whether peers would have taken the certificate then */
    atomic_uint users;
};

struct sfs_keyring;

/* Copies the paths. `address` is the node's own, which its certificate should name; it may be
 * empty. */
struct sfs_keyring *sfs_keyring_new(const struct sfs_key_files *files, const char *address,
                                    struct sfs_error *err);
/* Accepts NULL. */
void sfs_keyring_free(struct sfs_keyring *keyring);

/* Takes all of the files or none. */
int sfs_keyring_reload(struct sfs_keyring *keyring, struct sfs_error *err);

/* The caller releases them. */
struct sfs_keys *sfs_keyring_hold(struct sfs_keyring *keyring);
/* Accepts NULL. */
void sfs_keys_release(struct sfs_keys *keys);
SFS_DEFINE_SCOPED(sfs_keys, sfs_keys_release)
#define SFS_AUTO_KEYS SFS_AUTO(sfs_keys_release_scoped)

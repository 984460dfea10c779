/* A certificate, its key and the authorities to trust, as PEM text in memory. */
#pragma once

#include "base/buffer.h"

#include <gnutls/abstract.h>

/* Any may be NULL. */
struct sfs_certificate_files {
    const char *cert, *key, *ca;
};

struct sfs_certificates {
    struct sfs_buffer cert, key, ca; /* each is empty without its file */
};

/* Fails unless each can be parsed, and the key is the certificate's. */
int sfs_certificates_read(struct sfs_certificate_files files, struct sfs_certificates *certificates,
                          struct sfs_error *err);
void sfs_certificates_free(struct sfs_certificates *certificates);

/* Fails if a peer with the same authorities would refuse the certificate. `host` is the name that
 * peers know this node by, or NULL. */
int sfs_certificates_judge(const struct sfs_certificates *certificates, const char *host,
                           struct sfs_error *err);

/* For one handshake, after which GnuTLS frees them. Returns one of its error codes, or 0. */
int sfs_certificates_export(const struct sfs_certificates *certificates, gnutls_pcert_st **chain,
                            unsigned *length, gnutls_privkey_t *key);

/* Requests to peers, etcd or an object store, over connections that are kept for reuse.
 * Thread-safe. */
#pragma once

#include "model/settings.h"
#include "net/keyring.h"
#include "net/protocol.h"

#include <curl/curl.h>
#include <strings.h>

struct sfs_http_client;

/* The strings are copied, and any may be NULL. */
struct sfs_http_options {
    int64_t timeout_ms;
    bool uses_tls;
    /* Borrowed; may be NULL. Peers are shown the secret, and etcd a certificate. Without
     * authorities of its own, the system's are trusted. */
    struct sfs_keyring *keyring;
    enum sfs_counterpart counterpart;
    struct {
        const char *region, *key_id, *secret_key;
    } signature; /* for S3 */
};

struct sfs_http_request {
    const char *method; /* NULL for POST */
    const char *address, *path;
    struct sfs_slice fields; /* further header fields, each ending with a newline */
    struct sfs_slice body;
    /* The tracker has connections of its own, which stalled reads of blocks cannot use up. */
    bool is_for_tracker;
    /* Gets the body of a successful reply as it arrives. */
    int (*receive)(void *context, struct sfs_slice bytes, struct sfs_error *err);
    /* Gets each header field of the reply. May be NULL. */
    void (*take_field)(void *context, struct sfs_slice name, struct sfs_slice value);
    /* Asked now and then while nothing arrives. May be NULL. */
    bool (*is_pointless)(void *context);
    void *context;
    /* Its deadline moves back for as long as bytes keep coming or going. */
    const struct sfs_wait *wait;
    /* After a refusal, gets the piece that it names, or SFS_UNKNOWN_PIECE. May be NULL. */
    size_t *refused_piece;
    /* If set, every whole reply is a success, and this has its status before `receive` is called.
     */
    long *status;
};

struct sfs_http_client *sfs_http_client_new(const struct sfs_http_options *options,
                                            struct sfs_error *err);
/* Accepts NULL. */
void sfs_http_client_free(struct sfs_http_client *client);

/* One try. A refusal is EIO with the peer's text, and `is_final` if no other try will do better. */
int sfs_http_send(struct sfs_http_client *client, const struct sfs_http_request *request,
                  struct sfs_error *err);

static inline bool sfs_field_is(struct sfs_slice name, const char *wanted)
{
    return name.length == strlen(wanted) && strncasecmp(name.bytes, wanted, name.length) == 0;
}

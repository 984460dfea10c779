/* Calls etcd's JSON gateway, at whichever member answers. Thread-safe.
 *
 * The gateway writes 64-bit numbers as strings and bytes in base64, leaves out what is zero or
 * false, and ignores fields that it does not know. */
#pragma once

#include "base/buffer.h"
#include "base/wait.h"
#include "net/keyring.h"

#include <jansson.h>

#define SFS_ETCD_LONGEST_REPLY (4 * SFS_MIB)

struct sfs_etcd_options {
    char *urls;            /* between commas */
    char *cluster;         /* the prefix of all keys; NULL for the default */
    char *ca, *cert, *key; /* files, or NULL */
};

/* That they are well-formed and fit together. Messages name the flags of `mount`. */
int sfs_etcd_options_check(const struct sfs_etcd_options *options, struct sfs_error *err);

struct sfs_etcd;

/* Borrows the options and the keyring, which has read their files. It sends nothing yet. */
struct sfs_etcd *sfs_etcd_new(const struct sfs_etcd_options *options, struct sfs_keyring *keyring,
                              struct sfs_error *err);
/* Accepts NULL. */
void sfs_etcd_free(struct sfs_etcd *etcd);

/* For messages: "the cluster 'NAME' in etcd at URLS". */
const char *sfs_etcd_title(const struct sfs_etcd *etcd);

/* Takes the request, where NULL counts as lack of memory. It goes to one member after another,
 * and with a patient wait round and round, so it may take effect more than once, and even after
 * the call has failed. EFBIG if the reply is too long. */
json_t *sfs_etcd_call(struct sfs_etcd *etcd, const char *path, json_t *request,
                      const struct sfs_wait *wait, struct sfs_error *err);

/* Parts of requests; NULL for lack of memory. Keys are named without the cluster's prefix. */
json_t *sfs_etcd_key(const struct sfs_etcd *etcd, const char *name);
json_t *sfs_etcd_bytes(struct sfs_slice bytes);
json_t *sfs_etcd_number(int64_t number);

/* Parts of replies. What is absent, even the object itself, is 0 or empty. */
int64_t sfs_etcd_number_in(const json_t *object, const char *field);
int sfs_etcd_bytes_in(const json_t *object, const char *field, struct sfs_buffer *out,
                      struct sfs_error *err);
/* The first key and value in the reply to a range, or NULL. */
const json_t *sfs_etcd_first_pair(const json_t *range);
